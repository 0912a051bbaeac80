//! Settings, the log, and what a user is told when there is no driver.

use std::path::Path;

use vkpjrt::error::Code;
use vkpjrt::runtime::*;
use vkpjrt::target::Family;

use super::common::*;

#[test]
fn bad_settings_are_named() {
    let mut settings = Settings::default();
    expect_error(
        settings.set("cach_dir", "x"),
        Code::InvalidArgument,
        "\"cach_dir\"; the settings are devices,",
    );
    for (name, value) in
        [("memory_limit", "1X"), ("cache_limit", "99999999999T"), ("staging", "2"), ("log", "")]
    {
        expect_error(settings.set(name, value), Code::InvalidArgument, &format!("{name} takes"));
    }
    for choice in ["99", "0,9", "no such device"] {
        expect_error(
            Client::new(super::common::settings(&[("devices", choice)])),
            Code::NotFound,
            &format!("devices={choice} does not match Vulkan's devices: 0: "),
        );
    }
}

#[test]
fn every_setting_is_documented() {
    let page = include_str!("../../../docs/settings.md");
    let rows: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(rows, Settings::names().collect::<Vec<_>>());
}

#[test]
fn the_environment_gives_settings() {
    match role().as_ref().map(|(role, _)| role.as_str()) {
        Some("good") => {
            let (_, device) = open(&[]);
            assert!(!device.is_unified() && device.target().family == Family::Gpu);
            assert_eq!(device.memory_statistics().bytes_limit, 3 << 20);
        }
        Some("misspelled") => drop(open(&[("log", "warning")])),
        Some(_) => expect_error(Settings::from_environment(), Code::InvalidArgument, "VKPJRT_CACHE_POLICY: "),
        None => {
            let variables =
                [("VKPJRT_STAGING", "1"), ("VKPJRT_SCHEDULE", "gpu"), ("VKPJRT_MEMORY_LIMIT", "3M")];
            assert!(
                !succeeds(child("good", Path::new("/")).envs(variables).env("VKPJRT_LOG", ""))
                    .contains("vkpjrt:")
            );
            let variables = [("VKPJRT_CACHEDIR", "x"), ("VKPJRT_LIBRARY", "x"), ("VKPJRT_TUNE", "0")];
            let printed = succeeds(child("misspelled", Path::new("/")).envs(variables));
            assert!(printed.contains("VKPJRT_CACHEDIR is not a setting"), "{printed}");
            assert_eq!(printed.matches("is not a setting").count(), 1, "{printed}");
            succeeds(child("bad", Path::new("/")).env("VKPJRT_CACHE_POLICY", "always"));
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_driver_the_error_says_what_to_install() {
    if role().is_some() {
        return expect_error(
            Client::new(settings(&[])),
            Code::Unavailable,
            "apt install mesa-vulkan-drivers",
        );
    }
    let directory = tempfile::tempdir().unwrap();
    succeeds(child("bare", directory.path()).env("VK_ICD_FILENAMES", directory.path().join("none.json")));
}

#[test]
fn the_log_goes_to_its_callback_and_dumps_to_their_directory() {
    let directory = tempfile::tempdir().unwrap();
    let (settings, lines) =
        logged(settings(&[("dump_dir", directory.path().to_str().unwrap()), ("log", "info")]));
    let (client, device) = open_with(settings);
    check_adder(&compile(&client, &adder(1)), 1);

    let lines = lines.lock();
    assert!(lines.iter().all(|(level, _)| *level == LogLevel::Info));
    assert!(lines[0].1.contains(device.name()) && lines.last().unwrap().1.starts_with("loaded "));
    let dump = std::fs::read_dir(directory.path()).unwrap().next().unwrap().unwrap().path();
    assert!(dump.join("plan.txt").exists() && std::fs::read_dir(&dump).unwrap().count() >= 3);
    assert!(std::fs::read_to_string(dump.join("source.mlir")).unwrap().contains("func.func"));
    assert!(std::fs::read(dump.join("kernel-0.spv")).unwrap().starts_with(&0x0723_0203u32.to_le_bytes()));
}
