//! Lays out a new blob.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::blob::{Contents, PAGE};
use super::fingerprint::encode;
use super::manifest::{self, Manifest, Section, tensor::Layout};
use super::{BUILD_ID, Blob, BoundWeight, DriverCache, digest_of};
use crate::ir::{Digest, Literal, Signature};
use crate::plan::Plan;
use crate::stablehlo::Interface;
use crate::target::Target;

pub struct BlobContents<'a> {
    pub interface: &'a Interface,
    /// The interface's, or one with more of its sizes known.
    pub signature: &'a Signature,
    /// The function in the program, unless it is the default one.
    pub symbol: Option<&'a str>,
    pub fingerprint: &'a Digest,
    pub program_digest: &'a Digest,
    pub host_options: &'a Bytes,
    /// StableHLO text that refers to `constants` by [`constant_name`](super::constant_name).
    pub program: String,
    pub constants: &'a [Literal],
    pub bindings: &'a [BoundWeight],
    pub holds_tensors: bool,
    /// At most one if the signature is static.
    pub program_caches: Vec<ProgramCache<'a>>,
}

pub struct ProgramCache<'a> {
    pub target: &'a Target,
    pub plan: &'a Plan,
    pub driver: Option<DriverCache>,
}

impl Blob {
    /// No tensor may be unchecked. The program cache comes last, so that a blob that is cut short loses that first.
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
        let bindings = bindings.collect();
        let cache = |cache: ProgramCache| manifest::ProgramCache {
            compiler_build: BUILD_ID.to_owned(),
            target: Bytes::copy_from_slice(&digest_of(cache.target)),
            plan: Some(sections.add(&Literal::new(encode(cache.plan)))),
            driver_cache: cache.driver.map(|driver| sections.add(&Literal::new(encode(&driver)))),
        };
        let mut specializations: Vec<_> = contents.program_caches.into_iter().map(cache).collect();
        let program_cache = specializations.pop_if(|_| contents.signature.is_static());

        let Interface { name, entry, parameter_names, result_names, .. } = contents.interface;
        let parameters = contents.signature.parameters.iter().zip(parameter_names).map(|(port, name)| {
            let dims = port.ty.dims.iter().map(|&size| size as i64).collect();
            manifest::Parameter { name: name.clone().unwrap_or_default(), dims }
        });
        sections.finish(Manifest {
            name: name.clone(),
            producer: concat!("vkpjrt ", env!("CARGO_PKG_VERSION")).to_owned(),
            fingerprint: Bytes::copy_from_slice(contents.fingerprint),
            host_options: contents.host_options.clone(),
            program,
            holds_tensors: contents.holds_tensors,
            constants,
            bindings,
            program_cache,
            specializations,
            entry: entry.clone(),
            symbol: contents.symbol.unwrap_or_default().to_owned(),
            parameters: parameters.collect(),
            result_names: result_names.iter().map(|name| name.clone().unwrap_or_default()).collect(),
            program_digest: Bytes::copy_from_slice(contents.program_digest),
            other_functions: Vec::new(),
        })
    }
}

/// Stores equal contents once.
#[derive(Default)]
pub(super) struct Sections {
    pieces: Vec<Bytes>,
    size: u64,
    offsets: FxHashMap<Digest, u64>,
    contents: Contents,
}

impl Sections {
    pub fn add(&mut self, content: &Literal) -> Section {
        static PADDING: [u8; PAGE as usize] = [0; PAGE as usize];
        let offset = self.offsets.entry(*content.digest()).or_insert_with(|| {
            let (offset, size) = (self.size.next_multiple_of(PAGE), content.bytes().len() as u64);
            self.pieces.extend([
                Bytes::from_static(&PADDING[..(offset - self.size) as usize]),
                content.bytes().clone(),
            ]);
            self.contents.insert((offset, size), content.clone());
            self.size = offset + size;
            offset
        });
        describe(content, *offset)
    }

    pub fn finish(self, manifest: Manifest) -> Blob {
        Blob::from_sections(manifest, self.pieces, self.contents)
    }
}

fn describe(content: &Literal, offset: u64) -> Section {
    Section { offset, size: content.bytes().len() as u64, digest: Bytes::copy_from_slice(content.digest()) }
}
