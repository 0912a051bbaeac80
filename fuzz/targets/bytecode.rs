//! Bytecode, through the reader, the printer and lowering.

#![no_main]

libfuzzer_sys::fuzz_target!(|source: &[u8]| vkpjrt_fuzz::check_reading(source));
