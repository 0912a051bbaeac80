//! Times the variants of a program's large matrix products on the device, once for each shape.

use std::time::{Duration, Instant};

use crate::compiler;
use crate::error::Result;
use crate::ir::{MatmulShape, Program};
use crate::runtime::{BUILD_ID, Buffer, Device, ExecuteOptions, LoadedExecutable, LogLevel};
use crate::store::digest_of;
use crate::target::Target;

/// The first round also pays for whatever a driver leaves to the first dispatch.
const ROUNDS: usize = 4;

impl Device {
    /// The device's target, with the fastest variants if the setting `tune` asks for them.
    pub(in crate::runtime) fn tuned_target(&self, program: &Program) -> Result<Target> {
        let mut target = self.target().clone();
        if !self.settings().tune {
            return Ok(target);
        }
        for shape in compiler::tunable_shapes(program, self.target())? {
            match self.variant_times(shape) {
                Ok(times) => {
                    target.tuned.extend((0..times.len()).min_by_key(|&at| times[at]).map(|at| (shape, at)))
                }
                // The trials need memory that the program itself may not.
                Err(cause) => {
                    self.settings().log(LogLevel::Warning, format_args!("cannot tune {shape:?}: {cause}"))
                }
            }
        }
        Ok(target)
    }

    /// The losers' times are kept too, so that the log can show every choice.
    fn variant_times(&self, shape: MatmulShape) -> Result<Vec<Duration>> {
        let key = digest_of(&("tuning", shape, self.target(), self.driver_identity(), BUILD_ID));
        let (memory, disk) = (&self.state().library.variant_times, self.core.disk.as_ref().ok());
        let known = memory.lock().get(&key).cloned();
        let (times, source) = match known.or_else(|| disk?.read(&key).ok()) {
            Some(times) => (times, "saved"),
            None => {
                let times = self.time_variants(shape)?;
                // A failure only means timing them again.
                _ = disk.map(|disk| disk.write(&key, &times));
                (times, "measured")
            }
        };
        self.settings().log(LogLevel::Info, format_args!("{source} times for {shape:?}: {times:.2?}"));
        memory.lock().insert(key, times.clone());
        Ok(times)
    }

    fn time_variants(&self, shape: MatmulShape) -> Result<Vec<Duration>> {
        let load = |plan| LoadedExecutable::new(self, self.parts_for(plan)?);
        let trials =
            compiler::trial_plans(shape, self.target())?.into_iter().map(load).collect::<Result<Vec<_>>>()?;
        let ports = trials.iter().take(1).flat_map(|trial| &trial.signature().parameters);
        let arguments = ports
            .map(|port| Buffer::zeroed(self, port.memory, port.ty.clone()))
            .collect::<Result<Vec<_>>>()?;
        let mut best = vec![Duration::MAX; trials.len()];
        // They take turns, so that a change of clock speed or load meets them all.
        for _ in 0..ROUNDS {
            for (trial, best) in trials.iter().zip(&mut best) {
                let start = Instant::now();
                trial.execute(&arguments, ExecuteOptions::default())?.done.wait()?;
                *best = start.elapsed().min(*best);
            }
        }
        Ok(best)
    }
}
