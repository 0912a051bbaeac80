//! Runs checks in a child process, so that a driver that crashes or hangs costs one check and not the report.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use vkpjrt::boundary::guard;
use vkpjrt::error::{Code, Error, Result};
use vkpjrt::runtime::{Client, Settings};

use super::case::Case;
use super::{cases, speed};

/// Stands where a check's name would.
pub const SPEED: &str = "speed";
/// Starts a line of ours, since drivers and layers print too.
const MARK: &str = "outcome: ";

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Empty if it passed.
    pub faults: Vec<String>,
    /// The label of each different kernel.
    pub kernels: Vec<String>,
    pub speed: Value,
}

pub struct Worker {
    /// On top of the environment's.
    pub settings: Vec<(String, String)>,
    /// For one check. With `None` there is no child, and no limit.
    pub patience: Option<Duration>,
}

impl Worker {
    /// One outcome for each name.
    pub fn run(&self, names: &[&str], mut starting: impl FnMut(usize)) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        while outcomes.len() < names.len() {
            let rest = &names[outcomes.len()..];
            starting(outcomes.len());
            let mut keep = |outcome| {
                outcomes.push(outcome);
                starting(outcomes.len().min(names.len() - 1));
            };
            match self.patience {
                Some(patience) => self.in_child(rest, patience, keep).map_err(|cause| {
                    Error::new(
                        Code::Unknown,
                        format!("cannot start the checks' process ({cause}); try --in-process"),
                    )
                })?,
                None => perform(self.settings()?, rest, &mut keep),
            }
        }
        Ok(outcomes)
    }

    fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::from_environment()?;
        self.settings.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }

    /// Gives at least one outcome, and stops after the first failure.
    fn in_child(&self, names: &[&str], patience: Duration, mut keep: impl FnMut(Outcome)) -> io::Result<()> {
        let (mut child, outcomes) = self.start(names)?;
        for _ in names {
            let outcome = match outcomes.recv_timeout(patience) {
                Ok(outcome) => outcome,
                Err(RecvTimeoutError::Timeout) => {
                    failure(format!("there was no result in {} s", patience.as_secs()))
                }
                Err(RecvTimeoutError::Disconnected) => {
                    failure(format!("the process died ({})", child.wait()?))
                }
            };
            let has_failed = !outcome.faults.is_empty();
            keep(outcome);
            if has_failed {
                break;
            }
        }
        // It has a moment to end by itself, which lets the driver write its cache.
        _ = outcomes.recv_timeout(Duration::from_secs(2));
        _ = child.kill();
        child.wait().map(drop)
    }

    fn start(&self, names: &[&str]) -> io::Result<(Child, Receiver<Outcome>)> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("check").args(self.settings.iter().map(|(name, value)| format!("--set={name}={value}")));
        let mut child =
            command.arg("--serve").args(names).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let (output, (sender, outcomes)) = (child.stdout.take().expect("it is piped"), mpsc::channel());
        std::thread::spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(io::Result::ok) {
                match line.strip_prefix(MARK.as_bytes()).and_then(|text| serde_json::from_slice(text).ok()) {
                    Some(outcome) => _ = sender.send(outcome),
                    None if line.is_empty() => {}
                    None => _ = writeln!(io::stderr(), "{}", String::from_utf8_lossy(&line)),
                }
            }
        });
        Ok((child, outcomes))
    }
}

/// What the child does.
pub fn serve(settings: Settings, names: &[String]) {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    perform(settings, &names, &mut |outcome| {
        _ = writeln!(io::stdout(), "\n{MARK}{}", serde_json::json!(outcome));
    });
}

/// Stops after the first failure, which may have lost the device or written over other memory.
fn perform(settings: Settings, names: &[&str], keep: &mut dyn FnMut(Outcome)) {
    let (client, checks) = (Client::new(Settings { cache: false, ..settings }), cases::all());
    for &name in names {
        let mut outcome = Outcome::default();
        let finished = guard(|| {
            let client = client.as_ref().map_err(Error::clone)?;
            if name == SPEED {
                return speed::measure(client).map(|speed| outcome.speed = speed);
            }
            let (check, mut case) = (checks.iter().find(|check| check.name == name), Case::default());
            (check.ok_or_else(|| crate::invalid(format!("there is no check {name:?}")))?.write)(&mut case);
            let executable = case.compile(client)?;
            outcome.kernels = executable.plan().dispatches().iter().map(|it| it.label.clone()).collect();
            outcome.kernels.sort();
            outcome.kernels.dedup();
            case.run(&executable).map(|faults| outcome.faults = faults)
        });
        outcome.faults.extend(finished.err().map(|cause| cause.message));
        let has_failed = !outcome.faults.is_empty();
        keep(outcome);
        if has_failed {
            return;
        }
    }
}

fn failure(fault: String) -> Outcome {
    Outcome { faults: vec![fault], ..Default::default() }
}
