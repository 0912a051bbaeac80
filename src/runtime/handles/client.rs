//! A client: the devices that its settings choose, and the threads and caches that they share.

use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::ir::Digest;
use crate::os::Abandonable;
use crate::runtime::choice::open_devices;
use crate::runtime::collective::Collectives;
use crate::runtime::load::{MemoryCache, SharedTensor, TensorKey};
use crate::runtime::observe::{Counters, Trace};
use crate::runtime::queue::{Role, Scheduler, Threads};
use crate::runtime::weak_map::WeakMap;
use crate::runtime::{Device, LogLevel, Settings};
use crate::store::{DiskCache, DriverIdentity};

#[derive(Clone)]
pub struct Client {
    devices: Arc<[Device]>,
}

/// What every handle of one client shares.
pub(in crate::runtime) struct ClientState {
    pub settings: Settings,
    /// Or why there is none.
    pub disk: Result<DiskCache, String>,
    pub counters: WeakMap<Digest, Counters>,
    pub devices: Vec<DeviceState>,
    pub collectives: Collectives,
    pub compile_pool: rayon::ThreadPool,
    /// Last, so that the pool has told its threads to end before they are joined.
    _shutdown: ShutdownGuard,
}

pub(in crate::runtime) struct DeviceState {
    pub scheduler: Arc<Scheduler>,
    pub memory_cache: MemoryCache,
    pub tensors: WeakMap<TensorKey, SharedTensor>,
    pub identity: OnceLock<DriverIdentity>,
}

impl Client {
    pub fn new(settings: Settings) -> Result<Self> {
        for variable in Settings::unknown_variables() {
            settings.log(LogLevel::Warning, format_args!("{variable} is not a setting, and is ignored"));
        }
        let opened = open_devices(&settings)?;
        let trace = settings.trace.as_deref().map(Trace::create).transpose()?.map(Arc::new);
        let mut shutdown = ShutdownGuard::default();
        shutdown.cancels = settings.cancel_on_close;
        let mut devices = Vec::new();
        for device in opened {
            let (id, adapter) = (devices.len(), &device.adapter);
            settings
                .log(LogLevel::Info, format_args!("device {id} is {}, on {}", adapter.name, adapter.driver));
            settings.log(LogLevel::Debug, format_args!("{:?}", adapter.target));
            let scheduler = Scheduler::new(device, &settings, trace.clone(), &mut shutdown.threads)?;
            shutdown.schedulers.push(scheduler.clone());
            let (memory_cache, tensors, identity) = Default::default();
            devices.push(DeviceState { scheduler, memory_cache, tensors, identity });
        }
        let (compile_pool, disk) = (shutdown.threads.compile_pool()?, open_disk_cache(&settings));
        let core = ClientState {
            collectives: Collectives::new(&settings),
            settings,
            disk,
            counters: WeakMap::default(),
            devices,
            compile_pool,
            _shutdown: shutdown,
        };
        let core = Arc::new(Abandonable::new(core));
        Ok(Self { devices: (0..core.devices.len()).map(|id| Device { core: core.clone(), id }).collect() })
    }

    /// There is at least one.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }
}

fn open_disk_cache(settings: &Settings) -> Result<DiskCache, String> {
    if !settings.cache {
        return Err("the disk cache is turned off".into());
    }
    let root = settings.cache_root().map_err(|cause| cause.message)?;
    DiskCache::open(&root, settings.cache_limit)
        .map_err(|cause| format!("the disk cache in {} cannot be used: {cause}", root.display()))
        .inspect_err(|reason| settings.log(LogLevel::Warning, format_args!("{reason}")))
}

/// Waits for all work, or cancels what nobody can see, then joins the threads.
#[derive(Default)]
struct ShutdownGuard {
    schedulers: Vec<Arc<Scheduler>>,
    threads: Threads,
    cancels: bool,
}

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        let (schedulers, threads) = (std::mem::take(&mut self.schedulers), std::mem::take(&mut self.threads));
        let (schedulers, cancels) = (Abandonable::new(schedulers), self.cancels);
        let shut_down = move || {
            schedulers.iter().for_each(|scheduler| scheduler.await_effects());
            if cancels {
                schedulers.iter().for_each(|scheduler| scheduler.cancellation.cancel_all());
            }
            schedulers.iter().for_each(|scheduler| scheduler.await_backlog());
            schedulers.iter().for_each(|scheduler| scheduler.close());
            threads.join();
        };
        match Role::current() {
            Role::Host => shut_down(),
            // A callback held the last handle, and its thread cannot join itself.
            _ => _ = std::thread::Builder::new().name("vkpjrt-shutdown".into()).spawn(shut_down),
        }
    }
}
