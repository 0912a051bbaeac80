//! Launches a program on several devices at once.

use std::sync::Arc;

use parking_lot::{Mutex, Once};

use super::bridge::Bridge;
use super::parcel::PagePool;
use super::processes::Processes;
use super::rendezvous::{Participant, Rendezvous};
use crate::error::{Result, bail, ensure, error};
use crate::ir::digest_of;
use crate::runtime::queue::Role;
use crate::runtime::{Buffer, DeviceKind, ExecuteOptions, Execution, LoadedExecutable, LogLevel, Settings};

/// One device's part in a run.
pub struct Launch {
    pub executable: LoadedExecutable,
    /// In the program's grid.
    pub number: usize,
    pub arguments: Vec<Buffer>,
    pub options: ExecuteOptions,
}

/// What a client's devices share.
pub struct Collectives {
    /// Held while a run is queued on its devices, so that any two runs have one order on all the devices that they
    /// share. Each device then does its part of the oldest unfinished run first, and none waits for ever.
    launching: Mutex<()>,
    pub(in crate::runtime) pages: Arc<PagePool>,
    processes: Option<Arc<Processes>>,
    warning: Once,
}

impl Collectives {
    pub fn new(settings: &Settings) -> Self {
        let processes =
            settings.processes.clone().map(|link| Arc::new(Processes::new(link, settings.process_timeout)));
        Self {
            launching: Mutex::new(()),
            pages: Arc::new(PagePool::new(!settings.staging)),
            processes,
            warning: Once::new(),
        }
    }
}

/// There is a launch for each device of this process. `processes` gives the process of each device of the grid, and
/// is empty if they are all here.
pub fn execute_together(mut launches: Vec<Launch>, processes: &[usize]) -> Result<Vec<Execution>> {
    check(&launches, processes)?;
    if let [only] = &launches[..]
        && only.executable.signature().distribution.is_none()
    {
        return Ok(vec![only.executable.execute(&only.arguments, only.options.clone())?]);
    }
    let core = launches[0].executable.device().core.clone();
    let client = core.usable()?;
    let collectives = &client.collectives;
    let spans_processes = launches.len() < launches[0].executable.signature().grid().devices();
    // The other processes may have started, and would take this one's next run for the refused one.
    prepare(&mut launches).inspect_err(|cause| {
        collectives.processes.iter().filter(|_| spans_processes).for_each(|link| link.fail(cause))
    })?;
    let first = launches[0].executable.clone();
    let exchanges = &first.0.runnable().compiled.script.exchanges;
    let has_kind = |kind| launches.iter().any(|launch| launch.executable.device().kind() == kind);
    if has_kind(DeviceKind::DiscreteGpu) && has_kind(DeviceKind::IntegratedGpu) {
        let advice = "spans a discrete and an integrated GPU, and will wait for the slower: choose with the setting `devices`";
        collectives
            .warning
            .call_once(|| client.settings.log(LogLevel::Warning, format_args!("{} {advice}", first.name())));
    }

    // A callback may launch a run without collectives while the holder waits for room in a queue.
    let _launching = (!exchanges.is_empty()).then(|| collectives.launching.lock());
    let numbers: Vec<_> = launches.iter().map(|launch| launch.number).collect();
    let bridge = match &collectives.processes {
        _ if exchanges.is_empty() || !spans_processes => None,
        Some(link) => Some(Bridge::new(link, processes, digest_of((first.name(), exchanges)))?),
        None => bail!(FailedPrecondition, "the program spans processes, and this client knows of no others"),
    };
    let rendezvous = Arc::new(Rendezvous::new(numbers, bridge, collectives.pages.clone()));
    let launch = |Launch { executable, number, arguments, options }| {
        let participant = Participant { number, rendezvous: rendezvous.clone() };
        executable
            .launch(&arguments, options, Some(participant))
            .inspect_err(|cause| rendezvous.fail(number, cause))
    };
    launches.into_iter().map(launch).collect()
}

/// Whatever can be refused is, before any device starts.
fn prepare(launches: &mut [Launch]) -> Result<()> {
    for Launch { executable, number, arguments, .. } in launches {
        let prepared = executable.prepared_for(arguments);
        *executable =
            prepared.map_err(|cause| cause.context(format_args!("the program's device {number}")))?;
        ensure!(
            executable.0.runnable().compiled.script.exchanges.is_empty()
                || Role::current() != Role::Callbacks,
            FailedPrecondition,
            "a host callback cannot run a program with collectives, which might wait for the callback's own"
        );
    }
    Ok(())
}

fn check(launches: &[Launch], processes: &[usize]) -> Result<()> {
    let first = &launches.first().ok_or_else(|| error!(InvalidArgument, "no device was given"))?.executable;
    let (name, devices) = (first.name(), first.signature().grid().devices());
    let here = match &first.device().settings().processes {
        Some(link) if processes.len() == devices => {
            (0..devices).filter(|&it| processes[it] == link.index).collect()
        }
        _ => Vec::from_iter(0..devices),
    };
    ensure!(
        launches.iter().map(|launch| launch.number).eq(here.iter().copied()),
        InvalidArgument,
        "{name} runs on {} devices of this process, not {}",
        here.len(),
        launches.len()
    );
    for (index, Launch { executable, .. }) in launches.iter().enumerate() {
        let device = executable.device();
        ensure!(
            Arc::ptr_eq(&device.core, &first.device().core),
            InvalidArgument,
            "{device} belongs to another client"
        );
        let is_new = launches[..index].iter().all(|earlier| earlier.executable.device() != device);
        ensure!(is_new, InvalidArgument, "{device} is given twice");
        let is_alike = executable.0.function.fingerprint.program == first.0.function.fingerprint.program;
        let narrows_alike = device.target().f64_as_f32 == first.device().target().f64_as_f32;
        let hint =
            if narrows_alike { "" } else { ", perhaps because `f64_as_f32` applies to only one of them" };
        ensure!(is_alike, InvalidArgument, "{device} has another program than {}{hint}", first.device());
    }
    Ok(())
}
