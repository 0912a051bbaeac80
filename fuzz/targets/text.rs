//! Text, through the reader, the printer and lowering.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};

fuzz_target!(|source: &[u8]| vkpjrt_fuzz::check_reading(source));

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    vkpjrt_fuzz::mutate_text(data, size, max_size, seed, 0.2)
});
