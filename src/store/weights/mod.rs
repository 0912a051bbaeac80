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
use super::files;
use crate::error::{Result, ensure, error};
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
        let tensors = if file.starts_with(gguf::MAGIC) || has_extension(path, "gguf") {
            gguf::read(path, &file)?
        } else if shards::looks_like_json(&file) || has_extension(path, "json") {
            shards::read(path, &file)?
        } else {
            safetensors::read(path, &file)?
        };
        let (names, tensors) = tensors.into_iter().unzip();
        Ok(Self(Arc::new(Index { path: path.display().to_string(), names, tensors })))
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
    ensure!(
        !file.starts_with(b"version https://git-lfs"),
        InvalidArgument,
        "{} is only a Git LFS pointer: fetch the weights with `git lfs pull`",
        path.display()
    );
    Ok(file)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
