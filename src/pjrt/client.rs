//! The plugin's own attributes, and `PJRT_Client`.

use std::ffi::c_void;
use std::sync::{Arc, LazyLock};

use super::abi::{In, InSlice, OutSlice, Shown, calls};
use super::cluster::{Cluster, GetCallback, PutCallback, Store};
use super::description::{Description, DeviceInfo};
use super::device::Device;
use super::memory::Memory;
use super::named_value::NamedValue;
use super::topology::Topology;
use super::transport::transport;
use crate::boundary::vulkan::VulkanDevice;
use crate::boundary::{UserData, array_mut, give};
use crate::error::{Result, ensure, error};
use crate::runtime::{self, BUILD_ID, ProcessLink, Settings};
use crate::stablehlo::{NEWEST_VERSION, OLDEST_VERSION};

pub struct Client {
    pub(super) core: runtime::Client,
    /// Those of every process, in order of process.
    devices: Vec<Arc<Device>>,
    process: usize,
    device_handles: Vec<Shown<Device>>,
    local_handles: Vec<Shown<Device>>,
    memory_handles: Vec<Shown<Memory>>,
    pub(super) topology: Topology,
}

/// Part of the key of JAX's persistent cache.
pub static VERSION: LazyLock<String> =
    LazyLock::new(|| format!("vkpjrt {} (build {BUILD_ID})", env!("CARGO_PKG_VERSION")));

impl Client {
    fn new(settings: Settings, cluster: &Cluster) -> Result<Self> {
        let (timeout, process) = (settings.process_timeout, cluster.index);
        let core = runtime::Client::new(settings);
        let own = core
            .as_ref()
            .map(|core| core.devices().iter().map(|device| DeviceInfo::of(device, process)).collect());
        let all = cluster.all_devices(own.map_err(Clone::clone), timeout)?;
        let core = core?;
        let mut own = core.devices().iter().cloned();
        let device = |(id, info): (usize, &DeviceInfo)| {
            Device::new(
                Description::new(id, info.clone()),
                (info.process == process).then(|| own.next()).flatten(),
            )
        };
        let devices: Vec<_> = all.iter().enumerate().map(device).collect();
        let local = devices.iter().filter(|device| device.core().is_ok());
        Ok(Self {
            device_handles: devices.iter().map(|device| Shown(Arc::as_ptr(device))).collect(),
            local_handles: local.clone().map(|device| Shown(Arc::as_ptr(device))).collect(),
            memory_handles: local
                .flat_map(|device| &device.memories)
                .map(|memory| Shown(&**memory))
                .collect(),
            topology: Topology::new(all, core.devices()[0].target().clone())?,
            process,
            devices,
            core,
        })
    }

    pub(super) fn device(&self, id: i64) -> Result<&Arc<Device>> {
        let count = self.devices.len();
        let device = usize::try_from(id).ok().and_then(|index| self.devices.get(index));
        device.ok_or_else(|| error!(InvalidArgument, "there is no device {id}: this client has {count}"))
    }
}

/// Most options are settings. The rest describe the host's processes, or its `VkDevice`.
///
/// # Safety
/// The host filled in the options, and its call has not returned.
unsafe fn read_create_options(options: &InSlice<NamedValue>, store: Store) -> Result<(Settings, Cluster)> {
    let (mut settings, mut cluster, mut link) =
        (Settings::from_environment()?, Cluster { index: 0, count: 1, store }, None);
    for option in options.get("create_options")? {
        // SAFETY: the caller's promise.
        let (name, value) = unsafe { option.to_setting() }?;
        let number =
            || value.parse().map_err(|_| error!(InvalidArgument, "the option `{name}` cannot be {value}"));
        match name.as_str() {
            // JAX adds these three after `jax.distributed.initialize`.
            "num_nodes" => cluster.count = number()?,
            "node_id" => cluster.index = number()?,
            "partition_index" => {}
            // SAFETY: the host passed that address.
            "transport" => link = Some(unsafe { transport(address(&name, &value, "transport")?) }),
            "vulkan" => {
                let device = address(&name, &value, "vkpjrt_vulkan_device")?;
                // SAFETY: the host passed that address.
                settings.vulkan = unsafe { VulkanDevice::read(device) }?;
            }
            _ => settings.set(&name, &value)?,
        }
    }
    if cluster.count == 1 {
        cluster.index = 0;
    } else {
        let missing = || {
            error!(
                Unimplemented,
                "a client over {} processes needs the option `transport`, which the Python package gives",
                cluster.count
            )
        };
        settings.processes = Some(ProcessLink { index: cluster.index, transport: link.ok_or_else(missing)? });
    }
    Ok((settings, cluster))
}

fn address<T>(option: &str, value: &str, of: &str) -> Result<*const T> {
    let address = value.parse::<i64>().ok().filter(|&address| address != 0);
    let address = address
        .ok_or_else(|| error!(InvalidArgument, "the option `{option}` takes the address of a {of}"))?;
    Ok(std::ptr::with_exposed_provenance(address as usize))
}

static ATTRIBUTES: LazyLock<[NamedValue; 2]> = LazyLock::new(|| {
    [
        NamedValue::integer_list("stablehlo_minimum_version", &OLDEST_VERSION),
        NamedValue::integer_list("stablehlo_current_version", &NEWEST_VERSION),
    ]
});

calls!(
    fn Plugin_Initialize() {
        // All state belongs to a client.
    }

    fn Plugin_Attributes(attributes: OutSlice<NamedValue>) {
        attributes.show(&*ATTRIBUTES);
    }

    fn Client_Create(
        create_options: InSlice<NamedValue>,
        kv_get_callback: Option<GetCallback>,
        kv_get_user_arg: UserData,
        kv_put_callback: Option<PutCallback>,
        kv_put_user_arg: UserData,
        client: *mut Client,
        _kv_try_get_callback: *const c_void,
        _kv_try_get_user_arg: *mut c_void,
    ) {
        let store =
            Store { get: (*kv_get_callback, *kv_get_user_arg), put: (*kv_put_callback, *kv_put_user_arg) };
        // SAFETY: they are arguments of this call.
        let (settings, cluster) = unsafe { read_create_options(create_options, store) }?;
        *client = give(Client::new(settings, &cluster)?);
    }

    fn Client_Destroy(client: Option<Box<Client>>) {
        client.take();
    }

    fn Client_PlatformName(_client: In<Client>, platform_name: OutSlice<u8>) {
        platform_name.show("vulkan");
    }

    fn Client_PlatformVersion(_client: In<Client>, platform_version: OutSlice<u8>) {
        platform_version.show(&*VERSION);
    }

    fn Client_ProcessIndex(client: In<Client>, process_index: i32) {
        *process_index = client.get()?.process as i32;
    }

    fn Client_UpdateGlobalProcessInfo(
        _client: In<Client>,
        _process_infos: In<()>,
        _num_process_infos: usize,
    ) {
        // JAX aborts unless this succeeds. A run learns of a lost process from the transport.
    }

    fn Client_Devices(client: In<Client>, devices: OutSlice<Shown<Device>>) {
        devices.show(&client.get()?.device_handles);
    }

    fn Client_AddressableDevices(client: In<Client>, addressable_devices: OutSlice<Shown<Device>>) {
        addressable_devices.show(&client.get()?.local_handles);
    }

    fn Client_AddressableMemories(client: In<Client>, addressable_memories: OutSlice<Shown<Memory>>) {
        addressable_memories.show(&client.get()?.memory_handles);
    }

    fn Client_LookupDevice(client: In<Client>, id: i32, device: *const Device) {
        *device = Arc::as_ptr(client.get()?.device((*id).into())?);
    }

    fn Client_LookupAddressableDevice(
        client: In<Client>,
        local_hardware_id: i32,
        addressable_device: *const Device,
    ) {
        let local = &client.get()?.local_handles;
        let (found, count) =
            (usize::try_from(*local_hardware_id).ok().and_then(|index| local.get(index)), local.len());
        let missing =
            || error!(InvalidArgument, "there is no device {local_hardware_id}: this process has {count}");
        *addressable_device = found.ok_or_else(missing)?.0;
    }

    fn Client_DefaultDeviceAssignment(
        client: In<Client>,
        num_replicas: i32,
        num_partitions: i32,
        default_assignment_size: usize,
        default_assignment: *mut i32,
    ) {
        let count = i64::from((*num_replicas).max(1)) * i64::from((*num_partitions).max(1));
        client.get()?.device(count - 1)?;
        // SAFETY: the header pairs this pointer with this length.
        let ids = unsafe { array_mut(*default_assignment, *default_assignment_size, "default_assignment") }?;
        ensure!(
            ids.len() as i64 >= count,
            InvalidArgument,
            "`default_assignment` has no room for {count} devices"
        );
        ids.iter_mut().zip(0..count as i32).for_each(|(place, id)| *place = id);
    }
);
