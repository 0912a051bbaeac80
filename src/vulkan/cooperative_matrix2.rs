//! `VK_NV_cooperative_matrix2`, which is newer than ash's bindings.

use std::ffi::{CStr, c_void};

use ash::vk;

pub const NAME: &CStr = c"VK_NV_cooperative_matrix2";
pub const STRUCTURE_TYPE: vk::StructureType = vk::StructureType::from_raw(1_000_593_000);

/// `VkPhysicalDeviceCooperativeMatrix2FeaturesNV`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Features {
    structure_type: vk::StructureType,
    next: *mut c_void,
    workgroup_scope: vk::Bool32,
    flexible_dimensions: vk::Bool32,
    reductions: vk::Bool32,
    conversions: vk::Bool32,
    per_element_operations: vk::Bool32,
    tensor_addressing: vk::Bool32,
    block_loads: vk::Bool32,
}

impl Features {
    /// A structure that is chained to no other, with the three features that we use or with none.
    pub fn new(has_operations: bool) -> Self {
        Self {
            structure_type: STRUCTURE_TYPE,
            next: std::ptr::null_mut(),
            workgroup_scope: vk::FALSE,
            flexible_dimensions: vk::FALSE,
            reductions: has_operations.into(),
            conversions: has_operations.into(),
            per_element_operations: has_operations.into(),
            tensor_addressing: vk::FALSE,
            block_loads: vk::FALSE,
        }
    }

    pub fn has_operations(&self) -> bool {
        [self.reductions, self.conversions, self.per_element_operations] == [vk::TRUE; 3]
    }
}

impl Default for Features {
    fn default() -> Self {
        Self::new(false)
    }
}

// SAFETY: it has the specification's layout and structure type, and extends that structure.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for Features {}
// SAFETY: only the driver follows `next`, during a call that borrows the whole chain.
unsafe impl Send for Features {}
// SAFETY: as above.
unsafe impl Sync for Features {}
