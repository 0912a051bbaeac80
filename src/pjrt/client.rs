//! The plugin's own attributes, and `PJRT_Client`.

use std::ffi::c_void;
use std::sync::{Arc, LazyLock};

use super::abi::{In, InSlice, OutSlice, Shown, calls};
use super::device::Device;
use super::memory::Memory;
use super::named_value::NamedValue;
use crate::boundary::vulkan::VulkanDevice;
use crate::boundary::{array_mut, give, required};
use crate::error::{Result, ensure, error};
use crate::runtime::{self, BUILD_ID, Settings};
use crate::stablehlo::{NEWEST_VERSION, OLDEST_VERSION};

pub struct Client {
    pub(super) core: runtime::Client,
    devices: Vec<Arc<Device>>,
    device_handles: Vec<Shown<Device>>,
    memory_handles: Vec<Shown<Memory>>,
    /// Part of the key of JAX's persistent cache.
    version: String,
}

impl Client {
    fn new(settings: Settings) -> Result<Self> {
        let core = runtime::Client::new(settings)?;
        let devices: Vec<_> = core.devices().iter().map(Device::new).collect();
        let memories = devices.iter().flat_map(|device| device.memories.iter());
        Ok(Self {
            device_handles: devices.iter().map(|device| Shown(Arc::as_ptr(device))).collect(),
            memory_handles: memories.map(|memory| Shown(&**memory)).collect(),
            version: format!("vkpjrt {} (build {BUILD_ID})", env!("CARGO_PKG_VERSION")),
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

pub fn ensure_one_device(replicas: i64, partitions: i64) -> Result<()> {
    ensure!(
        replicas <= 1 && partitions <= 1,
        Unimplemented,
        "a program over several devices is not supported ({replicas} replicas, {partitions} partitions)"
    );
    Ok(())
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
        _kv_get_callback: *const c_void,
        _kv_get_user_arg: *mut c_void,
        _kv_put_callback: *const c_void,
        _kv_put_user_arg: *mut c_void,
        client: *mut Client,
        _kv_try_get_callback: *const c_void,
        _kv_try_get_user_arg: *mut c_void,
    ) {
        let mut settings = Settings::from_environment()?;
        for option in create_options.get("create_options")? {
            // SAFETY: it is an argument of this call.
            let (name, value) = unsafe { option.to_setting() }?;
            match name.as_str() {
                // JAX adds these three after `jax.distributed.initialize`.
                "num_nodes" => {
                    ensure!(value == "1", Unimplemented, "a client over {value} processes is not supported")
                }
                "node_id" | "partition_index" => {}
                "vulkan" => {
                    let address = value.parse::<i64>().ok().filter(|&address| address != 0);
                    let address = address.ok_or_else(|| {
                        error!(
                            InvalidArgument,
                            "the option `vulkan` takes the address of a vkpjrt_vulkan_device"
                        )
                    })?;
                    // SAFETY: the host passed that address.
                    settings.vulkan =
                        unsafe { VulkanDevice::read(std::ptr::with_exposed_provenance(address as usize)) }?;
                }
                _ => settings.set(&name, &value)?,
            }
        }
        *client = give(Client::new(settings)?);
    }

    fn Client_Destroy(client: Option<Box<Client>>) {
        client.take();
    }

    fn Client_PlatformName(_client: In<Client>, platform_name: OutSlice<u8>) {
        platform_name.show("vulkan");
    }

    fn Client_PlatformVersion(client: In<Client>, platform_version: OutSlice<u8>) {
        platform_version.show(&client.get()?.version);
    }

    fn Client_ProcessIndex(_client: In<Client>, process_index: i32) {
        *process_index = 0;
    }

    fn Client_Devices(client: In<Client>, devices: OutSlice<Shown<Device>>) {
        devices.show(&client.get()?.device_handles);
    }

    fn Client_AddressableDevices(client: In<Client>, addressable_devices: OutSlice<Shown<Device>>) {
        addressable_devices.show(&client.get()?.device_handles);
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
        *addressable_device = Arc::as_ptr(client.get()?.device((*local_hardware_id).into())?);
    }

    fn Client_DefaultDeviceAssignment(
        _client: In<Client>,
        num_replicas: i32,
        num_partitions: i32,
        default_assignment_size: usize,
        default_assignment: *mut i32,
    ) {
        ensure_one_device((*num_replicas).into(), (*num_partitions).into())?;
        // SAFETY: the header pairs this pointer with this length.
        let ids = unsafe { array_mut(*default_assignment, *default_assignment_size, "default_assignment") }?;
        *required(ids.first_mut(), "default_assignment")? = 0;
    }
);
