//! Lays out a new blob.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::blob::PAGE;
use super::fingerprint::encode;
use super::manifest::{self, Manifest, Section, tensor::Layout};
use super::{BUILD_ID, Blob, BoundWeight, DriverCache, digest_of};
use crate::ir::{Digest, Literal};
use crate::plan::Plan;
use crate::target::Target;

pub struct BlobContents<'a> {
    pub name: &'a str,
    pub fingerprint: &'a Digest,
    pub host_options: &'a Bytes,
    /// StableHLO text that refers to `constants` by [`constant_name`](super::constant_name).
    pub program: String,
    pub constants: &'a [Literal],
    pub bindings: &'a [BoundWeight],
    pub holds_tensors: bool,
    pub program_cache: Option<ProgramCache<'a>>,
}

pub struct ProgramCache<'a> {
    pub target: &'a Target,
    pub plan: &'a Plan,
    pub driver: Option<DriverCache>,
}

impl Blob {
    /// The program cache comes last, so that a blob that is cut short loses that first.
    pub fn new(contents: BlobContents) -> Self {
        let mut sections = Sections::default();
        let program = Some(sections.add(&Literal::new(contents.program)));
        let mut tensor = |content: &Literal| manifest::Tensor {
            section: Some(if contents.holds_tensors { sections.add(content) } else { describe(content, 0) }),
            layout: Layout::RowMajor.into(),
        };
        let constants = contents.constants.iter().map(&mut tensor).collect();
        let bindings = contents.bindings.iter().map(|binding| manifest::Binding {
            parameter: binding.parameter as u32,
            name: binding.name.clone(),
            tensor: Some(tensor(&binding.tensor)),
        });
        let manifest = Manifest {
            name: contents.name.to_owned(),
            producer: concat!("vkpjrt ", env!("CARGO_PKG_VERSION")).to_owned(),
            fingerprint: Bytes::copy_from_slice(contents.fingerprint),
            host_options: contents.host_options.clone(),
            program,
            holds_tensors: contents.holds_tensors,
            constants,
            bindings: bindings.collect(),
            program_cache: contents.program_cache.map(|cache| manifest::ProgramCache {
                compiler_build: BUILD_ID.to_owned(),
                target: Bytes::copy_from_slice(&digest_of(cache.target)),
                plan: Some(sections.add(&Literal::new(encode(cache.plan)))),
                driver_cache: cache.driver.map(|driver| sections.add(&Literal::new(encode(&driver)))),
            }),
        };
        Self::from_sections(manifest, sections.pieces)
    }
}

#[derive(Default)]
struct Sections {
    pieces: Vec<Bytes>,
    size: u64,
    offsets: FxHashMap<Digest, u64>,
}

impl Sections {
    fn add(&mut self, content: &Literal) -> Section {
        static PADDING: [u8; PAGE as usize] = [0; PAGE as usize];
        let offset = self.offsets.entry(*content.digest()).or_insert_with(|| {
            let offset = self.size.next_multiple_of(PAGE);
            self.pieces.extend([
                Bytes::from_static(&PADDING[..(offset - self.size) as usize]),
                content.bytes().clone(),
            ]);
            self.size = offset + content.bytes().len() as u64;
            offset
        });
        describe(content, *offset)
    }
}

fn describe(content: &Literal, offset: u64) -> Section {
    Section { offset, size: content.bytes().len() as u64, digest: Bytes::copy_from_slice(content.digest()) }
}
