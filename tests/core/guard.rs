//! A panic inside a front door becomes an error and prints nothing; the host's own panics still do.

use std::process::Command;

use vkpjrt::boundary::guard;
use vkpjrt::error::Code;

/// The panic hook belongs to the whole process, so the test runs itself again in one of its own.
#[test]
fn only_our_panics_are_silent() {
    if std::env::var_os("VKPJRT_TEST_CHILD").is_some() {
        let error = guard::<()>(|| panic!("inside the library")).unwrap_err();
        assert!(error.code == Code::Internal && error.message.contains("inside the library"));
        std::panic::catch_unwind(|| panic!("in the host")).unwrap_err();
        return;
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child
        .args(["only_our_panics_are_silent", "--nocapture"])
        .env("VKPJRT_TEST_CHILD", "1")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && printed.contains("in the host"), "{printed}");
    assert!(!printed.contains("inside the library"), "{printed}");
}
