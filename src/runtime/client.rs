//! A client: the devices that its settings choose, and the threads and caches that they share.

use std::sync::{Arc, OnceLock};

use super::engine::Engine;
use super::library::Library;
use super::memory::Memory;
use super::statistics::Counters;
use super::threads::{Role, Threads};
use super::trace::Trace;
use super::weak_map::WeakMap;
use super::{Device, DeviceChoice, DeviceKind, LogLevel, Settings};
use crate::error::{Result, bail};
use crate::ir::Digest;
use crate::os::Unforked;
use crate::store::{DiskCache, DriverIdentity};
use crate::vulkan::{self, Adapter, Instance};

#[derive(Clone)]
pub struct Client {
    devices: Arc<[Device]>,
}

/// What every handle of one client shares.
pub(super) struct Core {
    pub settings: Settings,
    /// Or why there is none.
    pub disk: Result<DiskCache, String>,
    pub counters: WeakMap<Digest, Counters>,
    pub devices: Vec<DeviceState>,
    pub compile_pool: rayon::ThreadPool,
    /// Last, so that the pool has told its threads to end before they are joined.
    _crew: Crew,
}

pub(super) struct DeviceState {
    pub engine: Arc<Engine>,
    pub library: Library,
    /// Weights on the device, by their digest and the host's address that they came from.
    pub tensors: WeakMap<(Digest, usize), Memory>,
    pub identity: OnceLock<DriverIdentity>,
}

impl Client {
    pub fn new(settings: Settings) -> Result<Self> {
        let adapters = Instance::new(settings.loader.clone())?.adapters()?;
        let trace = settings.trace.as_deref().map(Trace::create).transpose()?.map(Arc::new);
        let mut crew = Crew::default();
        let mut devices = Vec::new();
        for device in open(choose(adapters, &settings)?, &settings)? {
            let (id, adapter) = (devices.len(), &device.adapter);
            settings
                .log(LogLevel::Info, format_args!("device {id} is {}, on {}", adapter.name, adapter.driver));
            settings.log(LogLevel::Debug, format_args!("{:?}", adapter.target));
            let engine = Engine::new(device, &settings, trace.clone(), &mut crew.threads)?;
            crew.engines.push(engine.clone());
            let (library, tensors, identity) = Default::default();
            devices.push(DeviceState { engine, library, tensors, identity });
        }
        let (compile_pool, disk) = (crew.threads.compile_pool()?, open_disk_cache(&settings));
        let core = Core { settings, disk, counters: WeakMap::default(), devices, compile_pool, _crew: crew };
        let core = Arc::new(Unforked::new(core));
        Ok(Self { devices: (0..core.devices.len()).map(|id| Device { core: core.clone(), id }).collect() })
    }

    /// There is at least one.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }
}

/// GPUs come before CPU drivers, and discrete ones first, unless the user gave the order.
fn choose(adapters: Vec<Result<Adapter>>, settings: &Settings) -> Result<Vec<Adapter>> {
    let describe = |(index, adapter): (usize, &Result<Adapter>)| match adapter {
        Ok(adapter) => format!("{index}: {} ({}, {})", adapter.name, adapter.kind.name(), adapter.driver),
        Err(cause) => format!("{index}: unusable, as {cause}"),
    };
    let found = adapters.iter().enumerate().map(describe).collect::<Vec<_>>().join("; ");
    settings.log(LogLevel::Debug, format_args!("Vulkan lists {found}"));

    let is_gpu = |adapter: &Adapter| adapter.kind != DeviceKind::Cpu;
    let has_gpu = adapters.iter().flatten().any(is_gpu);
    let mut usable: Vec<_> = adapters.into_iter().map(Result::ok).collect();
    let mut chosen: Vec<_> = match &settings.devices {
        DeviceChoice::Indices(indices) => {
            let chosen = indices.iter().map(|&index| usable.get_mut(index)?.take()).collect::<Option<_>>();
            chosen.unwrap_or_default()
        }
        _ => {
            usable.sort_by_key(|adapter| {
                adapter.as_ref().map(|it| (!is_gpu(it), it.kind != DeviceKind::DiscreteGpu))
            });
            usable.into_iter().flatten().collect()
        }
    };
    chosen.retain(|adapter| match &settings.devices {
        DeviceChoice::All | DeviceChoice::Indices(_) => true,
        DeviceChoice::Auto => is_gpu(adapter) || !has_gpu,
        DeviceChoice::Gpu => is_gpu(adapter),
        DeviceChoice::Cpu => !is_gpu(adapter),
        DeviceChoice::Name(part) => {
            format!("{} {}", adapter.name, adapter.driver).to_lowercase().contains(part)
        }
    });
    match &settings.devices {
        _ if !chosen.is_empty() => Ok(chosen),
        DeviceChoice::Auto => {
            bail!(Unavailable, "no Vulkan device can be used; update your driver. Found {found}")
        }
        choice => {
            bail!(NotFound, "the setting devices ({choice:?}) does not match Vulkan's devices: {found}")
        }
    }
}

/// A device that does not open, such as a GPU that is powered off, is left out unless it was asked for.
fn open(adapters: Vec<Adapter>, settings: &Settings) -> Result<Vec<Arc<vulkan::Device>>> {
    let open = |mut adapter: Adapter| {
        adapter.target.family = settings.schedule.unwrap_or(adapter.target.family);
        let doing = format!("cannot open {}", adapter.name);
        vulkan::Device::open(adapter)
            .map_err(|cause| cause.context(doing))
            .inspect_err(|cause| settings.log(LogLevel::Warning, format_args!("{cause}")))
    };
    let mut devices: Vec<_> = adapters.into_iter().map(open).collect();
    if settings.devices == DeviceChoice::Auto && devices.iter().any(Result::is_ok) {
        devices.retain(Result::is_ok);
    }
    devices.into_iter().collect()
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

/// Waits for all work, then joins the threads.
#[derive(Default)]
struct Crew {
    engines: Vec<Arc<Engine>>,
    threads: Threads,
}

impl Drop for Crew {
    fn drop(&mut self) {
        let (engines, threads) = (std::mem::take(&mut self.engines), std::mem::take(&mut self.threads));
        let disband = move || {
            engines.iter().for_each(|engine| engine.await_backlog());
            engines.iter().for_each(|engine| engine.close());
            threads.join();
        };
        match Role::current() {
            Role::Host => disband(),
            // A callback held the last handle, and its thread cannot join itself.
            _ => _ = std::thread::Builder::new().name("vkpjrt-disband".into()).spawn(disband),
        }
    }
}
