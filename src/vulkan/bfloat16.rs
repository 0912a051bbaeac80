//! `VK_KHR_shader_bfloat16`, which is newer than ash's bindings.

use std::ffi::{CStr, c_void};

use ash::vk;

pub const NAME: &CStr = c"VK_KHR_shader_bfloat16";
pub const STRUCTURE_TYPE: vk::StructureType = vk::StructureType::from_raw(1_000_141_000);
pub const COMPONENT_TYPE: vk::ComponentTypeKHR = vk::ComponentTypeKHR::from_raw(1_000_141_000);

/// `VkPhysicalDeviceShaderBfloat16FeaturesKHR`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Features {
    structure_type: vk::StructureType,
    next: *mut c_void,
    pub shader_type: vk::Bool32,
    dot_product: vk::Bool32,
    pub cooperative_matrix: vk::Bool32,
}

impl Features {
    /// A structure that is chained to no other.
    pub fn new(shader_type: vk::Bool32, cooperative_matrix: vk::Bool32) -> Self {
        let (structure_type, next) = (STRUCTURE_TYPE, std::ptr::null_mut());
        Self { structure_type, next, shader_type, dot_product: vk::FALSE, cooperative_matrix }
    }
}

impl Default for Features {
    fn default() -> Self {
        Self::new(vk::FALSE, vk::FALSE)
    }
}

// SAFETY: it has the specification's layout and structure type, and extends that structure.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for Features {}
// SAFETY: only the driver follows `next`, during a call that borrows the whole chain.
unsafe impl Send for Features {}
// SAFETY: as above.
unsafe impl Sync for Features {}
