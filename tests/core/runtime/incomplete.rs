//! The real driver, made to answer `VK_INCOMPLETE` however much room it is given.

#![allow(unsafe_code, reason = "it stands between the library and the loader")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};

use ash::vk;
use parking_lot::Mutex;
use vkpjrt::error::Code;
use vkpjrt::runtime::*;

use super::common::*;
use super::disguise::disguises;

/// The function that is never complete, and how often it has said so.
static ENDLESS: Mutex<(&str, u32)> = Mutex::new(("", 0));

fn answer(function: &str, items: usize, real: vk::Result) -> vk::Result {
    let mut endless = ENDLESS.lock();
    if endless.0 != function || items == 0 {
        return real;
    }
    endless.1 += 1;
    assert!(endless.1 < 100, "{function} is retried without end");
    vk::Result::INCOMPLETE
}

disguises! {
    c"vkGetDeviceProcAddr" |real, device: vk::Device, name: *const c_char| -> vk::PFN_vkVoidFunction {
        disguise(CStr::from_ptr(name), real(device, name))
    }
    c"vkGetPipelineCacheData" |real, device: vk::Device, cache: vk::PipelineCache, size: usize, to: usize| -> vk::Result {
        answer("cache", to, real(device, cache, size, to))
    }
    c"vkEnumeratePhysicalDevices" |real, instance: vk::Instance, count: usize, to: usize| -> vk::Result {
        answer("devices", to, real(instance, count, to))
    }
}

#[test]
fn a_pipeline_whose_cache_data_is_never_complete_still_runs() {
    alone_on_lavapipe(|| {
        *ENDLESS.lock() = ("cache", 0);
        let (client, _) = open_with(Settings { loader: loader(), ..settings(&[]) });
        check_adder(&compile(&client, &adder(3)), 3);
        assert!(ENDLESS.lock().1 > 1);
    });
}

#[test]
fn a_list_that_is_never_complete_is_an_error() {
    alone_on_lavapipe(|| {
        *ENDLESS.lock() = ("devices", 0);
        let client = Client::new(Settings { loader: loader(), ..settings(&[]) });
        expect_error(client, Code::Internal, "vkEnumeratePhysicalDevices gave VK_INCOMPLETE");
    });
}
