//! Vulkan's two-call idiom, the count and then the items, with a bound on its retries.
//!
//! `ash` asks again for as long as a driver answers `VK_INCOMPLETE`, which may be for ever.
//! tests/core/runtime/incomplete.rs makes a driver do that.

use std::ptr;

use ash::prelude::VkResult;
use ash::vk;

const ATTEMPTS: usize = 4;

/// `call` gets the count and the items' address, which is null when only the count is wanted.
pub fn enumerate<Count, T>(mut call: impl FnMut(&mut Count, *mut T) -> vk::Result) -> VkResult<Vec<T>>
where
    Count: Copy + Default + TryFrom<usize> + TryInto<usize>,
    T: Clone + Default,
{
    let length = |count: Count| count.try_into().map_err(|_| vk::Result::ERROR_OUT_OF_HOST_MEMORY);
    for attempt in 1..=ATTEMPTS {
        let mut count = Count::default();
        call(&mut count, ptr::null_mut()).result()?;
        // A driver that counted too few gets more room each time.
        let mut items = vec![T::default(); length(count)?.saturating_mul(attempt)];
        if items.is_empty() {
            return Ok(items);
        }
        count = items.len().try_into().map_err(|_| vk::Result::ERROR_OUT_OF_HOST_MEMORY)?;
        match call(&mut count, items.as_mut_ptr()).result() {
            Err(vk::Result::INCOMPLETE) => {}
            outcome => {
                items.truncate(length(count)?);
                return outcome.map(|()| items);
            }
        }
    }
    Err(vk::Result::INCOMPLETE)
}
