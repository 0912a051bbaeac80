//! The Shardings extension: how an executable's parameters and results are spread over its partitions.

use prost::Message;

use super::abi::{In, Shown, calls};
use super::executable::Executable;
use crate::ir::Tiling;

/// Encoded `xla.OpSharding`s, as the parallel arrays that PJRT asks for.
pub struct Shardings {
    _encoded: Vec<Vec<u8>>,
    starts: Vec<Shown<u8>>,
    sizes: Vec<usize>,
}

impl Shardings {
    pub fn new(tilings: &[Tiling]) -> Self {
        let encoded: Vec<_> = tilings.iter().map(|tiling| OpSharding::of(tiling).encode_to_vec()).collect();
        let (starts, sizes) = encoded.iter().map(|bytes| (Shown(bytes.as_ptr()), bytes.len())).unzip();
        Self { _encoded: encoded, starts, sizes }
    }

    /// A program that is not partitioned has none.
    fn show(&self) -> (usize, *const Shown<u8>, *const usize) {
        match self.starts.len() {
            0 => (0, std::ptr::null(), std::ptr::null()),
            count => (count, self.starts.as_ptr(), self.sizes.as_ptr()),
        }
    }
}

calls!(
    // With no answer to these two, JAX fetches and parses the whole program several times per compilation.
    fn Shardings_PJRT_Executable_ParameterShardings(
        executable: In<Executable>,
        num_parameters: usize,
        shardings: *const Shown<u8>,
        sharding_sizes: *const usize,
    ) {
        (*num_parameters, *shardings, *sharding_sizes) = executable.get()?.parameters.shardings.show();
    }

    fn Shardings_PJRT_Executable_OutputShardings(
        executable: In<Executable>,
        num_outputs: usize,
        shardings: *const Shown<u8>,
        sharding_sizes: *const usize,
    ) {
        (*num_outputs, *shardings, *sharding_sizes) = executable.get()?.results.shardings.show();
    }
);

// The values of `xla.OpSharding.Type`.
const REPLICATED: i32 = 0;
const TILED: i32 = 3;
const UNREDUCED: i32 = 6;

#[derive(Message)]
struct OpSharding {
    #[prost(int32, tag = "1")]
    r#type: i32,
    #[prost(int64, repeated, tag = "3")]
    tile_assignment_dimensions: Vec<i64>,
    #[prost(int64, repeated, tag = "4")]
    tile_assignment_devices: Vec<i64>,
    /// What the dimensions beyond the array's stand for.
    #[prost(int32, repeated, tag = "8")]
    last_tile_dims: Vec<i32>,
}

impl OpSharding {
    fn of(Tiling { counts, terms, partitions }: &Tiling) -> Self {
        let copies = partitions.len() / (counts.iter().product::<usize>() * terms).max(1);
        let extra: Vec<_> =
            [(copies, REPLICATED), (*terms, UNREDUCED)].into_iter().filter(|&(count, _)| count > 1).collect();
        match extra[..] {
            [(count, r#type)] if count == partitions.len() => Self { r#type, ..Self::default() },
            _ => Self {
                r#type: TILED,
                tile_assignment_dimensions: counts
                    .iter()
                    .chain(extra.iter().map(|(count, _)| count))
                    .map(|&it| it as i64)
                    .collect(),
                tile_assignment_devices: partitions.iter().map(|&it| it as i64).collect(),
                last_tile_dims: extra.iter().map(|&(_, role)| role).collect(),
            },
        }
    }
}
