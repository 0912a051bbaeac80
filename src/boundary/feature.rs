//! What a device can do, as bits for the C API and as names for the command.

use crate::ir::Element;
use crate::runtime::Device;

/// Bits of a mask. Every element type but F64 and C128 works on every device.
#[repr(u32)]
pub enum Feature {
    /// The host can map the device's memory.
    UnifiedMemory = 1,
    /// Programs may compute in F64 and C128.
    Float64 = 2,
    /// There is hardware for products of F16 matrices.
    MatrixF16 = 4,
    /// There is hardware for products of I8 matrices.
    MatrixI8 = 8,
}

pub fn of(device: &Device) -> impl Iterator<Item = (Feature, &'static str)> {
    let target = device.target();
    let features = [
        (Feature::UnifiedMemory, "unified_memory", device.is_unified()),
        (Feature::Float64, "float64", target.capabilities.float64),
        (Feature::MatrixF16, "matrix_f16", target.capabilities.matrix_unit(Element::F16).is_some()),
        (Feature::MatrixI8, "matrix_i8", target.capabilities.matrix_unit(Element::Signed(8)).is_some()),
    ];
    features.into_iter().filter_map(|(feature, name, is_present)| is_present.then_some((feature, name)))
}
