//! The Profiler extension, through which `jax.profiler` gets each dispatch's time on the device.

use std::sync::{Arc, OnceLock};

use super::abi::{In, InSlice, bare_calls};
use super::xspace;
use crate::boundary::give;
use crate::runtime;

#[derive(Default)]
pub struct Profiler {
    core: Arc<runtime::Profiler>,
    collected: OnceLock<Vec<u8>>,
}

bare_calls!(
    fn Profiler_Create(_options: InSlice<u8>, profiler: *mut Profiler) {
        *profiler = give(Profiler::default());
    }

    fn Profiler_Destroy(profiler: Option<Box<Profiler>>) {
        profiler.take();
    }

    fn Profiler_Start(profiler: In<Profiler>) {
        profiler.get()?.core.start();
    }

    fn Profiler_Stop(profiler: In<Profiler>) {
        profiler.get()?.core.stop();
    }

    // The header has the host call again with room of its own, but XLA reads what the first call points to.
    fn Profiler_CollectData(profiler: In<Profiler>, buffer: *mut u8, buffer_size_in_bytes: usize) {
        let profiler = profiler.get()?;
        let bytes = profiler.collected.get_or_init(|| xspace::encode(profiler.core.take()));
        *buffer_size_in_bytes = bytes.len();
        if buffer.is_null() {
            *buffer = bytes.as_ptr().cast_mut();
        } else if buffer.cast_const() != bytes.as_ptr() {
            // SAFETY: the host has made room for the size that its first call got.
            unsafe { buffer.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
    }
);
