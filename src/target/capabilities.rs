//! What a kernel may use on a device: its features and limits.

use serde::{Deserialize, Serialize};

use crate::ir::Element;

/// Every feature named here is enabled on the device.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default = "Capabilities::baseline", deny_unknown_fields)]
pub struct Capabilities {
    /// The sizes that a kernel can count on, with shuffles. The driver's usual one is first.
    pub subgroup_sizes: Vec<u32>,
    /// The most subgroups in a workgroup that asks for one of those sizes.
    pub max_workgroup_subgroups: u32,
    /// The limit on a one-dimensional workgroup.
    pub max_workgroup_size: u32,
    /// The smallest of the three limits on a dispatch's dimensions.
    pub max_workgroup_count: u32,
    pub shared_memory_bytes: u32,
    /// The largest allocation that the driver vouches for. Whatever can be divided stays within it.
    pub max_allocation_bytes: u64,
    /// The largest buffer, and so the largest array. An allocation for it may be over that limit, and may fail.
    pub max_buffer_bytes: u64,
    /// What a kernel may assume of the address of memory that it only reads: 16, or 8 where that lets the
    /// device use an ordinary safetensors file in place. Memory that it writes is aligned to 16 bytes.
    pub read_alignment: u32,
    /// The most 16-byte texels in a texel buffer; zero when they cannot be bound at every 16-byte offset.
    pub max_texels: u32,
    pub int64: bool,
    pub float64: bool,
    pub storage8: bool,
    pub storage16: bool,
    pub float32_atomic_add: bool,
    /// Quotients and square roots round as IEEE 754's do, which Vulkan does not promise.
    pub exact_division: bool,
    /// `SignedZeroInfNanPreserve` may be declared, for f32 and for f64.
    pub preserves_specials32: bool,
    pub preserves_specials64: bool,
    /// `RoundingModeRTE` may be declared, for f32 and for f64.
    pub rounds_to_even32: bool,
    pub rounds_to_even64: bool,
    /// Kernels may convert to f16, and declare `RoundingModeRTE` and `SignedZeroInfNanPreserve` for it.
    pub rounds_to_even16: bool,
    /// One that does must declare `RoundingModeRTE` for the other widths too, and may.
    pub ties_rounding: bool,
    /// `DenormPreserve` may be declared for f16, whatever f32 does.
    pub preserves_subnormals16: bool,
    /// It must then be declared for f64 too, and may be.
    pub ties_subnormals: bool,
    /// `FPFastMathDefault`, of `VK_KHR_shader_float_controls2`, may be declared.
    pub float_controls2: bool,
    /// The dot product of two words of signed bytes is fast. A CPU driver's counts too, for the GPU family's tests.
    pub integer_dot_product: bool,
    /// Cooperative matrices have the reductions, conversions and per-element operations of `VK_NV_cooperative_matrix2`.
    pub matrix_operations: bool,
    /// The best of each type is first. They come with its arithmetic and the Vulkan memory model.
    pub matrix_units: Vec<MatrixUnit>,
}

/// A cooperative-matrix instruction: a subgroup adds `[rows, depth] x [depth, columns]` to its sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MatrixUnit {
    pub input: Element,
    pub sum: Element,
    pub rows: u32,
    pub columns: u32,
    pub depth: u32,
}

impl Capabilities {
    /// The least that a supported device offers.
    pub fn baseline() -> Self {
        Self {
            subgroup_sizes: Vec::new(),
            max_workgroup_subgroups: 0,
            max_workgroup_size: 128,
            max_workgroup_count: 65_535,
            shared_memory_bytes: 16_384,
            max_allocation_bytes: 1 << 30,
            max_buffer_bytes: 1 << 30,
            read_alignment: 16,
            max_texels: 0,
            int64: false,
            float64: false,
            storage8: false,
            storage16: false,
            float32_atomic_add: false,
            exact_division: false,
            preserves_specials32: false,
            preserves_specials64: false,
            rounds_to_even32: false,
            rounds_to_even64: false,
            rounds_to_even16: false,
            ties_rounding: false,
            preserves_subnormals16: false,
            ties_subnormals: false,
            float_controls2: false,
            integer_dot_product: false,
            matrix_operations: false,
            matrix_units: Vec::new(),
        }
    }

    /// The driver's usual subgroup size, if a kernel can count on it.
    pub fn subgroup_size(&self) -> Option<u32> {
        self.subgroup_sizes.first().copied()
    }

    /// The first matrix unit that takes this type.
    pub fn matrix_unit(&self, input: Element) -> Option<MatrixUnit> {
        self.matrix_units.iter().copied().find(|unit| unit.input == input)
    }
}
