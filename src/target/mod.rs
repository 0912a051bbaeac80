//! What a device can do, as plain data. The compiler knows nothing else about it.

use serde::{Deserialize, Serialize};

use crate::ir::MatmulShape;

/// Which kernel shapes to generate. Each is right on every device and fast on one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Family {
    /// Shared-memory tiles, cooperative matrices and wide workgroups.
    Gpu,
    /// For drivers that run on the CPU: no barriers, subgroup shuffles and texel-buffer loads.
    Cpu,
}

/// The shape of a subgroup-wide `[rows, depth] x [depth, columns]` multiply-accumulate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MatrixShape {
    pub rows: u32,
    pub columns: u32,
    pub depth: u32,
}

/// Every feature named here is enabled on the device.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub family: Family,
    /// The subgroup size, when every pipeline is certain to run with it and shuffles work.
    pub subgroup_size: Option<u32>,
    /// The limit on a one-dimensional workgroup.
    pub max_workgroup_size: u32,
    /// The smallest of the three limits on a dispatch's dimensions.
    pub max_workgroup_count: u32,
    pub shared_memory_bytes: u32,
    pub max_allocation_bytes: u64,
    /// Loop iterations that one invocation may make in all, on a driver that silently stops there.
    pub iteration_limit: Option<u32>,
    /// The driver gets `select(c, y, x & m | y & !m)` wrong when it can see that `m` is a constant.
    pub miscompiles_masks: bool,
    /// The most 16-byte texels in a texel buffer; zero when they cannot be bound at every 16-byte offset.
    pub max_texels: u32,
    /// Multiprocessors on a GPU and cores on a CPU, or a guess.
    pub compute_units: u32,
    pub int64: bool,
    pub float64: bool,
    pub storage8: bool,
    pub storage16: bool,
    pub float32_atomic_add: bool,
    /// `SignedZeroInfNanPreserve` may be declared, for f32 and for f64.
    pub preserves_specials32: bool,
    pub preserves_specials64: bool,
    /// Cooperative matrices of f16 into f32. They come with `Float16` and the Vulkan memory model.
    pub matrix_f16: Option<MatrixShape>,
    /// Cooperative matrices of i8 into i32. They come with `Int8` and the Vulkan memory model.
    pub matrix_i8: Option<MatrixShape>,
    /// For each matrix product that was timed on the device, the variant of its kernel that was fastest.
    pub tuned: Vec<(MatmulShape, usize)>,
}

impl Target {
    /// The least that a supported device offers.
    pub fn baseline(family: Family) -> Self {
        Self {
            family,
            subgroup_size: None,
            max_workgroup_size: 128,
            max_workgroup_count: 65_535,
            shared_memory_bytes: 16_384,
            max_allocation_bytes: 1 << 30,
            iteration_limit: None,
            miscompiles_masks: false,
            max_texels: 0,
            compute_units: 8,
            int64: false,
            float64: false,
            storage8: false,
            storage16: false,
            float32_atomic_add: false,
            preserves_specials32: false,
            preserves_specials64: false,
            matrix_f16: None,
            matrix_i8: None,
            tuned: Vec::new(),
        }
    }

    pub fn tuned_variant(&self, shape: MatmulShape) -> Option<usize> {
        self.tuned.iter().find(|(tuned, _)| *tuned == shape).map(|&(_, variant)| variant)
    }
}
