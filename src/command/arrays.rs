//! Arrays in files: NumPy's `.npy` and `.npz`, and safetensors.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use safetensors::tensor::TensorView;
use vkpjrt::error::{Code, Error, Result};
use vkpjrt::ir::{Element, Float, MemoryKind, TensorType};
use vkpjrt::runtime::{Buffer, Device, HostArray, Weights};
use vkpjrt::store::safetensors_dtype;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{at, invalid};

#[derive(Clone, Copy)]
pub enum Format {
    Npy,
    Npz,
    Safetensors,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().and_then(OsStr::to_str) {
            Some("npy") => Ok(Self::Npy),
            Some("npz") => Ok(Self::Npz),
            Some("safetensors") => Ok(Self::Safetensors),
            _ => Err(invalid(format!("{} is not a .npy, .npz or .safetensors file", path.display()))),
        }
    }
}

/// The arrays of `FILE`, or the one of `FILE:NAME`. An npz gives them as stored, safetensors by name.
pub fn read(device: &Device, input: &Path) -> Result<Vec<Buffer>> {
    let named = input.to_str().filter(|_| !input.exists()).and_then(|text| text.rsplit_once(':'));
    let (path, name) = named.map_or((input, None), |(file, name)| (Path::new(file), Some(name)));
    let upload = |bytes: &[u8]| from_npy(device, bytes).map_err(|cause| cause.context(input.display()));
    match Format::of(path)? {
        Format::Npy if name.is_some() => {
            Err(invalid(format!("{} holds one array, with no name", path.display())))
        }
        Format::Npy => Ok(vec![upload(&fs::read(path).map_err(at(path))?)?]),
        Format::Npz => {
            let mut archive = ZipArchive::new(File::open(path).map_err(at(path))?).map_err(at(path))?;
            let chosen = name.map(|name| {
                let index = archive.index_for_name(&format!("{name}.npy"));
                index.ok_or_else(|| invalid(format!("{} has no array named {name:?}", path.display())))
            });
            let indices = chosen.transpose()?.map_or(0..archive.len(), |index| index..index + 1);
            let read_one = |index| {
                let mut bytes = Vec::new();
                archive.by_index(index).map_err(at(path))?.read_to_end(&mut bytes).map_err(at(path))?;
                upload(&bytes)
            };
            indices.map(read_one).collect()
        }
        Format::Safetensors => {
            let weights = Weights::open(path)?;
            let names = name.map_or_else(|| weights.names().to_vec(), |name| vec![name.into()]);
            names.iter().map(|name| Buffer::from_weights(device, &weights, name)).collect()
        }
    }
}

/// The names are `result_0` and so on, padded with zeros so that they sort in order.
pub fn write(path: &Path, format: Format, results: &[Buffer]) -> Result<()> {
    let digits = results.len().saturating_sub(1).to_string().len();
    let names = (0..results.len()).map(|index| format!("result_{index:0digits$}"));
    match (format, results) {
        (Format::Npy, [result]) => fs::write(path, to_npy(result)?).map_err(at(path)),
        (Format::Npy, _) => {
            Err(invalid(format!("there are {} results: use .npz or .safetensors", results.len())))
        }
        (Format::Npz, _) => {
            let mut archive = ZipWriter::new(File::create(path).map_err(at(path))?);
            let options =
                SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
            for (name, result) in names.zip(results) {
                archive.start_file(format!("{name}.npy"), options).map_err(at(path))?;
                archive.write_all(&to_npy(result)?).map_err(at(path))?;
            }
            archive.finish().map(drop).map_err(at(path))
        }
        (Format::Safetensors, _) => {
            let failed = |cause| Error::new(Code::Unknown, format!("{}: {cause}", path.display()));
            let contents = results.iter().map(Buffer::to_vec).collect::<Result<Vec<_>>>()?;
            let mut views = Vec::new();
            for (ty, bytes) in results.iter().map(Buffer::ty).zip(&contents) {
                let dtype = safetensors_dtype(ty.element).ok_or_else(|| cannot_hold("safetensors", ty))?;
                views.push(TensorView::new(dtype, ty.dims.clone(), bytes).map_err(failed)?);
            }
            safetensors::serialize_to_file(names.zip(views), None, path).map_err(failed)
        }
    }
}

fn from_npy(device: &Device, mut bytes: &[u8]) -> Result<Buffer> {
    let header = npyz::NpyHeader::from_reader(&mut bytes);
    let header = header.map_err(|cause| invalid(format!("this is not a NumPy array: {cause}")))?;
    let description = header.dtype().descr();
    let element = Element::all().find(|&element| numpy_type(element).as_ref() == Some(&description));
    let element = element
        .ok_or_else(|| Error::new(Code::Unimplemented, format!("cannot read the dtype {description}")))?;
    let ty = TensorType { element, dims: header.shape().iter().map(|&size| size as usize).collect() };
    if ty.bytes() != bytes.len() as u64 {
        return Err(invalid(format!("{ty} has {} bytes, but the file holds {}", ty.bytes(), bytes.len())));
    }
    let strides: Vec<_> =
        header.strides().iter().map(|&stride| (stride as i64).wrapping_mul(element.bytes() as i64)).collect();
    Buffer::from_host(
        device,
        MemoryKind::Device,
        ty,
        HostArray { bytes, origin: 0, byte_strides: Some(&strides) },
    )
}

/// npyz writes only element types that are known at compile time.
fn to_npy(buffer: &Buffer) -> Result<Vec<u8>> {
    const MAGIC: &[u8] = b"\x93NUMPY\x02\x00";
    let ty = buffer.ty();
    let description = numpy_type(ty.element).ok_or_else(|| cannot_hold("NumPy", ty))?;
    let shape: String = ty.dims.iter().map(|size| format!("{size},")).collect();
    let header = format!("{{'descr': {description}, 'fortran_order': False, 'shape': ({shape})}}");
    let before = MAGIC.len() + size_of::<u32>();
    let width = (before + header.len() + 1).next_multiple_of(64) - before - 1;
    let header = format!("{header:width$}\n");
    Ok([MAGIC, &(header.len() as u32).to_le_bytes(), header.as_bytes(), &buffer.to_vec()?].concat())
}

/// With its quotes, as a header has it.
fn numpy_type(element: Element) -> Option<String> {
    let letter = match element {
        Element::Bool => 'b',
        Element::Signed(8..) => 'i',
        Element::Unsigned(8..) => 'u',
        Element::Float(Float::F16 | Float::F32 | Float::F64) => 'f',
        Element::Complex(_) => 'c',
        _ => return None,
    };
    let bytes = element.bytes();
    Some(format!("'{}{letter}{bytes}'", if bytes == 1 { '|' } else { '<' }))
}

fn cannot_hold(format: &str, ty: &TensorType) -> Error {
    Error::new(Code::Unimplemented, format!("a {format} file cannot hold {ty}"))
}
