//! `vkpjrt check`: holds a device to known answers, measures it, and writes one report.

mod case;
mod cases;
mod speed;
mod worker;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use serde_json::{Map, Value, json};
use vkpjrt::error::Result;
use vkpjrt::ir::Element;
use vkpjrt::runtime::{Client, Device, Settings};
use vkpjrt::store::hex;
use vkpjrt::target::{Family, Profile};

use self::worker::{Outcome, SPEED, Worker};
use crate::report::progress;
use crate::{files, invalid};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the whole report goes
    #[arg(short, long, value_name = "FILE", default_value = "vkpjrt-check.json")]
    output: PathBuf,
    /// Run only the checks whose names contain this. It may be given again
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Leave out the measurements
    #[arg(long)]
    no_speed: bool,
    /// Count a check as hung after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Start no other process, as under a debugger or an emulator. A crash then ends the command
    #[arg(long, conflicts_with = "timeout")]
    in_process: bool,
    #[arg(long, hide = true, num_args = 1..)]
    serve: Vec<String>,
}

/// `overrides` are what `--set` has changed in the settings.
pub fn check(settings: Settings, overrides: &[(String, String)], arguments: &Arguments) -> Result<Value> {
    if !arguments.serve.is_empty() {
        worker::serve(settings, &arguments.serve);
        return Ok(json!({}));
    }
    files::check_output(&arguments.output)?;
    let is_wanted =
        |name: &str| arguments.only.is_empty() || arguments.only.iter().any(|part| name.contains(part));
    let checks: Vec<_> = cases::all().into_iter().filter(|check| is_wanted(&check.name)).collect();
    if checks.is_empty() {
        return Err(invalid(format!("no check has {:?} in its name", arguments.only.join("\" or \""))));
    }
    let (start, progress) = (Instant::now(), progress("Checking"));
    let device = Client::new(Settings { cache: false, ..settings.clone() })?.devices()[0].clone();
    let can_run = |check: &&cases::Check| device.target().capabilities.float64 || !check.needs_float64();
    let names: Vec<_> = checks.iter().filter(can_run).map(|check| check.name.as_str()).collect();
    let worker = |more: Option<Setting>| Worker {
        settings: overrides
            .iter()
            .cloned()
            .chain(more.map(|(name, value)| (name.into(), value.into())))
            .collect(),
        patience: (!arguments.in_process).then(|| Duration::from_secs(arguments.timeout.into())),
    };

    let outcomes = worker(None)
        .run(&names, |at| progress.set_message(format!("{} of {}: {}", at + 1, names.len(), names[at])))?;
    let results: Vec<_> = names.iter().copied().zip(&outcomes).collect();
    let failed: Vec<_> = results.iter().copied().filter(|(_, outcome)| !outcome.faults.is_empty()).collect();
    let mut report = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "system": format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        "device": device.name(),
        "driver": device.driver(),
        "settings": changed_settings(overrides),
        "passed": names.len() - failed.len(),
        "skipped_for_lack_of_f64": checks.len() - names.len(),
        "failures": explain(&failed, &remedies(&device, &settings), worker, &progress)?,
    });
    if !arguments.no_speed {
        let measured = worker(None).run(&[SPEED], |_| progress.set_message(SPEED))?.remove(0);
        report["speed"] = measured.faults.first().map_or(measured.speed, |fault| json!({"error": fault}));
    }
    report["seconds"] = start.elapsed().as_secs().into();

    let mut whole = report.clone();
    whole["driver_identity"] = hex(&device.driver_identity()).into();
    whole["profile"] = json!(Profile::of(device.target(), format!("{}, {}", device.name(), device.driver())));
    whole["kernels"] =
        results.iter().map(|(name, it)| (name.to_string(), json!(it.kernels))).collect::<Map<_, _>>().into();
    files::write(&arguments.output, |file| writeln!(file, "{whole:#}"))?;
    report["report"] = arguments.output.to_string_lossy().into();
    Ok(report)
}

/// Whether a report of `check` says that something went wrong.
pub fn has_failed(report: &Value) -> bool {
    report["failures"].get(0).is_some() || report["speed"].get("error").is_some()
}

type Setting = (&'static str, &'static str);

/// The settings that take other paths through the driver, starting with those that cost the least speed.
fn remedies(device: &Device, settings: &Settings) -> Vec<Setting> {
    let target = device.target();
    let candidates = [
        (settings.tune, ("tune", "false")),
        (settings.f32_products != Element::F32, ("f32_products", "f32")),
        (!settings.staging, ("staging", "true")),
        (!target.capabilities.matrix_units.is_empty(), ("matrix_units", "false")),
        // No matrix units, float atomics or float controls.
        (true, ("profile", "adreno740")),
        (true, ("schedule", if target.family == Family::Gpu { "cpu" } else { "gpu" })),
        // Nor any type narrower or wider than 32 bits in memory.
        (true, ("profile", "swiftshader")),
    ];
    candidates.into_iter().filter_map(|(applies, setting)| applies.then_some(setting)).collect()
}

/// Runs what failed again under each setting, until one avoids it.
fn explain(
    failed: &[(&str, &Outcome)],
    remedies: &[Setting],
    worker: impl Fn(Option<Setting>) -> Worker,
    progress: &ProgressBar,
) -> Result<Vec<Value>> {
    let as_variable = |(name, value): Setting| format!("{}={value}", Settings::variable(name));
    let describe = |(name, outcome): &(&str, &Outcome)| json!({"check": name, "fault": outcome.faults.join(". "), "intermittent": false, "avoided_by": []});
    let (mut reports, mut open): (Vec<_>, Vec<_>) =
        (failed.iter().map(describe).collect(), (0..failed.len()).collect());
    // A fault that comes and goes would seem to be cured by the first setting.
    for remedy in [None].into_iter().chain(remedies.iter().copied().map(Some)) {
        let change = remedy.map_or("no change".into(), as_variable);
        let names: Vec<_> = open.iter().map(|&at| failed[at].0).collect();
        let outcomes =
            worker(remedy).run(&names, |at| progress.set_message(format!("{} with {change}", names[at])))?;
        for (at, outcome) in std::mem::take(&mut open).into_iter().zip(outcomes) {
            match remedy {
                _ if !outcome.faults.is_empty() => open.push(at),
                Some(_) => reports[at]["avoided_by"] = json!([change]),
                None => reports[at]["intermittent"] = true.into(),
            }
        }
    }
    Ok(reports)
}

/// Without those that name a file, since a report is made to be shared.
fn changed_settings(overrides: &[(String, String)]) -> Vec<String> {
    let changed = |name: &str| {
        let given = overrides.iter().rfind(|it| it.0 == name).map(|it| it.1.clone());
        let value = given.or_else(|| std::env::var(Settings::variable(name)).ok())?;
        (!value.is_empty()).then(|| format!("{name}={value}"))
    };
    Settings::names().filter(|name| !name.ends_with("_dir") && *name != "trace").filter_map(changed).collect()
}
