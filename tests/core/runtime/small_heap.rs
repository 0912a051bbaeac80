//! The real driver with a heap that is smaller than the largest allocation that it allows.

#![allow(unsafe_code, reason = "it stands between the library and the loader")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};

use ash::vk;
use parking_lot::Mutex;
use vkpjrt::error::Code;
use vkpjrt::runtime::*;

use super::common::*;
use super::disguise::disguises;

const HEAP_BYTES: usize = 128 << 20;

disguises! {
    c"vkGetPhysicalDeviceMemoryProperties"
    |real, device: vk::PhysicalDevice, to: *mut vk::PhysicalDeviceMemoryProperties| -> () {
        real(device, to);
        (*to).memory_heaps[0].size = HEAP_BYTES as u64;
    }
}

#[test]
fn no_import_or_copy_is_larger_than_its_heap() {
    alone_on_lavapipe(|| {
        let (_client, device) = open_with(Settings { loader: loader(), ..settings(&[]) });
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(2 * HEAP_BYTES as u64).unwrap();
        let map = |count| Buffer::from_file(&device, words(count), file.path(), 0);
        assert_eq!(map(HEAP_BYTES / 4).unwrap().backing() == Backing::Imported, always_imports(&device));
        expect_error(map(HEAP_BYTES / 4 + 1), Code::ResourceExhausted, "134217732 bytes");
    });
}
