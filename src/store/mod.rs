//! What outlives a process: fingerprints, blobs, the disk cache and mapped weights.

mod blob;
mod blob_functions;
mod blob_reader;
mod blob_writer;
mod disk;
mod driver_cache;
mod files;
mod fingerprint;
mod progress;
mod report;
mod weights;

/// The types of `proto/vkpjrt_blob.proto`.
pub mod manifest {
    include!(concat!(env!("OUT_DIR"), "/vkpjrt.blob.rs"));
}

pub use blob::{Blob, BoundWeight, Parts, constant_name};
pub use blob_writer::{BlobContents, ProgramCache};
pub use disk::{DiskCache, Entry, Reading};
pub use driver_cache::{CachePolicy, DriverCache, DriverIdentity};
pub use files::{check_file_size, from_io_error, map_range, map_range_of, replace};
pub use fingerprint::{BUILD_ID, digest_of, fingerprint, hex};
pub use progress::{Progress, ProgressCallback, Stage};
pub use report::{LoadReport, Reuse};
pub use weights::{Weights, safetensors_dtype};
