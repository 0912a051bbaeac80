//! `PJRT_Memory`: one memory kind of one device. The host may hang its own data on it.

use std::ffi::c_void;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::abi::{Declared, In, OutSlice, Shown, calls, structs};
use super::device::{Device, DeviceLink};
use crate::boundary::UserData;
use crate::ir::MemoryKind;

#[repr(C)]
pub struct Memory {
    /// Hosts read this word.
    table: &'static Memory_FunctionTable,
    pub(super) link: DeviceLink,
    pub(super) kind: MemoryKind,
    id: usize,
    text: String,
    attachments: Mutex<FxHashMap<usize, Attachment>>,
}

impl Memory {
    pub(super) fn new(link: DeviceLink, device_id: usize, kind: MemoryKind) -> Self {
        let id = device_id * MemoryKind::ALL.len() + kind as usize;
        let text = format!("VulkanMemory(device={device_id}, kind={})", kind.name());
        Self { table: &TABLE, link, kind, id, text, attachments: Mutex::default() }
    }
}

calls!(
    fn Memory_Id(memory: In<Memory>, id: i32) {
        *id = memory.get()?.id as i32;
    }

    fn Memory_Kind(memory: In<Memory>, kind: OutSlice<u8>) {
        kind.show(memory.get()?.kind.name());
    }

    fn Memory_Kind_Id(memory: In<Memory>, kind_id: i32) {
        *kind_id = memory.get()?.kind as i32;
    }

    fn Memory_DebugString(memory: In<Memory>, debug_string: OutSlice<u8>) {
        debug_string.show(&memory.get()?.text);
    }

    fn Memory_ToString(memory: In<Memory>, to_string: OutSlice<u8>) {
        to_string.show(&memory.get()?.text);
    }

    fn Memory_AddressableByDevices(memory: In<Memory>, devices: OutSlice<Shown<Device>>) {
        devices.show(&memory.get()?.link.handles);
    }
);

type Destructor = Option<extern "C" fn(UserData)>;

struct Attachment(UserData, Destructor);

impl Drop for Attachment {
    fn drop(&mut self) {
        if let Some(destructor) = self.1 {
            destructor(self.0);
        }
    }
}

structs!(
    struct Memory_FunctionTable {
        struct_size: usize,
        extension_start: Shown<()>,
        instance_struct_size: usize,
        get_user_data: extern "C" fn(&Memory, *const c_void) -> *mut c_void,
        set_user_data: extern "C" fn(&Memory, *const c_void, UserData, Destructor),
    }
);

static TABLE: Memory_FunctionTable = {
    extern "C" fn get_user_data(memory: &Memory, key: *const c_void) -> *mut c_void {
        memory.attachments.lock().get(&key.addr()).map_or(std::ptr::null_mut(), |attachment| attachment.0.0)
    }
    extern "C" fn set_user_data(memory: &Memory, key: *const c_void, data: UserData, destructor: Destructor) {
        // Its destructor is the host's code, so it runs after the lock is released.
        let _replaced = memory.attachments.lock().insert(key.addr(), Attachment(data, destructor));
    }

    Memory_FunctionTable {
        struct_size: Memory_FunctionTable::SIZE,
        extension_start: Shown(std::ptr::null()),
        instance_struct_size: size_of::<usize>(),
        get_user_data,
        set_user_data,
    }
};
