//! Takes the parts out of a blob. Damage to the program or the weights is an error; anything wrong
//! with the program cache is only a reason not to use it.

use std::collections::hash_map::Entry;

use bytes::Bytes;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::manifest::{self, Section, tensor::Layout};
use super::{BUILD_ID, Blob, BoundWeight, DriverCache, Weights, digest_of};
use crate::error::{Error, Result, ensure, error};
use crate::ir::{Digest, Literal};
use crate::plan::Plan;
use crate::target::Target;

impl Blob {
    pub fn fingerprint(&self) -> Result<Digest> {
        self.manifest().fingerprint[..]
            .try_into()
            .map_err(|_| error!(DataLoss, "the blob has no fingerprint"))
    }

    pub fn program(&self) -> Result<Bytes> {
        let program = self.section(self.manifest().program.as_ref());
        program.map(|text| text.bytes().clone()).ok_or_else(|| damaged("program"))
    }

    /// With `check` off, the constants are not read.
    pub fn constants(&self, check: bool) -> Result<Vec<Literal>> {
        let constants = self.manifest().constants.iter().enumerate();
        self.tensors(constants.map(|(index, tensor)| (format!("constant {index}"), Some(tensor))), check)
    }

    /// The bound weights: the blob's own if it holds them, or else those in `supplied`.
    pub fn bindings(&self, supplied: Option<&Weights>, check: bool) -> Result<Vec<BoundWeight>> {
        let bindings = &self.manifest().bindings;
        let tensors = if self.manifest().holds_tensors {
            self.tensors(
                bindings.iter().map(|it| (format!("weight {:?}", it.name), it.tensor.as_ref())),
                check,
            )?
        } else {
            bindings
                .par_iter()
                .map(|binding| supplied_weight(supplied, binding, check))
                .collect::<Result<_>>()?
        };
        let bind = |(binding, tensor): (&manifest::Binding, _)| BoundWeight {
            parameter: binding.parameter as usize,
            name: binding.name.clone(),
            tensor,
        };
        Ok(bindings.iter().zip(tensors).map(bind).collect())
    }

    /// An error says why the plan cannot be used.
    pub fn plan(&self, target: &Target) -> Result<Plan, String> {
        let Some(cache) = &self.manifest().program_cache else {
            return Err("the blob was saved without its program cache".into());
        };
        if cache.compiler_build != BUILD_ID {
            let (producer, build) = (&self.manifest().producer, &cache.compiler_build);
            return Err(format!(
                "{producer} (build {build}) made it, and this is build {BUILD_ID}; save it again"
            ));
        }
        if cache.target != digest_of(target)[..] {
            return Err(
                "it was made for a device with other features or another schedule; save it again here".into(),
            );
        }
        self.decode(cache.plan.as_ref())
    }

    /// Call it only after [`Blob::plan`] has succeeded. An error says why there is none.
    pub fn driver_cache(&self) -> Result<DriverCache, String> {
        match self.manifest().program_cache.as_ref().and_then(|cache| cache.driver_cache.as_ref()) {
            None => Err("the cache policy left it out when the blob was saved".into()),
            section => self.decode(section),
        }
    }

    fn decode<T: DeserializeOwned>(&self, section: Option<&Section>) -> Result<T, String> {
        let value = self.section(section).and_then(|content| postcard::from_bytes(content.bytes()).ok());
        value.ok_or_else(|| "that part of the blob is damaged or truncated; save it again".into())
    }

    /// No byte is hashed twice, however many tensors a forged manifest lays over it.
    fn tensors<'a>(
        &self,
        named: impl Iterator<Item = (String, Option<&'a manifest::Tensor>)>,
        check: bool,
    ) -> Result<Vec<Literal>> {
        let (mut contents, mut bytes, mut tensors) = (FxHashMap::default(), 0, Vec::new());
        for (name, tensor) in named {
            let section = row_major(tensor, &name)?;
            let content = match contents.entry((section.offset, section.size)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let content = self.slice(section.offset, section.size).ok_or_else(|| damaged(&name))?;
                    bytes += section.size;
                    ensure!(bytes <= self.size(), DataLoss, "the blob's tensors overlap, at {name}");
                    new.insert(Literal::new(content))
                }
            };
            tensors.push((name, section, content.clone()));
        }
        let checked = |(name, section, content): (String, _, _)| {
            matching(content, section, check).ok_or_else(|| damaged(&name))
        };
        tensors.into_par_iter().map(checked).collect()
    }

    fn section(&self, section: Option<&Section>) -> Option<Literal> {
        let section = section?;
        matching(Literal::new(self.slice(section.offset, section.size)?), section, true)
    }
}

fn row_major<'a>(tensor: Option<&'a manifest::Tensor>, name: &str) -> Result<&'a Section> {
    let tensor = tensor.ok_or_else(|| damaged(name))?;
    let is_known = tensor.layout == Layout::RowMajor as i32;
    ensure!(is_known, FailedPrecondition, "the blob's {name} has a newer layout: upgrade vkpjrt");
    tensor.section.as_ref().ok_or_else(|| damaged(name))
}

fn damaged(name: &str) -> Error {
    error!(DataLoss, "the blob's {name} is damaged or truncated")
}

fn supplied_weight(weights: Option<&Weights>, binding: &manifest::Binding, check: bool) -> Result<Literal> {
    let name = &binding.name;
    let section = row_major(binding.tensor.as_ref(), &format!("weight {name:?}"))?;
    let weights = weights.ok_or_else(|| {
        error!(
            InvalidArgument,
            "the blob was saved without its tensors: supply the weights that hold {name:?}"
        )
    })?;
    let (_, content) = weights.tensor(name)?;
    matching(content, section, check).ok_or_else(|| {
        error!(InvalidArgument, "the weight {name:?} differs from the one that the blob was made with")
    })
}

/// The content, if it is what the section describes. With `check` off only its size is compared.
fn matching(content: Literal, section: &Section, check: bool) -> Option<Literal> {
    let digest: Digest = section.digest[..].try_into().ok()?;
    let matches = content.bytes().len() as u64 == section.size && (!check || *content.digest() == digest);
    matches.then(|| Literal::with_digest(content.bytes().clone(), digest))
}
