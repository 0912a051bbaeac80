//! `PJRT_DeviceDescription`: what is known of a device that may be in another process, or nowhere.

use serde::{Deserialize, Serialize};

use super::abi::{In, OutSlice, calls};
use super::named_value::NamedValue;
use crate::runtime;

/// What processes tell each other of a device. As JSON, it is also part of a serialized topology.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub process: usize,
    pub name: String,
    pub device_type: String,
    pub driver: String,
    pub uuid: String,
}

pub struct Description {
    /// Among the devices of all processes.
    pub id: usize,
    pub info: DeviceInfo,
    /// They point into `info`.
    pub attributes: [NamedValue; 3],
    representation: String,
    label: String,
}

impl DeviceInfo {
    pub fn of(device: &runtime::Device, process: usize) -> Self {
        Self {
            process,
            name: device.name().into(),
            device_type: device.kind().name().into(),
            driver: device.driver().into(),
            uuid: device.uuid_hex(),
        }
    }
}

impl Description {
    pub fn new(id: usize, info: DeviceInfo) -> Self {
        let attributes = [
            NamedValue::string("device_type", &info.device_type),
            NamedValue::string("driver", &info.driver),
            NamedValue::string("uuid", &info.uuid),
        ];
        Self {
            id,
            info,
            attributes,
            representation: format!("VulkanDevice(id={id})"),
            label: format!("vulkan:{id}"),
        }
    }
}

calls!(
    fn DeviceDescription_Id(device_description: In<Description>, id: i32) {
        *id = device_description.get()?.id as i32;
    }

    fn DeviceDescription_ProcessIndex(device_description: In<Description>, process_index: i32) {
        *process_index = device_description.get()?.info.process as i32;
    }

    fn DeviceDescription_Attributes(
        device_description: In<Description>,
        num_attributes: usize,
        attributes: *const NamedValue,
    ) {
        let all = &device_description.get()?.attributes;
        (*attributes, *num_attributes) = (all.as_ptr(), all.len());
    }

    fn DeviceDescription_Kind(device_description: In<Description>, device_kind: OutSlice<u8>) {
        device_kind.show(&device_description.get()?.info.name);
    }

    fn DeviceDescription_DebugString(device_description: In<Description>, debug_string: OutSlice<u8>) {
        debug_string.show(&device_description.get()?.label);
    }

    fn DeviceDescription_ToString(device_description: In<Description>, to_string: OutSlice<u8>) {
        to_string.show(&device_description.get()?.representation);
    }
);
