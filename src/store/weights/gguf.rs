//! The tensors of a GGUF file, or of all the parts of a split one.
//!
//! A file is a header, metadata, a list of tensors, padding and then their data. It lists a tensor's fastest
//! axis first, so the axes are reversed. A quantised tensor is bytes: `Q8_0` weights of `[8, 64]` are `u8[8, 68]`.

use std::path::Path;

use bytes::Bytes;

use super::gguf_types::{Encoding, encoding};
use super::{Tensor, Tensors};
use crate::error::{Result, ensure, error};
use crate::ir::{Element, Literal, TensorType, little_endian};
use crate::store::files;

pub(super) const MAGIC: &[u8] = b"GGUF";

const USUAL_ALIGNMENT: u64 = 32;
const MOST_AXES: u32 = 64;
const DEEPEST_ARRAYS: usize = 16;

/// The types of metadata that are not numbers.
const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// One file.
struct Part {
    tensors: Tensors,
    /// Counted from zero.
    number: u64,
    parts: u64,
}

pub(super) fn read(path: &Path, file: &Bytes) -> Result<Tensors> {
    let Part { tensors, number, parts } = parse(path, file)?;
    if parts <= 1 {
        return Ok(tensors);
    }
    let ending = |number: u64| format!("-{:05}-of-{parts:05}.gguf", number.saturating_add(1));
    let stem = path.file_name().and_then(|name| name.to_str()?.strip_suffix(&ending(number)));
    let stem = stem.ok_or_else(|| {
        let (path, ending) = (path.display(), ending(number));
        error!(InvalidArgument, "{path} is one of {parts} parts, so its name must end in {ending}")
    })?;
    let mut all = Tensors::new();
    for number in 0..parts {
        let other = path.with_file_name(format!("{stem}{}", ending(number)));
        let file =
            super::map(&other).map_err(|cause| cause.context(format!("a part of {}", path.display())))?;
        let (part, other) = (parse(&other, &file)?, other.display());
        let is_in_place = (part.number, part.parts) == (number, parts);
        ensure!(is_in_place, InvalidArgument, "{other} is not the part that its name says");
        for (name, tensor) in part.tensors {
            ensure!(
                !all.contains_key(&name),
                InvalidArgument,
                "{name:?} is in {other} and in an earlier part"
            );
            all.insert(name, tensor);
        }
    }
    Ok(all)
}

/// For a file whose other parts, if it has any, cannot be found.
pub(super) fn read_whole(name: &Path, file: &Bytes) -> Result<Tensors> {
    let Part { tensors, parts, .. } = parse(name, file)?;
    ensure!(
        parts <= 1,
        InvalidArgument,
        "the weights are one of {parts} parts, which must be opened by a path"
    );
    Ok(tensors)
}

fn parse(path: &Path, file: &Bytes) -> Result<Part> {
    Part::parse(file).map_err(|cause| cause.context(format!("cannot read {} as GGUF", path.display())))
}

impl Part {
    fn parse(file: &Bytes) -> Result<Self> {
        let mut cursor = Cursor(file);
        ensure!(cursor.take(4)? == MAGIC, InvalidArgument, "it does not start with `GGUF`");
        let version = cursor.u32()?;
        ensure!(!matches!(version.swap_bytes(), 2 | 3), Unimplemented, "it is big-endian");
        ensure!(
            matches!(version, 2 | 3),
            Unimplemented,
            "it has version {version}, and only 2 and 3 are read"
        );
        let (tensor_count, metadata_count) = (cursor.u64()?, cursor.u64()?);

        let (mut alignment, mut number, mut parts) = (USUAL_ALIGNMENT, 0, 1);
        for _ in 0..metadata_count {
            let (key, kind) = (cursor.string()?, cursor.u32()?);
            match key {
                b"general.alignment" => alignment = cursor.number(kind)?,
                b"split.no" => number = cursor.number(kind)?,
                b"split.count" => parts = cursor.number(kind)?,
                _ => cursor.skip(kind, 1, 0)?,
            }
        }
        ensure!(
            alignment.is_power_of_two(),
            InvalidArgument,
            "its alignment, {alignment}, is no power of two"
        );

        let listed = (0..tensor_count).map(|_| Listed::parse(&mut cursor)).collect::<Result<Vec<_>>>()?;
        let data_start = ((file.len() - cursor.0.len()) as u64).next_multiple_of(alignment);
        let mut tensors = Tensors::new();
        for listed in listed {
            let (name, tensor) = (listed.name, listed.tensor(file, data_start)?);
            ensure!(
                tensors.insert(name.to_owned(), tensor).is_none(),
                InvalidArgument,
                "it has {name:?} twice"
            );
        }
        Ok(Self { tensors, number, parts })
    }
}

/// A tensor as the file lists it, but with its slowest axis first.
struct Listed<'a> {
    name: &'a str,
    dims: Vec<usize>,
    encoding: u32,
    offset: u64,
}

impl<'a> Listed<'a> {
    fn parse(cursor: &mut Cursor<'a>) -> Result<Self> {
        let name = str::from_utf8(cursor.string()?)
            .map_err(|_| error!(InvalidArgument, "the name of a tensor is not UTF-8"))?;
        let axes = cursor.u32()?;
        ensure!(
            axes <= MOST_AXES,
            InvalidArgument,
            "{name:?} has {axes} axes, over the limit of {MOST_AXES}"
        );
        let mut dims = (0..axes).map(|_| Ok(cursor.u64()? as usize)).collect::<Result<Vec<_>>>()?;
        dims.reverse();
        Ok(Self { name, dims, encoding: cursor.u32()?, offset: cursor.u64()? })
    }

    fn tensor(self, file: &Bytes, data_start: u64) -> Result<Tensor> {
        let Self { name, mut dims, .. } = self;
        let element = match encoding(self.encoding) {
            None => return Ok(Err(format!("its GGUF type, {}, is unknown", self.encoding))),
            Some(Encoding::Plain(element)) => element,
            Some(Encoding::Blocks { weights, bytes }) => {
                let row = dims.pop().unwrap_or(1);
                ensure!(
                    row.is_multiple_of(weights),
                    InvalidArgument,
                    "{name:?} has rows of {row}, which are not whole blocks of {weights}"
                );
                dims.push((row / weights).saturating_mul(bytes));
                Element::Unsigned(8)
            }
        };
        let ty = TensorType { element, dims };
        let content =
            files::slice(file, data_start.saturating_add(self.offset), ty.bytes()).ok_or_else(|| {
                error!(InvalidArgument, "it is truncated or damaged: {name:?} lies past its end")
            })?;
        Ok(Ok((ty, Literal::new(content))))
    }
}

/// What is left of the file. Every count is spent against it, so none can ask for more time or memory.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: u64) -> Result<&'a [u8]> {
        let taken = usize::try_from(count).ok().and_then(|count| self.0.split_off(..count));
        taken.ok_or_else(|| {
            error!(InvalidArgument, "it is truncated or damaged: its header runs past its end")
        })
    }

    fn u32(&mut self) -> Result<u32> {
        Ok(little_endian(self.take(4)?) as u32)
    }

    fn u64(&mut self) -> Result<u64> {
        Ok(little_endian(self.take(8)?))
    }

    fn string(&mut self) -> Result<&'a [u8]> {
        let length = self.u64()?;
        self.take(length)
    }

    fn number(&mut self, kind: u32) -> Result<u64> {
        Ok(little_endian(self.take(number_bytes(kind)?)?))
    }

    /// Passes over values of metadata, which are inside `depth` arrays.
    fn skip(&mut self, kind: u32, count: u64, depth: usize) -> Result<()> {
        ensure!(
            depth <= DEEPEST_ARRAYS,
            InvalidArgument,
            "its metadata has arrays over {DEEPEST_ARRAYS} deep"
        );
        match kind {
            STRING => (0..count).try_for_each(|_| self.string().map(drop)),
            ARRAY => (0..count).try_for_each(|_| {
                let (kind, count) = (self.u32()?, self.u64()?);
                self.skip(kind, count, depth + 1)
            }),
            _ => self.take(number_bytes(kind)?.saturating_mul(count)).map(drop),
        }
    }
}

fn number_bytes(kind: u32) -> Result<u64> {
    match kind {
        0 | 1 | 7 => Ok(1),
        2 | 3 => Ok(2),
        4..=6 => Ok(4),
        10..=12 => Ok(8),
        _ => Err(error!(InvalidArgument, "it is damaged: its metadata has the type {kind} for a number")),
    }
}
