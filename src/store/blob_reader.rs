//! Takes the parts out of a blob. Damage to the program or the weights is an error; anything wrong
//! with the program cache is only a reason not to use it.

use bytes::Bytes;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;

use super::manifest::{self, Section, tensor::Layout};
use super::{BUILD_ID, Blob, BoundWeight, DriverCache, Progress, Stage, Weights, digest_of};
use crate::error::{Code, Error, Result, ensure, error};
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

    /// The bytes that [`Blob::constants`] and [`Blob::bindings`] count as they go.
    pub fn tensor_bytes(&self) -> u64 {
        let manifest = self.manifest();
        let tensors = manifest.bindings.iter().flat_map(|binding| &binding.tensor).chain(&manifest.constants);
        tensors.flat_map(|tensor| &tensor.section).fold(0, |sum, section| sum.saturating_add(section.size))
    }

    /// With `check` off, the constants are not read.
    pub fn constants(&self, check: bool, stage: &Stage) -> Result<Vec<Literal>> {
        let constants = self.manifest().constants.iter().enumerate();
        self.tensors(
            constants.map(|(index, tensor)| (format!("constant {index}"), Some(tensor))),
            check,
            stage,
        )
    }

    /// The bound weights: the blob's own if it holds them, or else those in `supplied`.
    pub fn bindings(
        &self,
        supplied: Option<&Weights>,
        check: bool,
        stage: &Stage,
    ) -> Result<Vec<BoundWeight>> {
        let bindings = &self.manifest().bindings;
        let tensors = if self.manifest().holds_tensors {
            if let Some(supplied) = supplied {
                bindings.par_iter().try_for_each(|binding| {
                    stage.advance(0)?;
                    check_equals_stored(supplied, binding)
                })?;
            }
            let named = bindings.iter().map(|it| (format!("weight {:?}", it.name), it.tensor.as_ref()));
            self.tensors(named, check, stage)?
        } else {
            let take = |binding| {
                let tensor = supplied_weight(supplied, binding, check)?;
                stage.advance(tensor.bytes().len() as u64).map(|()| tensor)
            };
            bindings.par_iter().map(take).collect::<Result<_>>()?
        };
        let bind = |(binding, tensor): (&manifest::Binding, _)| BoundWeight {
            parameter: binding.parameter as usize,
            name: binding.name.clone(),
            tensor,
        };
        Ok(bindings.iter().zip(tensors).map(bind).collect())
    }

    /// Reads every tensor that it holds.
    pub fn check_tensors(&self) -> Result<()> {
        let progress = Progress::default();
        let stage = progress.stage(0.0..1.0, 0);
        self.constants(true, &stage).and_then(|_| self.bindings(None, true, &stage)).map(drop)
    }

    /// The digests that the bound weights had when the blob was saved.
    pub fn weight_digests(&self) -> Vec<Bytes> {
        let sections = self.manifest().bindings.iter().flat_map(|it| it.tensor.as_ref()?.section.as_ref());
        sections.map(|section| section.digest.clone()).collect()
    }

    pub fn program_caches(&self) -> impl Iterator<Item = &manifest::ProgramCache> {
        self.manifest().program_cache.iter().chain(&self.manifest().specializations)
    }

    /// An error says why the plan cannot be used.
    pub fn plan(&self, cache: &manifest::ProgramCache, target: &Target) -> Result<Plan, String> {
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
    pub fn driver_cache(&self, cache: &manifest::ProgramCache) -> Result<DriverCache, String> {
        match &cache.driver_cache {
            None => Err("the cache policy left it out when the blob was saved".into()),
            section => self.decode(section.as_ref()),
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
        stage: &Stage,
    ) -> Result<Vec<Literal>> {
        let (mut seen, mut bytes, mut tensors) = (FxHashSet::default(), 0, Vec::new());
        for (name, tensor) in named {
            let section = row_major(tensor, &name)?;
            let content = self.content(section.offset, section.size).ok_or_else(|| damaged(&name))?;
            if seen.insert((section.offset, section.size)) {
                bytes += section.size;
                ensure!(bytes <= self.size(), DataLoss, "the blob's tensors overlap, at {name}");
            }
            tensors.push((name, section, content));
        }
        let checked = |(name, section, content): (String, &Section, Literal)| {
            let digest = Digest::try_from(&section.digest[..]).map_err(|_| damaged(&name))?;
            let tensor = match check {
                true => matching(content, section).ok_or_else(|| damaged(&name))?,
                false => Literal::unchecked(content.bytes().clone(), digest),
            };
            stage.advance(section.size).map(|()| tensor)
        };
        tensors.into_par_iter().map(checked).collect()
    }

    /// Its content, unless that is damaged.
    pub(super) fn section(&self, section: Option<&Section>) -> Option<Literal> {
        let section = section?;
        matching(self.content(section.offset, section.size)?, section)
    }
}

fn row_major<'a>(tensor: Option<&'a manifest::Tensor>, name: &str) -> Result<&'a Section> {
    let tensor = tensor.ok_or_else(|| damaged(name))?;
    let is_known = tensor.layout == Layout::RowMajor as i32;
    ensure!(is_known, FailedPrecondition, "the blob's {name} has a newer layout: upgrade vkpjrt");
    tensor.section.as_ref().ok_or_else(|| damaged(name))
}

pub(super) fn damaged(name: &str) -> Error {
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
    let is_same =
        content.bytes().len() as u64 == section.size && (!check || section.digest == content.digest()[..]);
    ensure!(is_same, InvalidArgument, "the weight {name:?} differs from the one that the blob was made with");
    Ok(content)
}

/// A caller who supplies weights that the blob holds too believes that they are the ones in use.
fn check_equals_stored(supplied: &Weights, binding: &manifest::Binding) -> Result<()> {
    supplied_weight(Some(supplied), binding, true).map(drop).map_err(|cause| match cause.code {
        Code::DataLoss | Code::FailedPrecondition => cause,
        _ => {
            error!(InvalidArgument, "{cause}; the blob holds its own weights, and others cannot replace them")
        }
    })
}

fn matching(content: Literal, section: &Section) -> Option<Literal> {
    (section.digest == content.digest()[..]).then_some(content)
}
