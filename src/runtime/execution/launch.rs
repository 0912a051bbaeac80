//! Launches one run as a job: checks the arguments, finds memory for the results, and honours donation.

use std::sync::Arc;

use super::run_memory::RunMemory;
use super::runnable::Run;
use crate::error::{Result, ensure};
use crate::ir::Port;
use crate::runtime::handles::{Contents, Lease, Memory, class_of};
use crate::runtime::load::ParameterSource;
use crate::runtime::queue::{BufferCopy, JobThread, JobUsage, Scheduler};
use crate::runtime::{Backing, Buffer, Event, LoadedExecutable};
use crate::vulkan::{Block, QueueKind};

#[derive(Clone, Default)]
pub struct ExecuteOptions {
    /// Arguments that stay valid though the program donates them.
    pub keep: Vec<usize>,
    pub callbacks: Option<Arc<dyn HostCallbacks>>,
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
        if let Some(specialized) = self.specialized_for(arguments)? {
            return specialized.execute(arguments, options);
        }
        let (device, loaded) = (self.device(), &**self.0);
        let scheduler = device.scheduler()?;
        scheduler.timeline.queue.check()?;
        let (mut leases, inputs) = self.lease(arguments)?;
        let runnable = loaded.runnable().clone();
        let (signature, segments) = (&self.plan().signature, runnable.segments(&scheduler.pace));
        let thread = scheduler.thread_for(segments.thread, segments.credits);

        // Whatever is likely to fail comes before the donations, which cannot be undone.
        let arenas = runnable.reserve_arenas(scheduler, thread)?;
        let mut donors = vec![None; signature.results.len()];
        signature.donations.iter().for_each(|donation| donors[donation.result] = Some(donation.parameter));
        let mut blocks = Vec::with_capacity(donors.len());
        for (port, donor) in signature.results.iter().zip(&donors) {
            blocks.push(donor.is_none().then(|| allocate(scheduler, port)).transpose()?);
        }
        let mut bytes: u64 = blocks.iter().flatten().map(|block| block.size()).sum();
        let mut copies = Vec::new();
        for donation in &signature.donations {
            let (port, lease) = (&signature.results[donation.result], &mut leases[donation.parameter]);
            let taken = match loaded.inputs[donation.parameter] {
                ParameterSource::Argument(index) if !options.keep.contains(&index) => {
                    take(&arguments[index], lease, port)
                }
                _ => None,
            };
            blocks[donation.result] = Some(match taken {
                Some(block) => block,
                None => {
                    let block = allocate(scheduler, port)?;
                    bytes += block.size();
                    copies.push(BufferCopy::whole(Memory::clone(lease), block.clone()));
                    block
                }
            });
        }

        let blocks: Vec<_> = blocks.into_iter().flatten().collect();
        let memory = RunMemory {
            arguments: leases.iter().map(|lease| Memory::clone(lease)).collect(),
            results: blocks.clone(),
            arenas,
            gates: None,
            constants: runnable.constants.clone(),
        };
        loaded.counters.start();
        let usage = JobUsage { bytes, counters: Some(loaded.counters.clone()) };
        let done = scheduler.enqueue(QueueKind::Compute, thread, inputs, usage, move |job| {
            let _until_submitted = leases;
            job.copy(copies)?;
            runnable.run(job, Run { segments, thread, memory, callbacks: options.callbacks })
        });
        let results = signature.results.iter().zip(blocks).map(|(port, block)| {
            Buffer::new(
                device,
                port.ty.clone(),
                port.memory,
                Backing::Owned,
                Contents::new(block, done.clone()),
            )
        });
        Ok(Execution {
            results: results.collect(),
            done: scheduler.completions.of(done, thread == JobThread::CallbackWorker),
        })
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
        let (theirs, ours) = (argument.device(), self.device());
        let client = if Arc::ptr_eq(&theirs.core, &ours.core) { "" } else { " of another client" };
        ensure!(
            theirs == ours,
            InvalidArgument,
            "it is on {theirs}{client}, but the executable is on {ours}"
        );
        self.check_argument_type(index, argument.ty())?;
        argument.contents()
    }
}

fn allocate(scheduler: &Scheduler, port: &Port) -> Result<Arc<Block>> {
    scheduler.allocate(class_of(port.memory), port.ty.device_bytes())
}

/// Deletes a donated argument, and returns its block if nobody else has yet to read that.
fn take(argument: &Buffer, lease: &mut Arc<Lease>, result: &Port) -> Option<Arc<Block>> {
    if argument.backing() != Backing::Owned {
        return None;
    }
    argument.delete();
    match lease.sole()? {
        Memory::Owned(block)
            if argument.memory() == result.memory && block.size() == result.ty.device_bytes() =>
        {
            Some(block.clone())
        }
        _ => None,
    }
}
