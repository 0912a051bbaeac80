//! Layouts. Ours are all dense and row-major; a host may read a buffer back in another order.

use bytes::Bytes;

use super::abi::{In, InSlice, OutBytes, Shown, calls, structs};
use super::buffer::Buffer;
use super::client::Client;
use super::executable::Executable;
use super::topology::Topology;
use crate::boundary::{UserData, element, give};
use crate::error::{Result, ensure};
use crate::ir::{Element, Packing, Port, TensorType};

const TILED: u32 = 0;

structs!(
    // Hosts leave the sizes in these two unset.
    struct Buffer_MemoryLayout {
        _struct_size: usize,
        _extension_start: *const (),
        tiled: Buffer_MemoryLayout_Tiled,
        r#type: u32,
    }

    struct Buffer_MemoryLayout_Tiled {
        _struct_size: usize,
        _extension_start: *const (),
        minor_to_major: InSlice<i64>,
        _tile_dims: *const i64,
        _tile_dim_sizes: *const usize,
        num_tiles: usize,
    }
);

/// Where the host wants each element of a buffer.
pub struct HostOrder {
    element_bytes: usize,
    /// The size and the byte stride of each dimension, last first. Empty for row-major.
    axes: Vec<(usize, usize)>,
}

impl HostOrder {
    pub fn new(layout: Option<&Buffer_MemoryLayout>, ty: &TensorType) -> Result<Self> {
        let mut order = Self { element_bytes: ty.element.bytes(), axes: Vec::new() };
        let Some(layout) = layout else { return Ok(order) };
        let is_permutation = layout.r#type == TILED && layout.tiled.num_tiles == 0;
        ensure!(is_permutation, Unimplemented, "a layout with tiles or strides is not supported");
        let minor_to_major = layout.tiled.minor_to_major.get("minor_to_major")?;
        let all_axes = 0..ty.dims.len() as i64;
        if minor_to_major.iter().copied().eq(all_axes.clone().rev()) {
            return Ok(order);
        }
        ensure!(
            minor_to_major.len() == ty.dims.len()
                && all_axes.into_iter().all(|axis| minor_to_major.contains(&axis)),
            InvalidArgument,
            "{minor_to_major:?} is not an order of the dimensions of {ty}"
        );
        order.axes.resize(ty.dims.len(), (0, 0));
        let mut stride = order.element_bytes;
        for &axis in minor_to_major {
            let size = ty.dims[axis as usize];
            order.axes[axis as usize] = (size, stride);
            stride = stride.saturating_mul(size);
        }
        order.axes.reverse();
        Ok(order)
    }

    /// Puts the buffer's bytes from `offset` on in their places.
    ///
    /// # Safety
    /// `destination` has room for the whole buffer, and nothing else touches it.
    pub unsafe fn write(&self, destination: UserData, mut offset: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (place, room) = self.place(offset);
            let (run, rest) = bytes.split_at(room.min(bytes.len()));
            // SAFETY: the caller's promise; a place is a permuted offset, so it is within the buffer's size.
            unsafe {
                destination.0.cast::<u8>().add(place).copy_from_nonoverlapping(run.as_ptr(), run.len())
            };
            (offset, bytes) = (offset + run.len(), rest);
        }
    }

    /// Where the byte at `offset` goes, and how many from it on stay together.
    fn place(&self, offset: usize) -> (usize, usize) {
        if self.axes.is_empty() {
            return (offset, usize::MAX);
        }
        let (mut index, within) = (offset / self.element_bytes, offset % self.element_bytes);
        let mut place = within;
        for &(size, stride) in &self.axes {
            place += index % size * stride;
            index /= size;
        }
        (place, self.element_bytes - within)
    }
}

pub fn ensure_row_major(layout: Option<&Buffer_MemoryLayout>, ty: &TensorType) -> Result<()> {
    let is_row_major = HostOrder::new(layout, ty)?.axes.is_empty();
    ensure!(is_row_major, Unimplemented, "a buffer on a Vulkan device is always row-major");
    Ok(())
}

/// The Layouts extension's `PJRT_Layouts_MemoryLayout`.
pub struct RowMajor {
    rank: usize,
    /// Where elements share bytes. Hosts work out an array's size on the device from it.
    packed_bits: Option<usize>,
}

impl RowMajor {
    /// A type that we lack is refused when an array of it is made.
    fn of_code(code: u32, rank: usize) -> Self {
        Self::new(element::from_code(code).unwrap_or(Element::Token), rank)
    }

    fn new(element: Element, rank: usize) -> Self {
        Self { rank, packed_bits: (Packing::of(element) != Packing::None).then(|| element.device_bits()) }
    }
}

/// Boxed, so that this is the array of handles too.
pub fn port_layouts(ports: &[Port]) -> Box<[Box<RowMajor>]> {
    ports.iter().map(|port| Box::new(RowMajor::new(port.ty.element, port.ty.dims.len()))).collect()
}

calls!(
    fn Layouts_MemoryLayout_Destroy(layout: Option<Box<RowMajor>>) {
        layout.take();
    }

    fn Layouts_MemoryLayout_Serialize(layout: In<RowMajor>, serialized_bytes: OutBytes) {
        let RowMajor { rank, packed_bits } = *layout.get()?;
        let packing = packed_bits.map(|bits| format!(":E({bits})")).unwrap_or_default();
        let minor_to_major: Vec<_> = (0..rank).rev().map(|axis| axis.to_string()).collect();
        serialized_bytes.give(Bytes::from(format!("{{{}{packing}}}", minor_to_major.join(","))));
    }

    fn Layouts_PJRT_Client_GetDefaultLayout(
        _client: In<Client>,
        r#type: u32,
        dims: InSlice<i64>,
        layout: *mut RowMajor,
    ) {
        *layout = give(RowMajor::of_code(*r#type, dims.get("dims")?.len()));
    }

    fn Layouts_PJRT_Topology_GetDefaultLayout(
        _topology_description: In<Topology>,
        r#type: u32,
        dims: InSlice<i64>,
        layout: *mut RowMajor,
    ) {
        *layout = give(RowMajor::of_code(*r#type, dims.get("dims")?.len()));
    }

    fn Layouts_PJRT_Buffer_MemoryLayout(buffer: In<Buffer>, layout: *mut RowMajor) {
        let ty = buffer.get()?.core.ty();
        *layout = give(RowMajor::new(ty.element, ty.dims.len()));
    }

    fn Layouts_PJRT_Executable_GetOutputLayouts(
        executable: In<Executable>,
        num_outputs: usize,
        layouts: Shown<Box<RowMajor>>,
    ) {
        let all = &executable.get()?.results.layouts;
        (*num_outputs, *layouts) = (all.len(), Shown(all.as_ptr()));
    }

    fn Layouts_PJRT_Executable_GetParameterLayouts(
        executable: In<Executable>,
        num_parameters: usize,
        layouts: Shown<Box<RowMajor>>,
    ) {
        let all = &executable.get()?.parameters.layouts;
        (*num_parameters, *layouts) = (all.len(), Shown(all.as_ptr()));
    }
);
