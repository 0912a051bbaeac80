//! What the fuzz targets share. A finding is a panic, a hang, runaway memory, or an internal error.

mod mutate;

use std::sync::LazyLock;

pub use mutate::mutate_text;
use vkpjrt::error::{Code, Result};
use vkpjrt::ir::{Program, Signature, TensorType, UNKNOWN_SIZE};
use vkpjrt::runtime::{Client, Settings};
use vkpjrt::stablehlo::{self, LowerOptions, Module};

/// Runs on a stack like the one that the runtime compiles on.
pub fn on_compile_stack(work: impl FnOnce() + Send) {
    static POOL: LazyLock<rayon::ThreadPool> = LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(64 << 20).build().unwrap()
    });
    POOL.install(work);
}

/// Any input may be refused, but only for a reason that lies in the input.
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert!(error.code != Code::Internal, "{error}")).ok()
}

fn read(source: &[u8]) -> Result<Module> {
    stablehlo::read(source.to_vec().into(), &|_| None)
}

pub fn lower(source: &[u8]) -> Option<Program> {
    accepted(specialise(&accepted(read(source))?, source.len()))
}

fn specialise(module: &Module, seed: usize) -> Result<Program> {
    let types = with_sizes(&stablehlo::interface(module, None)?.signature, seed);
    stablehlo::lower_with(module, LowerOptions { arguments: Some(&types), ..LowerOptions::default() })
}

/// Gives each unknown size a value that `seed` picks. Most seeds make them all equal, as programs tend to need.
pub fn with_sizes(signature: &Signature, seed: usize) -> Vec<TensorType> {
    const SIZES: [usize; 7] = [0, 1, 2, 3, 8, 1 << 31, 1 << 62];
    let mut types: Vec<_> = signature.parameters.iter().map(|port| port.ty.clone()).collect();
    let unknown = types.iter_mut().flat_map(|ty| &mut ty.dims).filter(|size| **size == UNKNOWN_SIZE);
    let step = usize::from(seed.is_multiple_of(4));
    unknown.enumerate().for_each(|(index, size)| *size = SIZES[(seed + step * index) % SIZES.len()]);
    types
}

/// A blob holds its program as printed text, so an accepted program must be the same after printing.
pub fn check_reading(source: &[u8]) {
    on_compile_stack(|| {
        let Some(module) = accepted(read(source)) else { return };
        let text = module.print(&mut |_| None).unwrap();
        if let Some(program) = accepted(specialise(&module, source.len())) {
            let again = read(text.as_bytes()).and_then(|module| specialise(&module, source.len()));
            assert_eq!(again.unwrap().digest(), program.digest());
        }
    });
}

pub fn client(schedule: &str) -> Client {
    let mut settings = Settings::from_environment().unwrap();
    for (name, value) in
        [("cache", "false"), ("guards", "true"), ("memory_limit", "256M"), ("schedule", schedule)]
    {
        settings.set(name, value).unwrap();
    }
    Client::new(settings).unwrap()
}
