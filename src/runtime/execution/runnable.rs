//! What the runs of one executable share: its segments, the slots that have recorded them, and arenas.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::playback::play;
use super::run_memory::RunMemory;
use super::segments::Segments;
use super::slot::Slot;
use crate::error::{Result, ensure, error};
use crate::runtime::collective::Participant;
use crate::runtime::handles::Lease;
use crate::runtime::load::Compiled;
use crate::runtime::queue::{Job, JobThread, Pace, Scheduler, contain};
use crate::runtime::{HostCallbacks, Profiler};
use crate::vulkan::{Block, Class};

pub struct Runnable {
    pub compiled: Arc<Compiled>,
    pub constants: Arc<[Arc<Lease>]>,
    state: Mutex<State>,
    /// Runs that callers submit, and that are in flight together, use the same arenas, one after another.
    shared_arenas: Mutex<Vec<Weak<Block>>>,
    /// Keeps the submissions of one such run together.
    turn: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// For the next run. There is none before the first.
    time_limit: Option<u64>,
    /// Those of the latest run.
    segments: Option<Arc<Segments>>,
    idle_slots: Vec<Slot>,
}

/// One run, as it was launched.
pub struct Run {
    pub segments: Arc<Segments>,
    pub thread: JobThread,
    pub memory: RunMemory,
    pub callbacks: Option<Arc<dyn HostCallbacks>>,
    /// Set if the program is for several devices.
    pub participant: Option<Participant>,
    /// The caller then sets the pace, so the run never waits for room in the queue.
    pub has_semaphores: bool,
    /// How often the device's runs had been cancelled when this one was launched.
    pub cancellations: u64,
    /// With the id of the device.
    pub profiler: Option<(Arc<Profiler>, usize)>,
}

impl Run {
    pub fn check_cancellation(&self, job: &Job) -> Result<()> {
        let is_wanted = !job.done.is_cancelled() && job.scheduler.cancellation.count() == self.cancellations;
        ensure!(is_wanted, Cancelled, "the run was cancelled");
        self.participant.as_ref().map_or(Ok(()), Participant::check)
    }

    pub fn participant(&self) -> Result<&Participant> {
        self.participant
            .as_ref()
            .ok_or_else(|| error!(Internal, "the plan needs other devices, and the run has none"))
    }
}

impl Runnable {
    pub fn new(compiled: Arc<Compiled>, constants: Arc<[Arc<Lease>]>) -> Self {
        let (state, shared_arenas, turn) = Default::default();
        Self { compiled, constants, state, shared_arenas, turn }
    }

    /// Cuts the script again if the time limit has changed.
    pub fn segments(&self, pace: &Pace) -> Arc<Segments> {
        let mut state = self.state.lock();
        let limit = *state.time_limit.get_or_insert_with(|| pace.first_limit());
        if state.segments.take_if(|segments| segments.time_limit != limit).is_some() {
            state.idle_slots.clear();
        }
        state.segments.get_or_insert_with(|| Arc::new(Segments::new(&self.compiled.script, limit))).clone()
    }

    /// The arenas of a run that its caller submits. Other runs get their own when they start.
    pub fn reserve_arenas(&self, scheduler: &Scheduler, thread: JobThread) -> Result<Vec<Arc<Block>>> {
        if thread != JobThread::Caller {
            return Ok(Vec::new());
        }
        let shared: Option<Vec<_>> = self.shared_arenas.lock().iter().map(Weak::upgrade).collect();
        if let Some(arenas) = shared.filter(|arenas| arenas.len() == self.compiled.plan.arenas.len()) {
            return Ok(arenas);
        }
        let arenas = self.allocate_arenas(scheduler)?;
        *self.shared_arenas.lock() = arenas.iter().map(Arc::downgrade).collect();
        Ok(arenas)
    }

    fn allocate_arenas(&self, scheduler: &Scheduler) -> Result<Vec<Arc<Block>>> {
        self.compiled.plan.arenas.iter().map(|&size| scheduler.allocate(Class::Device, size)).collect()
    }

    pub fn run(self: Arc<Self>, job: &mut Job, mut run: Run) -> Result<()> {
        let (scheduler, script) = (job.scheduler, &self.compiled.script);
        let is_on_caller = run.thread == JobThread::Caller;
        if !is_on_caller {
            run.memory.arenas = self.allocate_arenas(scheduler)?;
        }
        let is_traced = scheduler.trace.is_some() || run.profiler.is_some();
        let idle = self.state.lock().idle_slots.pop_if(|slot| Arc::ptr_eq(&slot.segments, &run.segments));
        let idle = idle.filter(|slot| slot.is_traced == is_traced);
        let mut slot =
            idle.map_or_else(|| Slot::new(scheduler, script, run.segments.clone(), is_traced), Ok)?;
        slot.start(script, &mut run.memory)?;

        let turn = is_on_caller.then(|| self.turn.lock());
        // Even after a panic, the memory must be held until the device has finished with it.
        let outcome = contain(|| play(job, &self.compiled, &run, &mut slot));
        drop(turn);
        let (pace, memory) = (outcome.is_ok().then(|| scheduler.pace.clone()), run.memory);
        job.afterwards(move || {
            self.retire(slot, pace.as_deref());
            memory.check_guards()
        });
        outcome
    }

    /// Takes back the slot of a run that is over. Only a run that succeeded has times for `pace` to learn from.
    fn retire(&self, mut slot: Slot, pace: Option<&Pace>) {
        slot.copier.recycle();
        let limit = slot.segments.time_limit;
        let next = pace.map_or(limit, |pace| pace.next_limit(limit, &slot.timings()));
        let mut state = self.state.lock();
        if state.segments.as_ref().is_some_and(|latest| Arc::ptr_eq(latest, &slot.segments)) {
            if next < limit || (next > limit && slot.segments.could_merge()) {
                state.time_limit = Some(next);
            }
            state.idle_slots.push(slot);
        }
    }
}
