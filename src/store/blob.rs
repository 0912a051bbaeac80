//! A serialized executable: a header, a manifest and page-aligned sections (`proto/vkpjrt_blob.proto`).
//!
//! Opening a blob checks only the manifest. Each section is checked when it is used, so damage to one
//! leaves the others usable.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use rustc_hash::FxHashMap;

use super::blob_functions::MAIN;
use super::files;
use super::manifest::Manifest;
use crate::error::{Result, bail, ensure, error};
use crate::ir::Literal;
use crate::os;

pub(super) const MAGIC: &[u8] = b"VKPJRTBL";
const NEWEST_FORMAT: u32 = 2;
const HEADER_SIZE: usize = 48;
pub(super) const PAGE: u64 = 4096;

/// A whole blob, and the one of its functions that the methods read.
#[derive(Clone)]
pub struct Blob {
    file: Arc<BlobFile>,
    /// 0 is the manifest's own function, and the rest are its `other_functions`.
    function: usize,
}

struct BlobFile {
    manifest: Manifest,
    /// Where the first section starts.
    sections: u64,
    /// The blob is these, one after another. A new blob points to its weights rather than copy them.
    pieces: Vec<Bytes>,
    whole: OnceLock<Bytes>,
    /// By offset and size, so that a section which several functions share is hashed once.
    contents: Mutex<Contents>,
}

pub(super) type Contents = FxHashMap<(u64, u64), Literal>;

/// The optional parts of a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts {
    pub tensors: bool,
    pub program_cache: bool,
}

impl Parts {
    pub const ALL: Self = Self { tensors: true, program_cache: true };
}

/// A parameter that is bound to a named weight.
#[derive(Clone)]
pub struct BoundWeight {
    pub parameter: usize,
    pub name: String,
    pub tensor: Literal,
}

/// How a blob's program refers to one of its constants.
pub fn constant_name(index: usize) -> String {
    format!("constant_{index}")
}

impl Blob {
    pub fn from_bytes(bytes: Bytes) -> Result<Self> {
        let is_ours = !bytes.is_empty() && bytes.iter().zip(MAGIC).all(|(found, wanted)| found == wanted);
        ensure!(
            is_ours,
            InvalidArgument,
            "this is not a serialized vkpjrt executable: it does not start with VKPJRTBL"
        );
        let Some(header) = bytes.first_chunk::<HEADER_SIZE>() else {
            bail!(DataLoss, "the blob is truncated: it has only {} bytes", bytes.len());
        };
        let [format, size] = [2, 3].map(|word| u32::from_le_bytes(header.as_chunks().0[word]));
        ensure!(
            format <= NEWEST_FORMAT,
            FailedPrecondition,
            "the blob has format {format}, which is newer than this library's {NEWEST_FORMAT}: upgrade vkpjrt"
        );
        let encoded = files::slice(&bytes, HEADER_SIZE as u64, size.into());
        let intact = encoded.filter(|encoded| blake3::hash(encoded) == header[16..]);
        let manifest =
            intact.and_then(|encoded| Manifest::decode(encoded).ok()).filter(|it| format == format_for(it));
        let manifest =
            manifest.ok_or_else(|| error!(DataLoss, "the blob's manifest is damaged or truncated"))?;
        let sections = (HEADER_SIZE as u64 + u64::from(size)).next_multiple_of(PAGE);
        let (pieces, whole) = (vec![bytes.clone()], bytes.into());
        let file = BlobFile { manifest, sections, pieces, whole, contents: Mutex::default() };
        Ok(Self { file: Arc::new(file), function: 0 })
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::from_bytes(files::map(path)?).map_err(|cause| cause.context(path.display()))
    }

    /// Maps a regular file from its start, and reads anything else to its end.
    pub fn from_file(mut file: &File) -> Result<Self> {
        let bytes = os::is_regular_file(file).and_then(|is_regular| {
            if is_regular {
                return os::map_file(file);
            }
            let mut bytes = Vec::new();
            file.take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
            // A stream of something else may have no end.
            if bytes == MAGIC {
                file.read_to_end(&mut bytes)?;
            }
            Ok(bytes.into())
        });
        Self::from_bytes(bytes.map_err(|cause| files::from_io_error(&cause).context("cannot read the blob"))?)
    }

    pub(super) fn from_sections(manifest: Manifest, sections: Vec<Bytes>, contents: Contents) -> Self {
        let encoded = manifest.encode_to_vec();
        let numbers = [format_for(&manifest), encoded.len() as u32].map(u32::to_le_bytes);
        let mut head = [MAGIC, numbers.as_flattened(), blake3::hash(&encoded).as_bytes(), &encoded].concat();
        head.resize(head.len().next_multiple_of(PAGE as usize), 0);
        let (start, pieces) = (head.len() as u64, [vec![head.into()], sections].concat());
        let file =
            BlobFile { manifest, sections: start, pieces, whole: OnceLock::new(), contents: contents.into() };
        Self { file: Arc::new(file), function: 0 }
    }

    pub fn bytes(&self) -> &Bytes {
        self.file.whole.get_or_init(|| self.file.pieces.concat().into())
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::replace(path, |file| {
            files::check_file_size(self.size())?;
            self.file.pieces.iter().try_for_each(|piece| file.write_all(piece))?;
            file.sync_data()
        })
        .map_err(|cause| files::from_io_error(&cause).context(format!("cannot write {}", path.display())))
    }

    pub fn parts(&self) -> Parts {
        Parts {
            tensors: self.manifest().holds_tensors,
            program_cache: self.program_caches().next().is_some(),
        }
    }

    pub fn host_options(&self) -> &Bytes {
        &self.manifest().host_options
    }

    pub fn manifest(&self) -> &Manifest {
        let first = &self.file.manifest;
        self.function.checked_sub(1).map_or(first, |index| &first.other_functions[index])
    }

    /// There is at least one.
    pub fn functions(&self) -> impl Iterator<Item = Self> {
        (0..=self.file.manifest.other_functions.len()).map(|function| Self { function, ..self.clone() })
    }

    pub(super) fn size(&self) -> u64 {
        self.file.pieces.iter().map(|piece| piece.len() as u64).sum()
    }

    /// What lies at an offset from the first section.
    pub(super) fn content(&self, offset: u64, size: u64) -> Option<Literal> {
        let bytes = self.slice(offset, size)?;
        Some(self.file.contents.lock().entry((offset, size)).or_insert_with(|| Literal::new(bytes)).clone())
    }

    /// No section spans two pieces.
    fn slice(&self, offset: u64, size: u64) -> Option<Bytes> {
        if size == 0 {
            return Some(Bytes::new());
        }
        let mut offset = self.file.sections.checked_add(offset)?;
        for piece in &self.file.pieces {
            match offset.checked_sub(piece.len() as u64) {
                Some(further) => offset = further,
                None => return files::slice(piece, offset, size),
            }
        }
        None
    }
}

/// The oldest format whose readers would not misread the manifest. A reader of format 1 knows neither symbols nor
/// entries, so it always runs @main of the first function's program.
fn format_for(manifest: &Manifest) -> u32 {
    let needs_a_choice =
        !manifest.other_functions.is_empty() && !["", MAIN].contains(&manifest.entry.as_str());
    if manifest.symbol.is_empty() && !needs_a_choice { 1 } else { 2 }
}
