//! A blob of several functions: choosing one, and merging blobs so that equal tensors are stored once.

use rustc_hash::FxHashSet;

use super::Blob;
use super::blob_reader::damaged;
use super::blob_writer::Sections;
use super::manifest::{Manifest, ProgramCache, Section};
use crate::error::{Result, bail, ensure};

pub(super) const MAIN: &str = "main";

impl Blob {
    /// What callers choose this function by.
    pub fn entry(&self) -> &str {
        Some(self.manifest().entry.as_str()).filter(|entry| !entry.is_empty()).unwrap_or(MAIN)
    }

    /// With no entry, it is `main` or the only function.
    pub fn function(&self, entry: Option<&str>) -> Result<Self> {
        let is_alone = entry.is_none() && self.functions().count() == 1;
        if let Some(found) = self.functions().find(|it| is_alone || it.entry() == entry.unwrap_or(MAIN)) {
            return Ok(found);
        }
        let entries = self.functions().map(|it| it.entry().to_owned()).collect::<Vec<_>>().join(", ");
        match entry {
            Some(entry) => bail!(NotFound, "the blob has no entry named {entry:?}, only {entries:.1000}"),
            None => bail!(InvalidArgument, "the blob has several entries, so choose one: {entries:.1000}"),
        }
    }

    /// Holds every function of each blob. A name renames the only function of its blob.
    pub fn merge(blobs: &[(Self, Option<&str>)]) -> Result<Self> {
        let (mut functions, mut entries) = (Vec::new(), FxHashSet::default());
        for (blob, name) in blobs {
            ensure!(*name != Some(""), InvalidArgument, "an entry's name is empty");
            for function in blob.functions() {
                let entry = name.unwrap_or(function.entry()).to_owned();
                ensure!(
                    entries.insert(entry.clone()),
                    InvalidArgument,
                    "two entries would be named {entry:?}"
                );
                let manifest = Manifest { entry, other_functions: Vec::new(), ..function.manifest().clone() };
                functions.push((manifest, function));
            }
        }
        // A reader that knows no entries takes the first.
        functions.sort_by_key(|(manifest, _)| manifest.entry != MAIN);

        let mut sections = Sections::default();
        for (manifest, blob) in &mut functions {
            let entry = manifest.entry.clone();
            for section in program_and_tensor_sections(manifest) {
                blob.copy(section, &mut sections).ok_or_else(|| damaged(&format!("entry {entry:?}")))?;
            }
        }
        for (manifest, blob) in &mut functions {
            let mut is_intact = |cache: &mut ProgramCache| {
                cache
                    .plan
                    .iter_mut()
                    .chain(&mut cache.driver_cache)
                    .all(|it| blob.copy(it, &mut sections).is_some())
            };
            manifest.program_cache.take_if(|cache| !is_intact(cache));
            manifest.specializations.retain_mut(is_intact);
        }
        let mut manifests = functions.into_iter().map(|(manifest, _)| manifest);
        let Some(first) = manifests.next() else { bail!(InvalidArgument, "there are no blobs to merge") };
        Ok(sections.finish(Manifest { other_functions: manifests.collect(), ..first }))
    }

    /// Moves a section of this blob into `sections`, unless it is damaged.
    fn copy(&self, section: &mut Section, sections: &mut Sections) -> Option<()> {
        *section = sections.add(&self.section(Some(section))?);
        Some(())
    }
}

/// Damage to these is an error, since unlike a program cache they cannot be made again.
fn program_and_tensor_sections(manifest: &mut Manifest) -> impl Iterator<Item = &mut Section> {
    let bound = manifest.bindings.iter_mut().flat_map(|binding| &mut binding.tensor);
    let tensors = manifest.constants.iter_mut().chain(bound.filter(|_| manifest.holds_tensors));
    manifest.program.iter_mut().chain(tensors.flat_map(|tensor| &mut tensor.section))
}
