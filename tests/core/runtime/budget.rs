//! The real driver dressed as a GPU that shares its memory with a desktop, and never refuses any.

#![allow(unsafe_code, reason = "it stands between the library and the loader")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::time::Duration;

use ash::vk;
use parking_lot::Mutex;
use vkpjrt::error::{Code, Result};
use vkpjrt::ir::MemoryKind;
use vkpjrt::runtime::*;

use super::common::*;
use super::disguise::disguises;

const MIB: u64 = 1 << 20;

static BUDGET: Mutex<u64> = Mutex::new(100 * MIB);
/// What the process has allocated. The null handle stands for the driver's own objects.
static ALLOCATED: Mutex<BTreeMap<vk::DeviceMemory, u64>> = Mutex::new(BTreeMap::new());
static PEAK: Mutex<u64> = Mutex::new(0);

fn allocated() -> u64 {
    ALLOCATED.lock().values().sum()
}

disguises! {
    c"vkGetDeviceProcAddr" |real, device: vk::Device, name: *const c_char| -> vk::PFN_vkVoidFunction {
        disguise(CStr::from_ptr(name), real(device, name))
    }
    c"vkGetPhysicalDeviceProperties" |real, device: vk::PhysicalDevice, to: *mut vk::PhysicalDeviceProperties| -> () {
        real(device, to);
        (*to).device_type = vk::PhysicalDeviceType::INTEGRATED_GPU;
    }
    c"vkGetPhysicalDeviceMemoryProperties2"
    |real, device: vk::PhysicalDevice, to: *mut vk::PhysicalDeviceMemoryProperties2| -> () {
        real(device, to);
        let budget = &mut *(*to).p_next.cast::<vk::PhysicalDeviceMemoryBudgetPropertiesEXT>();
        (budget.heap_budget[0], budget.heap_usage[0]) = (*BUDGET.lock(), allocated());
    }
    c"vkAllocateMemory"
    |real, device: vk::Device, info: *const vk::MemoryAllocateInfo, none: usize, to: *mut vk::DeviceMemory| -> vk::Result {
        let result = real(device, info, none, to);
        ALLOCATED.lock().insert(*to, (*info).allocation_size);
        let mut peak = PEAK.lock();
        *peak = allocated().max(*peak);
        result
    }
    c"vkFreeMemory" |real, device: vk::Device, memory: vk::DeviceMemory, none: usize| -> () {
        ALLOCATED.lock().remove(&memory);
        real(device, memory, none)
    }
}

fn beside_a_desktop(changes: &[(&str, &str)], test: impl FnOnce(&Device)) {
    alone_on_lavapipe(|| test(&open_with(Settings { loader: loader(), ..settings(changes) }).1));
}

/// Above 8 MiB, each has a Vulkan allocation to itself.
fn array(device: &Device, mebibytes: u64) -> Result<Buffer> {
    let buffer = Buffer::zeroed(device, MemoryKind::Device, words((mebibytes * MIB / 4) as usize))?;
    buffer.ready().wait().map(|()| buffer)
}

#[test]
fn the_limit_is_the_budget_of_the_moment() {
    beside_a_desktop(&[], |device| {
        assert_eq!(device.memory_statistics().bytes_limit, 100 * MIB);
        let _held = array(device, 60).unwrap();
        expect_error(array(device, 60), Code::ResourceExhausted, "62914560 of 104857600 in use");
        *BUDGET.lock() = 130 * MIB;
        let _more = array(device, 60).unwrap();
        *BUDGET.lock() = 50 * MIB;
        expect_error(array(device, 10), Code::ResourceExhausted, "125829120 of 52428800 in use");
    });
}

#[test]
fn the_pool_is_given_back_before_the_budget_is_passed() {
    beside_a_desktop(&[], |device| {
        ALLOCATED.lock().insert(vk::DeviceMemory::null(), 20 * MIB);
        let _held = array(device, 20).unwrap();
        for mebibytes in [10, 12, 16, 20, 24, 28, 32] {
            array(device, mebibytes).unwrap();
        }
        assert!(*PEAK.lock() <= 100 * MIB);
        assert_eq!(device.memory_statistics().bytes_pooled, 60 * MIB);

        // Another program takes memory while the pool serves every request.
        *BUDGET.lock() = 80 * MIB;
        std::thread::sleep(Duration::from_millis(150));
        array(device, 32).unwrap();
        assert_eq!(allocated(), 72 * MIB);
    });
}

#[test]
fn a_limit_that_is_set_may_pass_the_budget_but_the_pool_may_not() {
    beside_a_desktop(&[("memory_limit", "200M")], |device| {
        drop([array(device, 60).unwrap(), array(device, 60).unwrap()]);
        let statistics = device.memory_statistics();
        assert_eq!((statistics.bytes_limit, statistics.bytes_pooled), (200 * MIB, 60 * MIB));
    });
}
