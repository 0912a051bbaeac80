//! The disk cache: hits, its limit, damage, deaths and races.

use std::fs;
use std::path::{Path, PathBuf};

use vkpjrt::runtime::*;
use vkpjrt::store::{DiskCache, Reading};

use super::common::*;
use super::spy::{self, SPY};

fn cached(directory: &Path, changes: &[(&str, &str)]) -> Settings {
    Settings { cache: true, cache_dir: Some(directory.into()), ..settings(changes) }
}

/// Compiles and runs a program on a new client.
fn start(settings: Settings, amount: u32) -> LoadReport {
    let executable = compile(&open_with(settings).0, &adder(amount));
    check_adder(&executable, amount);
    executable.load_report().clone()
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory.join("vkpjrt-programs")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("usage")).collect()
}

#[test]
fn a_second_start_hits_and_the_policy_decides_about_the_driver() {
    let directory = tempfile::tempdir().unwrap();
    let used = |policy| {
        let report = start(cached(directory.path(), &[("cache_policy", policy)]), 1);
        [report.plan.used, report.driver_cache.used]
    };
    let starts = ["never", "auto", "auto", "never", "trust_driver"].map(used);
    assert_eq!(starts, [[false, false], [true, false], [true, true], [true, false], [true, true]]);
    assert!(!start(Settings { cache: false, ..cached(directory.path(), &[]) }, 1).plan.used);
    #[cfg(unix)]
    assert_eq!(mode_of(&directory.path().join("vkpjrt-programs")), 0o700);
}

#[test]
fn damage_costs_one_compilation() {
    let directory = tempfile::tempdir().unwrap();
    start(cached(directory.path(), &[]), 1);
    let damages: [fn(&mut Vec<u8>); 4] =
        [Vec::clear, |it| it.fill(0), |it| it.truncate(it.len() / 2), |it| it[40] ^= 1];
    for damage in damages {
        for path in files(directory.path()) {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        assert!(start(cached(directory.path(), &[]), 1).plan.reason.contains("damaged"));
        assert!(start(cached(directory.path(), &[]), 1).driver_cache.used);
    }
}

#[test]
fn a_cache_that_cannot_be_used_costs_only_speed() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("file");
    fs::write(&file, "").unwrap();
    assert!(start(cached(&file, &[]), 1).plan.reason.contains("cannot be used"));
}

#[cfg(unix)]
fn mode_of(path: &Path) -> u32 {
    std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).unwrap()) & 0o777
}

#[cfg(unix)]
fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
}

/// c_tests/windows.c has this for Windows.
#[test]
#[cfg(unix)]
fn a_cache_that_another_user_can_write_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    start(cached(directory.path(), &[]), 1);
    chmod(&directory.path().join("vkpjrt-programs"), 0o777);
    assert!(start(cached(directory.path(), &[]), 1).plan.reason.contains("another user can write"));
}

#[test]
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "capabilities have no safe interface")]
fn a_read_only_cache_gives_plans_and_takes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    start(cached(directory.path(), &[]), 1);
    let (programs, before) = (directory.path().join("vkpjrt-programs"), files(directory.path()));
    before.iter().chain([&programs.join("usage")]).for_each(|path| chmod(path, 0o400));
    chmod(&programs, 0o500);

    let unprivileged = || {
        // Root may write anywhere, so this thread, and those that it starts, give up every capability.
        let (version_3_of_this_thread, none) = ([0x2008_0522u32, 0], [0u32; 6]);
        // SAFETY: those are the header and the two sets that the call reads.
        unsafe { libc::syscall(libc::SYS_capset, &version_3_of_this_thread, &none) };
        assert_eq!(
            fs::write(programs.join("new"), "").unwrap_err().kind(),
            std::io::ErrorKind::PermissionDenied
        );

        let (mut settings, log) = logged(cached(directory.path(), &[]));
        settings.dump_dir = None;
        let report = start(settings.clone(), 1);
        assert!(report.plan.used && report.driver_cache.reason.contains("not writable"), "{report}");
        assert!(!start(settings.clone(), 2).plan.used && !start(settings, 2).plan.used);
        assert!(log.lock().iter().any(|(_, line)| line.contains("disk cache: Permission denied")));
    };
    std::thread::scope(|scope| _ = scope.spawn(unprivileged));
    assert_eq!(files(directory.path()), before);
    chmod(&programs, 0o700);
}

#[test]
fn the_least_recently_used_entries_are_evicted() {
    let directory = tempfile::tempdir().unwrap();
    let limited = || cached(directory.path(), &[("cache_limit", "64K")]);
    start(limited(), 100);
    let (client, _) = open_with(limited());
    for amount in 1..40 {
        compile(&client, &adder(amount));
        // File times are as coarse as the kernel's tick.
        std::thread::sleep(std::time::Duration::from_millis(10));
        assert!(amount % 3 != 0 || compile(&open_with(limited()).0, &adder(100)).load_report().plan.used);
        assert!(
            files(directory.path()).iter().map(|path| fs::metadata(path).unwrap().len()).sum::<u64>()
                <= 64 << 10
        );
    }
    assert!(start(limited(), 39).plan.used && !start(limited(), 1).plan.used);
}

/// A write past the limit would end the process with SIGXFSZ.
#[test]
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "resource limits and signals have no safe interface")]
fn a_limit_on_the_size_of_files_stops_only_the_write() {
    if let Some((limit_bytes, directory)) = role() {
        let settings = Settings { dump_dir: Some(directory.join("dump")), ..cached(&directory, &[]) };
        let (client, device) = open_with(settings);
        // A CPU driver's memory may be a file too, so it is allocated before the limit.
        let _memory = upload(&device, &[0]);
        let limit = |bytes| libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the limits outlive the calls, and they and the signal's action are this child's own.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::signal(libc::SIGXFSZ, libc::SIG_DFL);
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit(limit_bytes.parse().unwrap()));
            let executable = compile(&client, &adder(1));
            let written = executable.serialize(Parts::ALL).unwrap().write(&directory.join("blob"));
            expect_error(written, vkpjrt::error::Code::ResourceExhausted, "limit");
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit(libc::RLIM_INFINITY));
            return check_adder(&executable, 1);
        }
    }
    // SwiftShader would put its compiled code in a file under the limit.
    let Some(lavapipe) = driver("MESA22") else { return };
    let directory = tempfile::tempdir().unwrap();
    let writer = |role| {
        let mut command = child(role, directory.path());
        command.env("MESA_SHADER_CACHE_DISABLE", "true").env_remove("VKPJRT_DUMP_DIR");
        command.env("VK_ICD_FILENAMES", &lavapipe);
        command
    };
    succeeds(&mut writer("0"));
    succeeds(&mut writer("100"));
    assert!(files(directory.path()).is_empty());
    start(Settings { cache_policy: CachePolicy::Never, ..cached(directory.path(), &[]) }, 1);
    succeeds(&mut writer("0"));
}

#[test]
#[cfg(unix)]
fn a_named_pipe_in_place_of_a_file_is_replaced() {
    let directory = tempfile::tempdir().unwrap();
    let start = || start(cached(directory.path(), &[]), 1);
    start();
    let entries = files(directory.path()).into_iter();
    for path in entries.flat_map(|it| [it.with_file_name("usage"), it.with_extension("reading"), it]) {
        _ = fs::remove_file(&path);
        assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success());
    }
    assert!(!start().plan.used && start().plan.used);
}

#[test]
fn an_entry_that_killed_a_driver_is_set_aside() {
    if let Some((role, directory)) = role() {
        SPY.lock().dies_on_cache_bytes = role == "fragile";
        let report =
            start(Settings { loader: spy::loader("vkCreatePipelineCache"), ..cached(&directory, &[]) }, 1);
        return fs::write(directory.join("report"), report.to_string()).unwrap();
    }
    let directory = tempfile::tempdir().unwrap();
    let report = |role| {
        succeeds(&mut child(role, directory.path()));
        fs::read_to_string(directory.path().join("report")).unwrap()
    };
    report("fragile");
    assert_eq!(child("fragile", directory.path()).output().unwrap().status.code(), Some(spy::DIED));
    assert!(report("fragile").contains("set aside"));
    assert!(report("sound").contains("driver cache used"));
}

#[test]
fn a_reader_that_is_alive_is_not_taken_for_dead() {
    let directory = tempfile::tempdir().unwrap();
    let (cache, key) = (DiskCache::open(directory.path(), 1 << 20).unwrap(), [7; 32]);
    cache.write(&key, &1u32).unwrap();
    let first = cache.mark_reading(&key);
    assert!(
        matches!(first, Reading::Marked(Some(_)))
            && matches!(cache.mark_reading(&key), Reading::Marked(None))
    );
    drop(first);
    assert!(matches!(cache.mark_reading(&key), Reading::Marked(Some(_))));
    assert_eq!(cache.read(&key), Ok(1u32));
}

#[test]
fn eight_processes_race_on_one_cache() {
    if let Some((limit, directory)) = role() {
        for _ in 0..2 {
            let (client, _) = open_with(cached(&directory, &[("cache_limit", &limit)]));
            for amount in 1..10 {
                let executable = compile(&client, &adder(amount));
                let report = executable.load_report().to_string();
                assert!(!report.contains("damaged") && !report.contains("died"), "{report}");
                check_adder(&executable, amount);
            }
        }
        return;
    }
    for limit in ["1G", "24K"] {
        let directory = tempfile::tempdir().unwrap();
        let racers = [(); 8].map(|()| child(limit, directory.path()));
        std::thread::scope(|scope| racers.map(|mut racer| _ = scope.spawn(move || succeeds(&mut racer))));
        assert!(limit != "1G" || start(cached(directory.path(), &[]), 9).driver_cache.used);
    }
}
