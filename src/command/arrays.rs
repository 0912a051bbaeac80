//! The inputs and outputs of `run`: `.npy`, `.npz` and safetensors files.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use safetensors::tensor::TensorView;
use vkpjrt::error::{Code, Error, Result};
use vkpjrt::ir::{Port, TensorType};
use vkpjrt::runtime::{Buffer, Device, Weights};
use vkpjrt::store::safetensors_dtype;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::files::{self, at};
use crate::{invalid, npy};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Npy,
    Npz,
    Safetensors,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        match path.extension().and_then(OsStr::to_str).map(str::to_ascii_lowercase).as_deref() {
            Some("npy") => Ok(Self::Npy),
            Some("npz") => Ok(Self::Npz),
            Some("safetensors") => Ok(Self::Safetensors),
            _ => Err(invalid(format!("{} is not a .npy, .npz or .safetensors file", path.display()))),
        }
    }
}

/// What one input holds.
pub struct Arrays {
    pub buffers: Vec<Buffer>,
    /// Empty for a `.npy` file, and for an array that the user picked out as `FILE:NAME`.
    pub names: Vec<String>,
    /// Whether the file has no order of its own, so that they are sorted by name.
    pub is_sorted: bool,
}

/// The arrays of `FILE`, or the one of `FILE:NAME`. An npz gives them as stored, safetensors by name.
pub fn read(device: &Device, input: &Path) -> Result<Arrays> {
    let (path, name) = split_name(input);
    let upload = |file| npy::read(device, file).map_err(|cause| cause.context(input.display()));
    let (format, mut names) = (Format::of(path)?, Vec::new());
    let buffers = match format {
        Format::Npy if name.is_some() => {
            Err(invalid(format!("{} holds one array, with no name", path.display())))
        }
        Format::Npy => Ok(vec![upload(fs::read(path).map_err(at(path))?)?]),
        Format::Npz => {
            let mut archive = ZipArchive::new(File::open(path).map_err(at(path))?).map_err(at(path))?;
            let chosen = name.map(|name| {
                let index = archive.index_for_name(&format!("{name}.npy"));
                index.ok_or_else(|| invalid(format!("{} has no array named {name:?}", path.display())))
            });
            let indices = chosen.transpose()?.map_or(0..archive.len(), |index| index..index + 1);
            let read_one = |index| {
                let mut file = Vec::new();
                let stored_name =
                    archive.by_index(index).map_err(at(path))?.name().map_err(at(path))?.to_string();
                names.push(stored_name.strip_suffix(".npy").unwrap_or(&stored_name).to_owned());
                archive.by_index(index).map_err(at(path))?.read_to_end(&mut file).map_err(at(path))?;
                upload(file)
            };
            indices.map(read_one).collect()
        }
        Format::Safetensors => {
            let weights = Weights::open(path)?;
            names = name.map_or_else(|| weights.names().to_vec(), |name| vec![name.into()]);
            names.iter().map(|name| Buffer::from_weights(device, &weights, name)).collect()
        }
    }?;
    names.retain(|_| name.is_none());
    Ok(Arrays { buffers, names, is_sorted: format == Format::Safetensors })
}

/// Both a path and a name may hold colons, so the name starts at the first that follows a known extension.
fn split_name(input: &Path) -> (&Path, Option<&str>) {
    let text = input.to_str().filter(|_| !input.exists()).unwrap_or_default();
    let mut splits = text.match_indices(':').map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
    splits.find(|(path, _)| Format::of(path).is_ok()).unwrap_or((input, None))
}

/// The file for the results. Whatever can be refused is, before the program runs.
pub struct Output<'a> {
    path: &'a Path,
    format: Format,
}

impl<'a> Output<'a> {
    pub fn new(path: &'a Path) -> Result<Self> {
        files::check_output(path)?;
        Ok(Self { path, format: Format::of(path)? })
    }

    pub fn check_fits(&self, results: &[Port]) -> Result<()> {
        if self.format == Format::Npy && results.len() != 1 {
            return Err(invalid(format!("there are {} results: use .npz or .safetensors", results.len())));
        }
        let fits = |ty: &TensorType| match self.format {
            Format::Safetensors => safetensors_dtype(ty.element).is_some(),
            Format::Npy | Format::Npz => npy::can_hold(ty.element),
        };
        results.iter().find(|port| !fits(&port.ty)).map_or(Ok(()), |Port { ty, .. }| {
            Err(Error::new(
                Code::Unimplemented,
                format!("{}: this format cannot hold {ty}", self.path.display()),
            ))
        })
    }

    /// The names are `result_0` and so on, padded with zeros so that they sort in order.
    pub fn write(&self, results: &[Buffer]) -> Result<()> {
        let digits = results.len().saturating_sub(1).to_string().len();
        let named = |(index, result): (usize, &'_ Buffer)| {
            Ok(Array {
                name: format!("result_{index:0digits$}"),
                ty: result.ty().clone(),
                bytes: result.to_vec()?,
            })
        };
        let arrays = results.iter().enumerate().map(named).collect::<Result<Vec<_>>>()?;
        files::write(self.path, |file| match self.format {
            Format::Npy => arrays.iter().try_for_each(|array| npy::write(file, &array.ty, &array.bytes)),
            Format::Npz => write_npz(file, &arrays),
            Format::Safetensors => write_safetensors(file, &arrays),
        })
    }
}

struct Array {
    name: String,
    ty: TensorType,
    bytes: Vec<u8>,
}

fn write_npz(file: &mut File, arrays: &[Array]) -> io::Result<()> {
    let mut archive = ZipWriter::new(file);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for Array { name, ty, bytes } in arrays {
        archive.start_file(format!("{name}.npy"), options)?;
        npy::write(&mut archive, ty, bytes)?;
    }
    archive.finish()?;
    Ok(())
}

fn write_safetensors(file: &mut File, arrays: &[Array]) -> io::Result<()> {
    let mut views = Vec::new();
    for Array { name, ty, bytes } in arrays {
        let dtype = safetensors_dtype(ty.element).ok_or(io::ErrorKind::Unsupported)?;
        views.push((name, TensorView::new(dtype, ty.dims.clone(), bytes).map_err(io::Error::other)?));
    }
    file.write_all(&safetensors::serialize(views, None).map_err(io::Error::other)?)
}
