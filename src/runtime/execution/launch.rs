//! Launches one run as a job: checks its buffers, and says what it must follow.

use std::sync::Arc;

use super::results::ResultMemory;
use super::run_memory::RunMemory;
use super::runnable::Run;
use super::segments::Segments;
use crate::error::{Result, ensure};
use crate::runtime::collective::Participant;
use crate::runtime::handles::{Contents, Lease, Memory};
use crate::runtime::load::ParameterSource;
use crate::runtime::queue::{JobThread, JobUsage, Order, Scheduler};
use crate::runtime::{Backing, Buffer, Event, LoadedExecutable, Profiler};
use crate::vulkan::{QueueKind, Semaphores};

#[derive(Clone, Default)]
pub struct ExecuteOptions {
    /// Arguments that stay valid though the program donates them.
    pub keep: Vec<usize>,
    pub callbacks: Option<Arc<dyn HostCallbacks>>,
    /// Empty, or for each result the buffer that is to hold it, if any.
    pub outputs: Vec<Option<Buffer>>,
    pub semaphores: Semaphores,
}

/// The host's side of a program's sends and receives. A callback may use the client.
pub trait HostCallbacks: Send + Sync {
    fn send(&self, channel: i64, data: &[u8]) -> Result<()>;
    /// Returns when `data` is filled.
    fn receive(&self, channel: i64, data: &mut [u8]) -> Result<()>;
}

pub struct Execution {
    pub results: Vec<Buffer>,
    /// Also follows the callbacks of this thread's earlier runs on the device.
    pub done: Event,
}

impl LoadedExecutable {
    /// Returns without waiting for the run, unless the device is far behind.
    pub fn execute(&self, arguments: &[Buffer], options: ExecuteOptions) -> Result<Execution> {
        let (name, devices) = (self.name(), self.signature().grid().devices());
        ensure!(
            devices == 1,
            InvalidArgument,
            "{name} is a program for {devices} devices, and must be run on them all at once"
        );
        self.specialized_for(arguments)?.as_ref().unwrap_or(self).launch(arguments, options, None)
    }

    /// The executable that can be launched with these arguments, if they suit it.
    pub(in crate::runtime) fn prepared_for(&self, arguments: &[Buffer]) -> Result<Self> {
        let prepared = self.specialized_for(arguments)?.unwrap_or_else(|| self.clone());
        prepared.lease(arguments).map(|_| prepared)
    }

    /// For an executable whose sizes are all known.
    pub(in crate::runtime) fn launch(
        &self,
        arguments: &[Buffer],
        options: ExecuteOptions,
        participant: Option<Participant>,
    ) -> Result<Execution> {
        let (device, loaded) = (self.device(), &**self.0);
        let scheduler = device.scheduler()?;
        scheduler.timeline.queue.check()?;
        scheduler.check_semaphores(&options.semaphores)?;
        let has_semaphores = !options.semaphores.is_empty();
        let mut buffers = arguments.iter().chain(options.outputs.iter().flatten());
        // What the caller has lent is used in the order of the calls: see `Sequence`.
        let is_in_sequence = has_semaphores || buffers.any(|buffer| buffer.backing() == Backing::Vulkan);
        let mut turn = (is_in_sequence || !options.outputs.is_empty()).then(|| scheduler.sequence.turn());
        let (mut leases, inputs) = {
            let _no_writers = turn.is_none().then(|| scheduler.sequence.hold_writers());
            self.lease(arguments)?
        };
        let destinations = self.destinations(&options.outputs)?;
        let runnable = loaded.runnable().clone();
        let (signature, segments) = (&self.plan().signature, runnable.segments(&scheduler.pace));
        let profiler = scheduler.device.adapter.has_timestamps().then(Profiler::running).flatten();
        let profiler = profiler.map(|profiler| (profiler, device.id()));
        let thread = choose_thread(scheduler, &segments, has_semaphores, profiler.is_some());
        let arenas = runnable.reserve_arenas(scheduler, thread)?;
        let ResultMemory { blocks, bytes, rescues, copies } =
            self.place_results(scheduler, arguments, &mut leases, &destinations, &options)?;

        let ExecuteOptions { callbacks, outputs, semaphores, .. } = options;
        let mut order = Order { semaphores, ..Order::after(inputs) };
        let cancellations = scheduler.cancellation.count();
        destinations.into_iter().flatten().for_each(|destination| destination.replace(&mut order, false));
        if is_in_sequence && let Some(turn) = &mut turn {
            turn.join(&mut order);
        }
        drop(turn);
        let memory = RunMemory {
            arguments: leases.iter().map(|lease| Memory::clone(lease)).collect(),
            results: blocks.clone(),
            arenas,
            gates: None,
            constants: runnable.constants.clone(),
        };
        loaded.counters.start();
        let usage = JobUsage { bytes, counters: Some(loaded.counters.clone()) };
        if let Some(participant) = &participant {
            participant.clone().follow(&order.done);
        }
        let has_callbacks = runnable.compiled.script.has_callbacks;
        let run =
            Run { segments, thread, memory, callbacks, participant, has_semaphores, cancellations, profiler };
        let done = scheduler.enqueue(QueueKind::Compute, thread, order, usage, move |job| {
            let _until_submitted = leases;
            run.check_cancellation(job)?;
            job.copy(rescues)?;
            job.copy(copies)?;
            runnable.run(job, run)
        });
        if has_callbacks {
            scheduler.cancellation.spare(&done);
        }
        let outputs = outputs.into_iter().chain(std::iter::repeat(None));
        let results = signature.results.iter().zip(blocks).zip(outputs).map(|((port, block), output)| {
            let contents = || Contents::new(block, done.clone());
            output.unwrap_or_else(|| {
                Buffer::new(device, port.ty.clone(), port.memory, Backing::Owned, contents())
            })
        });
        Ok(Execution { results: results.collect(), done: scheduler.completions.of(done, has_callbacks) })
    }

    /// The memory of each of the plan's parameters, and the events that the run must follow.
    fn lease(&self, arguments: &[Buffer]) -> Result<(Vec<Arc<Lease>>, Vec<Event>)> {
        self.check_argument_count(arguments.len())?;
        let mut events = Vec::new();
        let leases = self.0.inputs.iter().map(|input| match *input {
            ParameterSource::Weight(ref memory) => Ok(memory.clone()),
            ParameterSource::Argument(index) => {
                let contents = self.check_argument(index, &arguments[index]);
                let Contents { lease, ready } = contents.map_err(|it| self.blame_argument(index, it))?;
                if ready.poll() != Some(Ok(())) {
                    events.push(ready);
                }
                Ok(lease)
            }
        });
        Ok((leases.collect::<Result<_>>()?, events))
    }

    fn check_argument(&self, index: usize, argument: &Buffer) -> Result<Contents> {
        self.check_residence(argument)?;
        self.check_argument_type(index, argument.ty())?;
        argument.contents()
    }

    pub(super) fn check_residence(&self, buffer: &Buffer) -> Result<()> {
        let (theirs, ours) = (buffer.device(), self.device());
        let client = if Arc::ptr_eq(&theirs.core, &ours.core) { "" } else { " of another client" };
        ensure!(
            theirs == ours,
            InvalidArgument,
            "it is on {theirs}{client}, but the executable is on {ours}"
        );
        Ok(())
    }
}

fn choose_thread(
    scheduler: &Scheduler,
    segments: &Segments,
    has_semaphores: bool,
    is_profiled: bool,
) -> JobThread {
    match segments.thread {
        // Such a run waits for the device, which would show as the host's time.
        JobThread::Caller if is_profiled => JobThread::Worker,
        thread if !has_semaphores => scheduler.thread_for(thread, segments.credits),
        // A traced run waits for the device, which may be waiting for this thread's signal.
        JobThread::Caller if scheduler.trace.is_some() => JobThread::Worker,
        thread => thread,
    }
}
