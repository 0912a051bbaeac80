//! Takes the parts out of a blob. Damage to the program or the weights is an error; anything wrong
//! with the program cache is only a reason not to use it.

use bytes::Bytes;
use rayon::prelude::*;
use serde::de::DeserializeOwned;

use super::manifest::{self, Section, tensor::Layout};
use super::{BUILD_ID, Binding, Blob, DriverCache, Weights, digest_of};
use crate::error::{Result, ensure, error};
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
        let program = self.section(self.manifest().program.as_ref(), true).map(|text| text.bytes().clone());
        program.ok_or_else(|| error!(DataLoss, "the blob's program is damaged or truncated"))
    }

    /// With `check` off, the constants are not read.
    pub fn constants(&self, check: bool) -> Result<Vec<Literal>> {
        let constants = self.manifest().constants.par_iter().enumerate();
        constants
            .map(|(index, tensor)| self.tensor(Some(tensor), &format!("constant {index}"), check))
            .collect()
    }

    /// The bound weights: the blob's own if it holds them, or else those in `supplied`.
    pub fn bindings(&self, supplied: Option<&Weights>, check: bool) -> Result<Vec<Binding>> {
        let bind = |manifest::Binding { parameter, name, tensor }: &manifest::Binding| {
            let tensor = if self.manifest().holds_tensors {
                self.tensor(tensor.as_ref(), &format!("weight {name:?}"), check)?
            } else {
                supplied_weight(
                    supplied,
                    name,
                    tensor.as_ref().and_then(|tensor| tensor.section.as_ref()),
                    check,
                )?
            };
            Ok(Binding { parameter: *parameter as usize, name: name.clone(), tensor })
        };
        self.manifest().bindings.par_iter().map(bind).collect()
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
        let value =
            self.section(section, true).and_then(|content| postcard::from_bytes(content.bytes()).ok());
        value.ok_or_else(|| "that part of the blob is damaged or truncated; save it again".into())
    }

    fn tensor(&self, tensor: Option<&manifest::Tensor>, name: &str, check: bool) -> Result<Literal> {
        let is_known = tensor.is_none_or(|tensor| tensor.layout == Layout::RowMajor as i32);
        ensure!(is_known, FailedPrecondition, "the blob's {name} has a newer layout: upgrade vkpjrt");
        let content = self.section(tensor.and_then(|tensor| tensor.section.as_ref()), check);
        content.ok_or_else(|| error!(DataLoss, "the blob's {name} is damaged or truncated"))
    }

    fn section(&self, section: Option<&Section>, check: bool) -> Option<Literal> {
        let section = section?;
        matching(Literal::new(self.slice(section.offset, section.size)?), section, check)
    }
}

fn supplied_weight(
    weights: Option<&Weights>,
    name: &str,
    section: Option<&Section>,
    check: bool,
) -> Result<Literal> {
    let weights = weights.ok_or_else(|| {
        error!(
            InvalidArgument,
            "the blob was saved without its tensors: supply the weights that hold {name:?}"
        )
    })?;
    let (_, content) = weights.tensor(name)?;
    let content = section.and_then(|section| matching(content, section, check));
    content.ok_or_else(|| {
        error!(InvalidArgument, "the weight {name:?} differs from the one that the blob was made with")
    })
}

/// The content, if it is what the section describes. With `check` off only its size is compared.
fn matching(content: Literal, section: &Section, check: bool) -> Option<Literal> {
    let digest: Digest = section.digest[..].try_into().ok()?;
    let matches = content.bytes().len() as u64 == section.size && (!check || *content.digest() == digest);
    matches.then(|| Literal::with_digest(content.bytes().clone(), digest))
}
