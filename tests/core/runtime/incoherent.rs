//! The real driver dressed as a Mali without I/O coherency, whose only cached memory is not coherent.
//!
//! The host maps a copy of such memory, which only a flush or an invalidation brings into step.

#![allow(unsafe_code, reason = "it stands between the library and the loader")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::vk::{self, MemoryPropertyFlags as Flags};
use parking_lot::Mutex;
use vkpjrt::runtime::*;

use super::common::*;
use super::disguise::disguises;
use super::faults::fail_each_call;
use super::handmade::*;

const CACHED: u32 = 2;

/// For each cached allocation, the address of the device's bytes, and the host's copy.
static CACHES: Mutex<BTreeMap<vk::DeviceMemory, (usize, Vec<u8>)>> = Mutex::new(BTreeMap::new());
static INVALIDATED_BYTES: AtomicU64 = AtomicU64::new(0);

/// The range's address for the device, and for the host.
fn ends(range: &vk::MappedMemoryRange) -> [*mut u8; 2] {
    let mut caches = CACHES.lock();
    let (device, host) = caches.get_mut(&range.memory).unwrap();
    assert!(range.offset.is_multiple_of(256) && range.size.is_multiple_of(256));
    assert!(range.offset + range.size <= host.len() as u64);
    [*device as *mut u8, host.as_mut_ptr()].map(|start| start.wrapping_add(range.offset as usize))
}

disguises! {
    c"vkGetDeviceProcAddr" |real, device: vk::Device, name: *const c_char| -> vk::PFN_vkVoidFunction {
        disguise(CStr::from_ptr(name), real(device, name))
    }
    c"vkGetPhysicalDeviceMemoryProperties"
    |real, device: vk::PhysicalDevice, to: *mut vk::PhysicalDeviceMemoryProperties| -> () {
        real(device, to);
        let types = [Flags::empty(), Flags::HOST_VISIBLE | Flags::HOST_COHERENT, Flags::HOST_VISIBLE | Flags::HOST_CACHED];
        *to = (*to).memory_types(&types.map(|flags| vk::MemoryType { property_flags: flags | Flags::DEVICE_LOCAL, heap_index: 0 }));
    }
    c"vkGetBufferMemoryRequirements" |real, device: vk::Device, buffer: vk::Buffer, to: *mut vk::MemoryRequirements| -> () {
        real(device, buffer, to);
        (*to).memory_type_bits = 0b111;
    }
    c"vkAllocateMemory"
    |real, device: vk::Device, info: *const vk::MemoryAllocateInfo, none: usize, to: *mut vk::DeviceMemory| -> vk::Result {
        let result = real(device, &vk::MemoryAllocateInfo { memory_type_index: 0, ..*info }, none, to);
        CACHES.lock().remove(&*to);
        if (*info).memory_type_index == CACHED {
            CACHES.lock().insert(*to, (0, vec![0; (*info).allocation_size as usize]));
        }
        result
    }
    c"vkMapMemory"
    |real, device: vk::Device, memory: vk::DeviceMemory, offset: u64, size: u64, flags: u32, to: *mut *mut u8| -> vk::Result {
        let result = real(device, memory, offset, size, flags, to);
        if let Some((device, host)) = CACHES.lock().get_mut(&memory) {
            *device = to.replace(host.as_mut_ptr()) as usize;
        }
        result
    }
    c"vkFlushMappedMemoryRanges" |real, on: vk::Device, count: u32, range: *const vk::MappedMemoryRange| -> vk::Result {
        if let Err(fault) = real(on, count, range).result() {
            return fault;
        }
        let [device, host] = ends(&*range);
        device.copy_from(host, (*range).size as usize);
        vk::Result::SUCCESS
    }
    c"vkInvalidateMappedMemoryRanges" |real, on: vk::Device, count: u32, range: *const vk::MappedMemoryRange| -> vk::Result {
        if let Err(fault) = real(on, count, range).result() {
            return fault;
        }
        let [device, host] = ends(&*range);
        host.copy_from(device, (*range).size as usize);
        INVALIDATED_BYTES.fetch_add((*range).size, Relaxed);
        vk::Result::SUCCESS
    }
}

#[test]
fn results_are_read_through_the_cache_and_are_never_stale() {
    alone_on_lavapipe(|| {
        for staging in ["false", "true"] {
            let (client, device) =
                open_with(Settings { loader: loader(), ..settings(&[("staging", staging)]) });
            let looping = load(&client, 1, countdown());
            for trips in 1..4 {
                assert_eq!(download(&call(&looping, &[&upload(&device, &[trips; 4])])), [3 * trips; 4]);
            }
            let (sender, pending) = promise(&client);
            sender.send(Ok(vec![2; 4])).unwrap();
            assert_eq!(download(&call(&looping, &[&pending])), [6; 4]);

            let values: Vec<u32> = (0..100_001).collect();
            let copy = upload(&device, &values).copy_to(&device, vkpjrt::ir::MemoryKind::Device).unwrap();
            INVALIDATED_BYTES.store(0, Relaxed);
            assert!(download(&copy) == values);
            assert!(INVALIDATED_BYTES.load(Relaxed) >= 400_004);
        }
    });
}

#[test]
fn any_call_may_fail() {
    alone_on_lavapipe(|| {
        let open = || Client::new(Settings { loader: loader(), ..settings(&[]) });
        fail_each_call(open, &["vkFlushMappedMemoryRanges", "vkInvalidateMappedMemoryRanges"]);
    });
}
