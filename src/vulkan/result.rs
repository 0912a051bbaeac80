//! Translates Vulkan's results into our errors. Out of memory and a lost device stay distinct.

use ash::prelude::VkResult;
use ash::vk;
use gpu_allocator::AllocationError;

use crate::error::{Code, Error, Result, error};

pub trait Translate<T> {
    /// Names the Vulkan function that gave this result.
    fn of(self, function: &str) -> Result<T>;
}

impl<T> Translate<T> for VkResult<T> {
    fn of(self, function: &str) -> Result<T> {
        self.map_err(|result| {
            let (code, meaning) = match result {
                vk::Result::ERROR_OUT_OF_HOST_MEMORY => (Code::ResourceExhausted, "out of host memory"),
                vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => (Code::ResourceExhausted, "out of device memory"),
                vk::Result::ERROR_MEMORY_MAP_FAILED => (Code::ResourceExhausted, "out of address space"),
                vk::Result::ERROR_TOO_MANY_OBJECTS => (Code::ResourceExhausted, "too many objects"),
                vk::Result::ERROR_DEVICE_LOST => {
                    (Code::Unavailable, "the device is lost; create a new client")
                }
                vk::Result::ERROR_INCOMPATIBLE_DRIVER | vk::Result::ERROR_INITIALIZATION_FAILED => {
                    (Code::Unavailable, "no driver could start")
                }
                _ => (Code::Internal, "the Vulkan driver failed"),
            };
            Error::new(code, format!("{meaning} ({function} gave VK_{result:?})"))
        })
    }
}

impl<T> Translate<T> for Result<T, AllocationError> {
    fn of(self, function: &str) -> Result<T> {
        // The allocator keeps only the text of most results, and all that it can meet are shortages.
        self.map_err(|cause| error!(ResourceExhausted, "{function} failed: {cause}"))
    }
}
