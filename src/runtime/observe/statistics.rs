//! What an executable costs: counts of its runs, and the size of its plan.

use std::time::Duration;

use parking_lot::Mutex;

use crate::ir::Port;
use crate::plan::{Constant, Plan, Work};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunStatistics {
    /// Every run that was ever asked for.
    pub queued: u64,
    pub in_flight: u64,
    /// Failed runs count too.
    pub done: u64,
    /// From when the device could start each run until it finished, by the host's clock.
    pub device_time: Duration,
}

#[derive(Default)]
pub(in crate::runtime) struct Counters(Mutex<RunStatistics>);

impl Counters {
    pub fn start(&self) {
        let mut counts = self.0.lock();
        counts.queued += 1;
        counts.in_flight += 1;
    }

    pub fn finish(&self, device_time: Duration) {
        let mut counts = self.0.lock();
        counts.in_flight -= 1;
        counts.done += 1;
        counts.device_time += device_time;
    }

    pub fn read(&self) -> RunStatistics {
        *self.0.lock()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    pub code_bytes: u64,
    pub constant_bytes: u64,
    pub temporary_bytes: u64,
    pub argument_bytes: u64,
    pub result_bytes: u64,
    pub donated_bytes: u64,
    pub work: Work,
}

impl Footprint {
    pub(in crate::runtime) fn of(plan: &Plan) -> Self {
        let bytes = |ports: &[Port]| ports.iter().map(|port| port.ty.device_bytes()).sum();
        let signature = &plan.signature;
        Self {
            code_bytes: plan.kernels.iter().map(|kernel| size_of_val(&kernel.spirv[..]) as u64).sum(),
            constant_bytes: plan.constants.iter().map(Constant::size).sum(),
            temporary_bytes: plan.arenas.iter().sum(),
            argument_bytes: bytes(&signature.parameters),
            result_bytes: bytes(&signature.results),
            donated_bytes: signature
                .donations
                .iter()
                .map(|it| signature.results[it.result].ty.device_bytes())
                .sum(),
            work: plan.work,
        }
    }
}
