//! Times the candidates for a program's large products on the device, once for each kind of group.

use std::time::{Duration, Instant};

use crate::compiler::{self, Feedback, Trial};
use crate::error::{Code, Result};
use crate::ir::Program;
use crate::runtime::{BUILD_ID, Buffer, Device, ExecuteOptions, LogLevel};
use crate::store::{Progress, digest_of};

/// The first round also pays for whatever a driver leaves to the first dispatch.
const ROUNDS: usize = 4;

/// Each candidate's name and time, fastest first. The losers are kept, so that the log can show them.
pub type Times = Vec<(String, Duration)>;

impl Device {
    /// The rankings of the program's candidates, if the setting `tune` asks for them.
    pub(super) fn tuning(&self, program: &Program, progress: &Progress) -> Result<Feedback> {
        let mut feedback = Feedback { sizes_vary: self.sizes_vary(program), ..Feedback::default() };
        if self.settings().tune {
            compiler::for_each_trial(program, self.target(), &mut |trial| match progress
                .check()
                .and_then(|()| self.trial_times(trial))
            {
                Ok(times) => {
                    feedback
                        .rankings
                        .insert(trial.key.clone(), times.into_iter().map(|(name, _)| name).collect());
                }
                // The first pass reports it.
                Err(cause) if cause.code == Code::Cancelled => {}
                // A trial needs memory that the program itself may not.
                Err(cause) => {
                    self.settings().log(LogLevel::Warning, format_args!("cannot tune {}: {cause}", trial.key))
                }
            })?;
        }
        Ok(feedback)
    }

    fn trial_times(&self, trial: &Trial<'_>) -> Result<Times> {
        let key = digest_of(&("tuning", &trial.key, self.target(), self.driver_identity(), BUILD_ID));
        let (memory, disk) = (&self.state().memory_cache.trial_times, self.core.disk.as_ref().ok());
        let known = memory.lock().get(&key).cloned();
        let (times, source) = match known.or_else(|| disk?.read(&key).ok()) {
            Some(times) => (times, "saved"),
            None => {
                let times = self.time_candidates(trial)?;
                // A failure only means timing them again.
                _ = disk.map(|disk| disk.write(&key, &times));
                (times, "measured")
            }
        };
        self.settings().log(LogLevel::Info, format_args!("{source} times for {}: {times:.2?}", trial.key));
        memory.lock().insert(key, times.clone());
        Ok(times)
    }

    fn time_candidates(&self, trial: &Trial<'_>) -> Result<Times> {
        let (mut times, mut executables) = (Times::new(), Vec::new());
        for (name, plan) in trial.plans()? {
            match self.load_plan(plan) {
                Ok(executable) => {
                    times.push((name, Duration::MAX));
                    executables.push(executable);
                }
                Err(cause) => {
                    self.settings().log(LogLevel::Warning, format_args!("cannot time {name}: {cause}"))
                }
            }
        }
        let ports = executables.iter().take(1).flat_map(|executable| &executable.signature().parameters);
        let arguments = ports
            .map(|port| Buffer::zeroed(self, port.memory, port.ty.clone()))
            .collect::<Result<Vec<_>>>()?;
        // They take turns, so that a change of clock speed or load meets them all.
        for _ in 0..ROUNDS {
            for (executable, (_, best)) in executables.iter().zip(&mut times) {
                let start = Instant::now();
                executable.execute(&arguments, ExecuteOptions::default())?.done.wait()?;
                *best = start.elapsed().min(*best);
            }
        }
        times.sort_by_key(|&(_, time)| time);
        Ok(times)
    }
}
