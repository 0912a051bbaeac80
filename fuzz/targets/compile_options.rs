//! The options that a host hands over: XLA's compile options, and a setting as `name=value`.

#![no_main]

use vkpjrt::pjrt::compile_options::Assignment;
use vkpjrt::runtime::Settings;
use vkpjrt_fuzz::accepted;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    accepted(Assignment::of(bytes));
    if let Some((name, value)) = str::from_utf8(bytes).ok().and_then(|text| text.split_once('=')) {
        accepted(Settings::default().set(name, value));
    }
});
