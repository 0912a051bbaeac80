//! `PJRT_Error`, which hosts read through the function table or through the error's own.

use std::ffi::c_void;

use super::abi::{Declared, In, OutSlice, Shown, calls, structs};
use crate::boundary::give;
use crate::error::{Code, Error, Result};

#[repr(C)]
pub struct Failure {
    table: &'static Error_FunctionTable,
    pub(super) error: Error,
}

/// An outcome as PJRT gives it: null for success.
pub fn report(outcome: Result<()>) -> *mut Failure {
    outcome.err().map_or(std::ptr::null_mut(), |error| give(Failure { table: &TABLE, error }))
}

/// An outcome that the host states as a code and a message.
pub fn outcome_from_host(code: u32, message: &[u8]) -> Result<()> {
    use Code::*;
    const CODES: [Code; 16] = [
        Cancelled,
        Unknown,
        InvalidArgument,
        DeadlineExceeded,
        NotFound,
        AlreadyExists,
        PermissionDenied,
        ResourceExhausted,
        FailedPrecondition,
        Aborted,
        OutOfRange,
        Unimplemented,
        Internal,
        Unavailable,
        DataLoss,
        Unauthenticated,
    ];
    if code == 0 {
        return Ok(());
    }
    let code = CODES.into_iter().find(|&known| known as u32 == code).unwrap_or(Unknown);
    Err(Error::new(code, String::from_utf8_lossy(message)))
}

calls!(
    fn Error_Destroy(error: Option<Box<Failure>>) {
        error.take();
    }

    fn Error_Message(error: In<Failure>, message: OutSlice<u8>) {
        message.show(error.optional().map_or("", |failure| &failure.error.message));
    }

    fn Error_GetCode(error: In<Failure>, code: u32) {
        *code = error.get()?.error.code as u32;
    }

    fn Error_ForEachPayload(_error: In<Failure>, _visitor: *const c_void, _user_arg: *mut c_void) {
        // Our errors carry no payloads.
    }
);

structs!(
    struct Error_FunctionTable {
        struct_size: usize,
        instance_size: usize,
        extension_start: Shown<()>,
        destroy: extern "C" fn(Option<Box<Failure>>),
        message: extern "C" fn(&Failure, &mut *const u8, &mut usize),
        get_code: extern "C" fn(&Failure) -> u32,
        for_each_payload: extern "C" fn(&Failure, *const c_void, *mut c_void),
    }
);

static TABLE: Error_FunctionTable = {
    extern "C" fn destroy(_failure: Option<Box<Failure>>) {}
    extern "C" fn message(failure: &Failure, start: &mut *const u8, length: &mut usize) {
        (*start, *length) = (failure.error.message.as_ptr(), failure.error.message.len());
    }
    extern "C" fn get_code(failure: &Failure) -> u32 {
        failure.error.code as u32
    }
    extern "C" fn for_each_payload(_: &Failure, _visitor: *const c_void, _user_arg: *mut c_void) {}

    Error_FunctionTable {
        struct_size: Error_FunctionTable::SIZE,
        instance_size: size_of::<usize>(),
        extension_start: Shown(std::ptr::null()),
        destroy,
        message,
        get_code,
        for_each_payload,
    }
};
