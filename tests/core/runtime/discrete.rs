//! The real driver dressed as a discrete GPU, with memory types laid out as NVIDIA's are.

#![allow(unsafe_code, reason = "it stands between the library and the loader")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};

use ash::vk::{self, MemoryPropertyFlags as Flags};
use parking_lot::Mutex;
use vkpjrt::runtime::*;

use super::common::*;
use super::disguise::disguises;
use super::handmade::*;
use super::spy::SPY;

const VIDEO: u32 = 1;
const CACHED: u32 = 3;
/// The part of video memory that the host can map.
const WINDOW: u32 = 4;

static MEMORY_TYPES: Mutex<BTreeMap<vk::DeviceMemory, u32>> = Mutex::new(BTreeMap::new());
/// The size and memory type of each buffer so far.
static BUFFERS: Mutex<Vec<(u64, u32)>> = Mutex::new(Vec::new());

// Lavapipe's one memory type can stand in for all the others.
disguises! {
    c"vkGetDeviceProcAddr" |real, device: vk::Device, name: *const c_char| -> vk::PFN_vkVoidFunction {
        disguise(CStr::from_ptr(name), real(device, name))
    }
    c"vkGetPhysicalDeviceProperties" |real, device: vk::PhysicalDevice, to: *mut vk::PhysicalDeviceProperties| -> () {
        real(device, to);
        (*to).device_type = vk::PhysicalDeviceType::DISCRETE_GPU;
    }
    c"vkGetPhysicalDeviceMemoryProperties"
    |_real, _device: vk::PhysicalDevice, to: *mut vk::PhysicalDeviceMemoryProperties| -> () {
        let (local, visible) = (Flags::DEVICE_LOCAL, Flags::HOST_VISIBLE | Flags::HOST_COHERENT);
        let types = [(Flags::empty(), 1), (local, 0), (visible, 1), (visible | Flags::HOST_CACHED, 1), (local | visible, 2)];
        let heaps = [(8 << 30, 1), (16 << 30, 0), (256 << 20, 1)];
        *to = vk::PhysicalDeviceMemoryProperties::default()
            .memory_types(&types.map(|(property_flags, heap_index)| vk::MemoryType { property_flags, heap_index }))
            .memory_heaps(&heaps.map(|(size, flags)| vk::MemoryHeap { size, flags: vk::MemoryHeapFlags::from_raw(flags) }));
    }
    c"vkGetPhysicalDeviceMemoryProperties2"
    |_real, _device: vk::PhysicalDevice, to: *mut vk::PhysicalDeviceMemoryProperties2| -> () {
        let budget = &mut *(*to).p_next.cast::<vk::PhysicalDeviceMemoryBudgetPropertiesEXT>();
        budget.heap_budget[..3].copy_from_slice(&[7 << 30, 15 << 30, 200 << 20]);
    }
    c"vkGetBufferMemoryRequirements" |real, device: vk::Device, buffer: vk::Buffer, to: *mut vk::MemoryRequirements| -> () {
        real(device, buffer, to);
        (*to).memory_type_bits = 0b11111;
        BUFFERS.lock().push(((*to).size, 0));
    }
    c"vkAllocateMemory"
    |real, device: vk::Device, info: *const vk::MemoryAllocateInfo, none: usize, to: *mut vk::DeviceMemory| -> vk::Result {
        let result = real(device, &vk::MemoryAllocateInfo { memory_type_index: 0, ..*info }, none, to);
        MEMORY_TYPES.lock().insert(*to, (*info).memory_type_index);
        result
    }
    c"vkBindBufferMemory"
    |real, device: vk::Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64| -> vk::Result {
        BUFFERS.lock().last_mut().unwrap().1 = MEMORY_TYPES.lock()[&memory];
        real(device, buffer, memory, offset)
    }
    c"vkMapMemory"
    |real, device: vk::Device, memory: vk::DeviceMemory, offset: u64, size: u64, flags: u32, to: *mut *mut c_void| -> vk::Result {
        assert!(MEMORY_TYPES.lock()[&memory] > VIDEO);
        real(device, memory, offset, size, flags, to)
    }
}

/// Runs the test alone, on lavapipe.
fn on_a_discrete_gpu(test: impl FnOnce(&Client, &Device)) {
    alone_on_lavapipe(|| {
        let (client, device) = open_with(Settings { loader: loader(), ..settings(&[]) });
        assert!(device.kind() == DeviceKind::DiscreteGpu && !device.is_unified());
        test(&client, &device);
    });
}

fn submissions() -> usize {
    std::mem::take(&mut SPY.lock().calls).iter().filter(|&&call| call == "vkQueueSubmit").count()
}

#[test]
fn small_values_need_no_staging_and_large_ones_stay_out_of_the_window() {
    on_a_discrete_gpu(|client, device| {
        assert_eq!(device.memory_statistics().bytes_limit, 7 << 30);
        check_adder(&compile(client, &adder(1)), 1);
        assert_eq!(submissions(), 1);
        assert!(BUFFERS.lock().drain(..).all(|(_, kind)| kind == WINDOW));

        for (count, expected, kinds) in [(1000, 1, [WINDOW, CACHED]), (2000, 2, [VIDEO, CACHED])] {
            let values: Vec<u32> = (0..count).collect();
            let buffer = upload(device, &values);
            buffer.ready().wait().unwrap();
            assert!(download(&buffer) == values);
            assert_eq!(submissions(), expected);
            assert_eq!(BUFFERS.lock().drain(..).map(|(_, kind)| kind).collect::<Vec<_>>(), kinds);
        }
        assert_eq!(download(&call(&load(client, 1, countdown()), &[&upload(device, &[9; 4])])), [27; 4]);
        let model = Model::new();
        model.check(&model.compile(client));
    });
}

#[test]
fn large_transfers_go_in_pieces_and_a_large_step_allocates_once() {
    on_a_discrete_gpu(|client, device| {
        let values: Vec<u32> = (0..(5 << 20) + 3).collect();
        let buffer = upload(device, &values);
        assert!(download(&buffer) == values);
        assert!(BUFFERS.lock().iter().all(|&(size, kind)| kind == VIDEO || size <= 8 << 20));

        // Three of these are over a quarter of the memory. Nothing touches them.
        let mut hungry = plan(device, 1, vec![add(X, X, OUT)]);
        hungry.arenas = vec![900 << 20; 3];
        let (hungry, x) = (client.load_plan(device, hungry).unwrap(), upload(device, &[1; 4]));
        let allocations = [(); 2].map(|()| {
            call(&hungry, &[&x]).ready().wait().unwrap();
            device.memory_statistics().vulkan_allocations
        });
        assert_eq!(allocations[0], allocations[1]);
    });
}
