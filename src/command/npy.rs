//! One array in NumPy's `.npy` format. npyz reads only the header, since it needs elements' types at compile time.

use std::io::{self, Write};

use vkpjrt::boundary::guard;
use vkpjrt::error::{Code, Error, Result};
use vkpjrt::ir::{Element, Float, MemoryKind, TensorType};
use vkpjrt::runtime::{Buffer, Device, HostArray};

use crate::invalid;

pub fn read(device: &Device, mut file: Vec<u8>) -> Result<Buffer> {
    // npyz knows no `=`, the machine's own byte order.
    let header_size = file.iter().skip(10).position(|&byte| byte == b'}').map_or(0, |end| end + 10);
    if let Some(quote) = file[..header_size].windows(2).rposition(|pair| matches!(pair, [b'\'' | b'"', b'=']))
    {
        file[quote + 1] = b'<';
    }
    let mut rest = &file[..];
    // npyz may panic on a shape that overflows.
    let header =
        guard(|| npyz::NpyHeader::from_reader(&mut rest).map_err(|cause| invalid(cause.to_string())));
    let header = header.map_err(|cause| invalid(format!("this is not a NumPy array: {cause}")))?;
    let start = file.len() - rest.len();
    let bytes = &mut file[start..];

    let description = header.dtype().descr();
    // After the quote and the byte order, which NumPy lets any writer put on a single byte.
    let is_described =
        |&element: &Element| describe(element).is_some_and(|own| own.get(2..) == description.get(2..));
    let element = Element::all().find(is_described);
    let element = element.ok_or_else(|| unsupported(format!("cannot read the dtype {description}")))?;
    let ty = TensorType { element, dims: header.shape().iter().map(|&size| size as usize).collect() };
    if ty.bytes() != bytes.len() as u64 {
        return Err(invalid(format!("{ty} has {} bytes, but the file holds {}", ty.bytes(), bytes.len())));
    }
    if description.starts_with("'>") {
        let numbers = if matches!(element, Element::Complex(_)) { 2 } else { 1 };
        bytes.chunks_mut(element.bytes() / numbers).for_each(<[u8]>::reverse);
    }
    let strides: Vec<_> =
        header.strides().iter().map(|&stride| (stride as i64).wrapping_mul(element.bytes() as i64)).collect();
    let host = HostArray { bytes, origin: 0, byte_strides: Some(&strides) };
    Buffer::from_host(device, MemoryKind::Device, ty, host)
}

pub fn can_hold(element: Element) -> bool {
    describe(element).is_some()
}

/// Writes version 1.0, which every reader knows.
pub fn write(out: &mut impl Write, ty: &TensorType, bytes: &[u8]) -> io::Result<()> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let description = describe(ty.element).ok_or(io::ErrorKind::Unsupported)?;
    let shape: String = ty.dims.iter().map(|size| format!("{size},")).collect();
    let header = format!("{{'descr': {description}, 'fortran_order': False, 'shape': ({shape}), }}");
    let before = MAGIC.len() + size_of::<u16>();
    let width = (before + header.len() + 1).next_multiple_of(64) - before - 1;
    let header = format!("{header:width$}\n");
    let length = u16::try_from(header.len()).map_err(io::Error::other)?;
    [MAGIC, &length.to_le_bytes(), header.as_bytes(), bytes].iter().try_for_each(|part| out.write_all(part))
}

/// With its quotes, as a header has it.
fn describe(element: Element) -> Option<String> {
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

fn unsupported(message: String) -> Error {
    Error::new(Code::Unimplemented, format!("{message}; bf16 and the float8 types need a safetensors file"))
}
