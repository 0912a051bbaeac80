//! A panel of one operand in shared memory, from which matrix units load their tiles.
//!
//! It keeps the order that the operand has in memory, so both the loads and the stores are whole quads.

use super::{LEFT, Product};
use crate::index::{Index, Within};
use crate::ir::Element;
use crate::spirv::{self, Layout, MatrixMemory, MatrixOperand};

/// The gap between the lines of a panel, which spreads them over the banks.
pub const GAP_BYTES: usize = 16;
/// The most quads that a thread has on their way during a copy.
const IN_FLIGHT: usize = 8;

/// The shared memory for a panel of `[lines, depth]`, in either order.
pub fn most_bytes([lines, depth]: [usize; 2], input: Element) -> usize {
    lines * depth * input.bytes() + lines.max(depth) * GAP_BYTES
}

pub(in crate::kernels) struct Panel<'e, 't, 'c> {
    product: Product<'e, 't, 'c>,
    side: usize,
    /// Lines and depth.
    size: [usize; 2],
    memory: MatrixMemory<'c>,
}

impl<'e, 't, 'c> Panel<'e, 't, 'c> {
    pub fn new(
        product: &Product<'e, 't, 'c>,
        side: usize,
        size: [usize; 2],
        memory: MatrixMemory<'c>,
    ) -> Self {
        Self { product: *product, side, size, memory }
    }

    /// Loads a thread's quads of the panel whose corner is at this line and depth.
    pub fn fetch(
        &self,
        thread: Index<'t>,
        batch: Index<'t>,
        corner: [Index<'t>; 2],
    ) -> Vec<spirv::Value<'c>> {
        let quads = (0..self.turns()).map(|turn| self.own_quad(thread, thread.arena().constant(turn)));
        quads.map(|(quad, _)| self.load(batch, corner, quad)).collect()
    }

    pub fn publish(&self, thread: Index<'t>, fetched: Vec<spirv::Value<'c>>) {
        for (turn, packed) in fetched.into_iter().enumerate() {
            self.store(self.own_quad(thread, thread.arena().constant(turn)), packed);
        }
    }

    /// Fetches and publishes, a few quads at a time.
    pub fn copy(&self, thread: Index<'t>, batch: Index<'t>, corner: [Index<'t>; 2]) {
        let trips = self.turns().div_ceil(IN_FLIGHT);
        let each = self.turns().div_ceil(trips);
        self.product.emitter.repeat(trips, |trip| {
            let quads: Vec<_> = (0..each).map(|turn| self.own_quad(thread, trip * each + turn)).collect();
            let fetched: Vec<_> = quads.iter().map(|&(quad, _)| self.load(batch, corner, quad)).collect();
            quads.into_iter().zip(fetched).for_each(|(quad, packed)| self.store(quad, packed));
        });
    }

    /// The unit's tile from this line and depth.
    pub fn matrix(&self, line: Index<'t>, depth: Index<'t>) -> MatrixOperand<'c> {
        self.matrix_on(self.side, line, depth)
    }

    /// The same as an operand on either side. In the transposed product, the sides are swapped.
    pub fn matrix_on(&self, side: usize, line: Index<'t>, depth: Index<'t>) -> MatrixOperand<'c> {
        let is_by_rows = self.is_along_depth() == (side == LEFT);
        let layout = if is_by_rows { Layout::RowMajor } else { Layout::ColumnMajor };
        let load = if side == LEFT { MatrixMemory::load_left } else { MatrixMemory::load_right };
        load(self.memory, self.product.emitter.number(self.place(line, depth)), self.pitch() as u32, layout)
    }

    fn load(&self, batch: Index<'t>, corner: [Index<'t>; 2], quad: Index<'t>) -> spirv::Value<'c> {
        self.memory.pack(self.product.load_quad(self.side, batch, corner, self.size, quad))
    }

    fn store(&self, (quad, exists): (Index<'t>, Option<Within<'t>>), packed: spirv::Value<'c>) {
        let (emitter, [line, depth]) =
            (self.product.emitter, self.product.quad_origin(self.side, self.size, quad));
        let at = emitter.number(self.place(line, depth).divide(4).0);
        emitter.when(emitter.all_hold(exists), || self.memory.store(at, packed));
    }

    /// A thread takes as many neighbouring quads in a row as it can load at once.
    fn own_quad(&self, thread: Index<'t>, turn: Index<'t>) -> (Index<'t>, Option<Within<'t>>) {
        let layout = self.product.layout(self.side);
        let at_once = if layout.aligned { layout.vector / 4 } else { 1 };
        let counts = [at_once, self.turns(), self.fast_size() / 4];
        let together = 1 << counts.map(usize::trailing_zeros).into_iter().fold(u32::MAX, u32::min);
        let ((round, place), threads) = (turn.divide(together), self.product.emitter.shader.workgroup_size);
        let (first, exists) = (round * threads + thread).confine(self.quads() / together);
        (first * together + place, exists)
    }

    /// The panel's size along the axis on which memory is contiguous.
    fn fast_size(&self) -> usize {
        self.size[usize::from(self.is_along_depth())]
    }

    fn quads(&self) -> usize {
        self.size[0] * self.size[1] / 4
    }

    fn turns(&self) -> usize {
        self.quads().div_ceil(self.product.emitter.shader.workgroup_size)
    }

    fn is_along_depth(&self) -> bool {
        self.product.layout(self.side).along_depth
    }

    fn place(&self, line: Index<'t>, depth: Index<'t>) -> Index<'t> {
        if self.is_along_depth() { line * self.pitch() + depth } else { depth * self.pitch() + line }
    }

    fn pitch(&self) -> usize {
        self.fast_size() + GAP_BYTES / self.memory.input().bytes()
    }
}
