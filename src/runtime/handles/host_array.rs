//! An array in the host's memory, with any strides, and its copy into dense row-major order.

use crate::error::{Result, ensure, error};
use crate::ir::TensorType;

#[derive(Clone, Copy)]
pub struct HostArray<'a> {
    pub bytes: &'a [u8],
    /// Where in `bytes` the element with all indices zero is.
    pub origin: usize,
    /// May be negative or zero. `None` is dense and row-major.
    pub byte_strides: Option<&'a [i64]>,
}

impl HostArray<'_> {
    pub fn dense(bytes: &[u8]) -> HostArray<'_> {
        HostArray { bytes, origin: 0, byte_strides: None }
    }

    /// How many of the array's bytes lie before its first element, and how many it spans in all.
    pub fn extent(ty: &TensorType, byte_strides: Option<&[i64]>) -> Result<(usize, usize)> {
        let rank = byte_strides.map_or(ty.dims.len(), <[i64]>::len);
        ensure!(rank == ty.dims.len(), InvalidArgument, "{ty} needs {} strides, not {rank}", ty.dims.len());
        let (mut before, mut length) = (0u64, ty.bytes());
        if let Some(strides) = byte_strides.filter(|_| length > 0) {
            length = ty.element.bytes() as u64;
            for (&size, &stride) in ty.dims.iter().zip(strides) {
                let reach = stride.unsigned_abs().saturating_mul(size as u64 - 1);
                length = length.saturating_add(reach);
                before = before.saturating_add(if stride < 0 { reach } else { 0 });
            }
        }
        let length =
            isize::try_from(length).map_err(|_| error!(InvalidArgument, "{ty} spans too many bytes"))?;
        Ok((before as usize, length as usize))
    }

    pub(in crate::runtime) fn check(&self, ty: &TensorType) -> Result<()> {
        let (before, length) = Self::extent(ty, self.byte_strides)?;
        let end = self.origin.checked_sub(before).and_then(|start| start.checked_add(length));
        let given = self.bytes.len();
        let fits = if self.byte_strides.is_none() {
            end == Some(given)
        } else {
            end.is_some_and(|end| end <= given)
        };
        ensure!(fits, InvalidArgument, "{ty} spans {length} bytes, which do not match the {given} given");
        Ok(())
    }

    /// Fills `dense` with the row-major bytes from `offset` on. The array has been checked against the type.
    pub(in crate::runtime) fn gather(&self, ty: &TensorType, offset: usize, dense: &mut [u8]) {
        if dense.is_empty() {
            return;
        }
        let Some(strides) = self.byte_strides else {
            return dense.copy_from_slice(&self.bytes[self.origin + offset..][..dense.len()]);
        };
        let mut axes: Vec<_> =
            ty.dims.iter().copied().zip(strides.iter().map(|&stride| stride as isize)).collect();
        axes.retain(|&(size, _)| size > 1);
        // Inner axes that are dense already join into one stretch of bytes.
        let mut stretch = ty.element.bytes();
        while let Some((size, _)) = axes.pop_if(|(_, stride)| *stride == stretch as isize) {
            stretch *= size;
        }
        self.gather_part(&axes, self.origin, ty.bytes() as usize, offset, dense);
    }

    /// The part from `offset` on, of the subarray of `whole` bytes whose first element is at `start`.
    fn gather_part(
        &self,
        axes: &[(usize, isize)],
        start: usize,
        whole: usize,
        offset: usize,
        dense: &mut [u8],
    ) {
        let [(size, stride), inner @ ..] = axes else {
            return dense.copy_from_slice(&self.bytes[start + offset..][..dense.len()]);
        };
        let (row, mut rest, mut offset) = (whole / size, dense, offset);
        while !rest.is_empty() {
            let start = start.wrapping_add_signed((offset / row) as isize * stride);
            let rows = if offset.is_multiple_of(row) { rest.len() / row } else { 0 };
            let length = if rows > 0 { rows * row } else { (row - offset % row).min(rest.len()) };
            let (part, later) = rest.split_at_mut(length);
            match rows {
                0 => self.gather_part(inner, start, row, offset % row, part),
                _ => self.gather_axes(&[&[(rows, *stride)], inner].concat(), start, part),
            }
            (rest, offset) = (later, offset + length);
        }
    }

    fn gather_axes(&self, axes: &[(usize, isize)], start: usize, dense: &mut [u8]) {
        let [(size, stride), inner @ ..] = axes else {
            return dense.copy_from_slice(&self.bytes[start..][..dense.len()]);
        };
        let starts = (0..*size).map(|index| start.wrapping_add_signed(index as isize * stride));
        match (inner, dense.len() / size) {
            ([], 1) => self.gather_elements::<1>(starts, dense),
            ([], 2) => self.gather_elements::<2>(starts, dense),
            ([], 4) => self.gather_elements::<4>(starts, dense),
            ([], 8) => self.gather_elements::<8>(starts, dense),
            (_, part) => {
                dense
                    .chunks_exact_mut(part)
                    .zip(starts)
                    .for_each(|(to, start)| self.gather_axes(inner, start, to));
            }
        }
    }

    /// With the size known, each copy is one load and one store.
    fn gather_elements<const SIZE: usize>(&self, starts: impl Iterator<Item = usize>, dense: &mut [u8]) {
        for (to, start) in dense.as_chunks_mut::<SIZE>().0.iter_mut().zip(starts) {
            to.copy_from_slice(&self.bytes[start..][..SIZE]);
        }
    }
}
