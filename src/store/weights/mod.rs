//! A model's weights as they are published, mapped read-only: safetensors, in one file or in shards, and GGUF.

mod gguf;
mod gguf_types;
mod safetensors;
mod shards;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

pub use self::safetensors::safetensors_dtype;
use super::{blob, files};
use crate::error::{Result, bail, ensure, error};
use crate::ir::{Literal, TensorType};

#[derive(Clone)]
pub struct Weights(Arc<Index>);

struct Index {
    path: String,
    /// Sorted, and parallel to `tensors`.
    names: Vec<String>,
    tensors: Vec<Tensor>,
}

/// An error says why it cannot be mapped, which does not stop the use of the others.
type Tensor = Result<(TensorType, Literal), String>;

type Tensors = BTreeMap<String, Tensor>;

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        let file = map(path)?;
        // The name chooses whose error a damaged file gets. A safetensors file has its JSON after a length of 8 bytes.
        let is_named = |extension| has_extension(path, extension) && file.get(8) != Some(&b'{');
        let tensors = if file.starts_with(gguf::MAGIC) || is_named("gguf") {
            gguf::read(path, &file)?
        } else if shards::looks_like_json(&file) || is_named("json") {
            shards::read(path, &file)?
        } else {
            safetensors::read(path, &file)?
        };
        Ok(Self::new(path, tensors))
    }

    /// One whole safetensors or GGUF file. It has no folder, in which shards or other parts could be found.
    pub fn from_bytes(file: &Bytes) -> Result<Self> {
        let name = Path::new("the weights file");
        refuse_foreign(name, file)?;
        ensure!(
            !shards::looks_like_json(file),
            InvalidArgument,
            "the weights are JSON: an index of shards must be opened by its path"
        );
        let read = if file.starts_with(gguf::MAGIC) { gguf::read_whole } else { safetensors::read };
        Ok(Self::new(name, read(name, file)?))
    }

    fn new(path: &Path, tensors: Tensors) -> Self {
        let (names, tensors) = tensors.into_iter().unzip();
        Self(Arc::new(Index { path: path.display().to_string(), names, tensors }))
    }

    pub fn names(&self) -> &[String] {
        &self.0.names
    }

    pub fn ty(&self, name: &str) -> Result<TensorType> {
        Ok(self.tensor(name)?.0)
    }

    pub fn tensor(&self, name: &str) -> Result<(TensorType, Literal)> {
        let Index { path, names, tensors } = &*self.0;
        let found = names.binary_search_by(|known| known.as_str().cmp(name));
        let tensor = &tensors[found.map_err(|_| error!(NotFound, "{path} has no tensor named {name:?}"))?];
        tensor.clone().map_err(|cause| error!(Unimplemented, "{name} in {path} cannot be mapped: {cause}"))
    }
}

fn map(path: &Path) -> Result<Bytes> {
    let file = files::map(path)?;
    refuse_foreign(path, &file).map(|()| file)
}

/// Names the files that people pass by mistake.
fn refuse_foreign(path: &Path, file: &[u8]) -> Result<()> {
    let what = match file {
        // A safetensors file starts with the length of its header, which may spell anything short.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => return Ok(()),
        _ if file.starts_with(b"version https://git-lfs") => {
            "only a Git LFS pointer: fetch the weights with `git lfs pull`"
        }
        _ if file.starts_with(blob::MAGIC) => "a vkpjrt blob, not weights: load it as the program",
        [b'P', b'K', 3, 4, ..] => {
            "a zip archive, such as an .npz or a PyTorch checkpoint: save its tensors as safetensors"
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            "one NumPy array, which has no name: save it as safetensors"
        }
        [0x80, 2..=5, ..] => "a Python pickle, such as a PyTorch checkpoint: save its tensors as safetensors",
        [0x89, b'H', b'D', b'F', ..] => "an HDF5 file: save its tensors as safetensors",
        [0x1f, 0x8b, 8, ..] => "compressed with gzip: decompress it first",
        _ => return Ok(()),
    };
    bail!(InvalidArgument, "{} is {what}", path.display())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
