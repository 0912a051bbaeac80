//! The tensors of a sharded checkpoint. Its `model.safetensors.index.json` names the file of each.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use serde::Deserialize;

use super::{Tensors, safetensors};
use crate::error::{Result, ensure, error};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

/// A safetensors file may start with a brace too, but the high bytes of that length are zero.
pub(super) fn looks_like_json(file: &[u8]) -> bool {
    without_mark(file).trim_ascii_start().starts_with(b"{") && file.get(7).is_some_and(|&byte| byte != 0)
}

pub(super) fn read(path: &Path, file: &[u8]) -> Result<Tensors> {
    let index = path.display();
    let text = str::from_utf8(without_mark(file)).ok().filter(|text| !text.contains('\0'));
    let text =
        text.ok_or_else(|| error!(InvalidArgument, "{index} is not UTF-8, as a safetensors index is"))?;
    let Index { weight_map } = serde_json::from_str(text).map_err(|cause| {
        error!(InvalidArgument, "{index} is truncated, damaged or not a safetensors index: {cause}")
    })?;
    let mut names_by_shard = BTreeMap::<_, Vec<_>>::new();
    weight_map.into_iter().for_each(|(name, shard)| names_by_shard.entry(shard).or_default().push(name));

    let mut tensors = Tensors::new();
    for (shard, names) in names_by_shard {
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(
            Path::new(&shard).components().all(stays_inside),
            InvalidArgument,
            "{index} names the shard {shard:?}, which is outside its folder"
        );
        // Links are not resolved: in Hugging Face's cache they lead to files that are named by their digests.
        let shard = path.with_file_name(shard);
        let found = super::map(&shard).and_then(|file| safetensors::read(&shard, &file));
        let mut found = found.map_err(|cause| cause.context(format!("a shard of {index}")))?;
        for name in names {
            let tensor = found.remove(&name).ok_or_else(|| {
                error!(InvalidArgument, "{index} puts {name:?} in {}, which lacks it", shard.display())
            })?;
            tensors.insert(name, tensor);
        }
    }
    Ok(tensors)
}

fn without_mark(file: &[u8]) -> &[u8] {
    file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file)
}
