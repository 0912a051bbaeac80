//! `PJRT_NamedValue`, the tagged union in which options come and attributes go.

use super::abi::{Declared, OutSlice, Shown, structs};
use crate::boundary::array;
use crate::error::{Result, bail};

const STRING: u32 = 0;
const INTEGER: u32 = 1;
const INTEGER_LIST: u32 = 2;
const FLOAT: u32 = 3;
const BOOL: u32 = 4;

structs!(
    struct NamedValue {
        struct_size: usize,
        extension_start: Shown<()>,
        name: OutSlice<u8>,
        r#type: u32,
        string_value: Value,
        value_size: usize,
    }
);

#[repr(C)]
pub union Value {
    address: usize,
    integer: i64,
    float: f32,
    flag: u8,
}

impl NamedValue {
    /// `value` must outlive the host's use of the result.
    pub fn string(name: &'static str, value: &str) -> Self {
        Self::new(name, STRING, Value { address: value.as_ptr().expose_provenance() }, value.len())
    }

    pub fn integer_list(name: &'static str, values: &'static [i64]) -> Self {
        Self::new(name, INTEGER_LIST, Value { address: values.as_ptr().expose_provenance() }, values.len())
    }

    pub fn float(name: &'static str, float: f32) -> Self {
        Self::new(name, FLOAT, Value { float }, 1)
    }

    fn new(name: &'static str, r#type: u32, string_value: Value, value_size: usize) -> Self {
        let (extension_start, name) = (Shown(std::ptr::null()), OutSlice::new(name.as_bytes()));
        Self { struct_size: Self::SIZE, extension_start, name, r#type, string_value, value_size }
    }

    /// The name, and the value as text, which is how settings take it.
    ///
    /// # Safety
    /// The host filled this in, and its call has not returned.
    pub unsafe fn to_setting(&self) -> Result<(String, String)> {
        let text = |start, length, what| {
            // SAFETY: the caller's promise.
            unsafe { array(start, length, what) }.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        let (name, value) = (text(self.name.start.0, self.name.length, "name")?, &self.string_value);
        // SAFETY: the tag says which member was written.
        let value = unsafe {
            match self.r#type {
                STRING => {
                    text(std::ptr::with_exposed_provenance(value.address), self.value_size, "string_value")?
                }
                INTEGER => value.integer.to_string(),
                FLOAT => value.float.to_string(),
                BOOL => (value.flag != 0).to_string(),
                _ => bail!(InvalidArgument, "the option `{name}` must be a string, a number or a bool"),
            }
        };
        Ok((name, value))
    }
}
