//! Drivers' faults that the compiler works around.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// Mesa 22's lavapipe silently ends an invocation's loops after this many trips in all. See
    /// `LP_MAX_TGSI_LOOP_ITERATIONS` in Mesa's gallivm.
    pub iteration_limit: Option<u32>,
    /// Mesa 22's lavapipe gets `select(c, y, x & m | y & !m)` wrong when it can see that `m` is a constant.
    /// See `test_a_selection_of_masked_bits` in tests/test_device_limits.py.
    pub miscompiles_masks: bool,
    /// Arc A, and AMD's own drivers before RDNA3, offer cooperative matrices that are slower than FMAs.
    /// See `ggml_vk_khr_cooperative_matrix_support` in ggml.
    pub slow_matrix_units: bool,
    /// MoltenVK turns each `NoContraction` sum or product into a call that is never optimised, and the
    /// product into `fma(a, b, 0)`, which loses -0. See `spvFMul` in SPIRV-Cross's `spirv_msl.cpp`.
    pub mistranslates_no_contraction: bool,
    /// PanVK turns each shuffle into a loop over the lanes, whose result holds a register through all the loops
    /// around it. See `lower_shuffle` in Mesa's `nir_lower_subgroups.c`, and the NIR in a dump.
    pub slow_shuffles: bool,
    /// SwiftShader was seen to take minutes to compile a persistent kernel with hundreds of barriers.
    pub slow_to_compile_barriers: bool,
}
