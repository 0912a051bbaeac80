//! A Vulkan loader that passes calls on to the real one, counts them, and fails one on request.
//! Its state belongs to the process, so a test that uses it runs in a child.

#![allow(unsafe_code, reason = "it stands between the library and the loader")]

use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ash::vk;
use parking_lot::Mutex;

pub struct Spy {
    /// The fallible calls so far.
    pub calls: Vec<&'static str>,
    /// Which of them fails, and how, until it has.
    pub fault: Option<(usize, vk::Result)>,
    /// Whether every call after that one fails too.
    pub repeats_fault: bool,
    /// Objects made and not destroyed.
    pub live: isize,
    /// Bytes of saved pipeline cache that a driver was handed.
    pub cache_bytes: usize,
    pub dies_on_cache_bytes: bool,
}

/// The exit status of a process that `dies_on_cache_bytes`.
pub const DIED: i32 = 99;

/// Ends the process as a crash in the driver would, with no destructor or handler run.
fn die() -> ! {
    unsafe extern "C" {
        safe fn _exit(status: i32) -> !;
    }
    _exit(DIED)
}

pub static SPY: Mutex<Spy> = Mutex::new(Spy {
    calls: Vec::new(),
    fault: None,
    repeats_fault: false,
    live: 0,
    cache_bytes: 0,
    dies_on_cache_bytes: false,
});

/// Every function here takes at most eight arguments, each of which travels as one integer.
type Function =
    unsafe extern "system" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> vk::Result;

macro_rules! hooks {
    ($($name:ident)+) => {
        #[allow(non_camel_case_types, reason = "Vulkan's names")]
        enum Index { $($name),+ }
        const HOOKS: &[(&str, Function)] = &[$((stringify!($name), hook::<{ Index::$name as usize }>)),+];
    };
}

hooks! {
    vkEnumerateInstanceExtensionProperties vkCreateInstance vkDestroyInstance vkEnumeratePhysicalDevices
    vkEnumerateDeviceExtensionProperties vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR vkCreateDevice
    vkDestroyDevice vkCreateSemaphore vkDestroySemaphore vkCreateBuffer vkDestroyBuffer vkAllocateMemory vkFreeMemory
    vkMapMemory vkBindBufferMemory vkGetMemoryHostPointerPropertiesEXT vkCreateBufferView vkDestroyBufferView
    vkCreateShaderModule vkDestroyShaderModule vkCreatePipelineCache vkDestroyPipelineCache vkGetPipelineCacheData
    vkCreateDescriptorSetLayout vkDestroyDescriptorSetLayout vkCreatePipelineLayout vkDestroyPipelineLayout
    vkCreateComputePipelines vkDestroyPipeline vkCreateCommandPool vkDestroyCommandPool vkAllocateCommandBuffers
    vkResetCommandPool vkBeginCommandBuffer vkEndCommandBuffer vkQueueSubmit vkWaitSemaphores vkCmdDispatch
    vkCreateQueryPool vkDestroyQueryPool vkGetQueryPoolResults vkFlushMappedMemoryRanges vkInvalidateMappedMemoryRanges
}

static REAL: [AtomicUsize; HOOKS.len()] = [const { AtomicUsize::new(0) }; HOOKS.len()];
static REAL_DEVICE_LOOKUP: AtomicUsize = AtomicUsize::new(0);
static WATCHED: Mutex<&str> = Mutex::new("");
// SAFETY: the loader stays open for the rest of the process.
static SYSTEM: LazyLock<ash::Entry> = LazyLock::new(|| unsafe { ash::Entry::load() }.unwrap());

/// Watches the functions whose names start with the prefix. It serves one device at a time.
pub fn loader(prefix: &'static str) -> Option<ash::Entry> {
    *WATCHED.lock() = prefix;
    // SAFETY: the function behaves as `vkGetInstanceProcAddr` does.
    Some(unsafe { ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr: instance_lookup }) })
}

pub unsafe extern "system" fn instance_lookup(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are the caller's, and each function keeps its own signature.
    unsafe {
        let (real, name) = (SYSTEM.get_instance_proc_addr(instance, name)?, CStr::from_ptr(name));
        if name != c"vkGetDeviceProcAddr" {
            return Some(intercept(name, real));
        }
        REAL_DEVICE_LOOKUP.store(real as usize, SeqCst);
        transmute::<vk::PFN_vkGetDeviceProcAddr, vk::PFN_vkVoidFunction>(device_lookup)
    }
}

unsafe extern "system" fn device_lookup(device: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: as above; the real function was stored before this one was handed out.
    unsafe {
        let lookup = transmute::<usize, vk::PFN_vkGetDeviceProcAddr>(REAL_DEVICE_LOOKUP.load(SeqCst));
        Some(intercept(CStr::from_ptr(name), lookup(device, name)?))
    }
}

fn intercept(name: &CStr, real: unsafe extern "system" fn()) -> unsafe extern "system" fn() {
    let name = name.to_str().unwrap();
    let prefix = *WATCHED.lock();
    // Recording cannot fail, so it is counted only when it is asked for by name.
    let is_watched = name.starts_with(prefix) && name.starts_with("vkCmd") == prefix.starts_with("vkCmd");
    match HOOKS.iter().position(|hook| hook.0 == name && is_watched) {
        None => real,
        Some(index) => {
            REAL[index].store(real as usize, SeqCst);
            // SAFETY: it is called with the real function's arguments, and passes them on.
            unsafe { transmute::<Function, unsafe extern "system" fn()>(HOOKS[index].1) }
        }
    }
}

unsafe extern "system" fn hook<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
    h: usize,
) -> vk::Result {
    let name = HOOKS[INDEX].0;
    let mut spy = SPY.lock();
    if name.starts_with("vkDestroy") || name == "vkFreeMemory" {
        spy.live -= isize::from(b != 0 || matches!(name, "vkDestroyInstance" | "vkDestroyDevice"));
    } else {
        let turn = spy.calls.len();
        spy.calls.push(name);
        if let Some((_, result)) = spy.fault.take_if(|(index, _)| *index == turn) {
            spy.fault = Some((turn + 1, result)).filter(|_| spy.repeats_fault);
            return result;
        }
    }
    if name == "vkCreatePipelineCache" {
        // SAFETY: that is its second argument.
        spy.cache_bytes += unsafe { (*(b as *const vk::PipelineCacheCreateInfo)).initial_data_size };
        if spy.dies_on_cache_bytes && spy.cache_bytes > 0 {
            die();
        }
    }
    drop(spy);
    // SAFETY: the arguments are the caller's.
    let result = unsafe { transmute::<usize, Function>(REAL[INDEX].load(SeqCst))(a, b, c, d, e, f, g, h) };
    if (name.starts_with("vkCreate") || name == "vkAllocateMemory") && result == vk::Result::SUCCESS {
        SPY.lock().live += 1;
    }
    result
}
