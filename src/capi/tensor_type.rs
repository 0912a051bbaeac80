//! `vkpjrt_type`, as a caller passes it and as a handle lends it out.

use crate::boundary::{array, element, required, signed_dims, tensor_type};
use crate::error::Result;
use crate::ir::{TensorType, UNKNOWN_SIZE};

/// In an executable's types, a size that is known only at run time.
pub const VKPJRT_UNKNOWN_SIZE: i64 = -1;

const _: () = assert!(UNKNOWN_SIZE as i64 == VKPJRT_UNKNOWN_SIZE);

/// A tensor's type. Its elements are dense, row-major and little-endian.
#[repr(C)]
pub struct Type {
    element: RawElement,
    rank: usize,
    dims: *const i64,
}

/// An element code from C, which may hold any number.
type RawElement = u32;

/// # Safety
/// `dims` has `rank` entries.
pub unsafe fn read_type(ty: Option<&Type>) -> Result<TensorType> {
    let ty = required(ty, "type")?;
    // SAFETY: the caller's promise.
    tensor_type(element::from_code(ty.element)?, unsafe { array(ty.dims, ty.rank, "dims") }?)
}

/// A [`Type`] with the array that it points to, for a handle to lend out.
pub struct OwnedType {
    pub view: Type,
    _dims: Vec<i64>,
}

impl OwnedType {
    pub fn new(ty: &TensorType) -> Result<Self> {
        let dims = signed_dims(ty);
        Ok(Self {
            view: Type { element: element::code(ty.element)?, rank: dims.len(), dims: dims.as_ptr() },
            _dims: dims,
        })
    }
}
