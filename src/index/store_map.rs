//! Lets a product's kernel store its result as it is read, with no pass to transpose or trim it.
//!
//! For `transpose(a @ b)[:5]`, the product's element `(row, column)` goes to `(column, row)` if `column < 5`.

use super::{Index, Within};
use crate::ir::{Node, Op, View, row_major_strides};

/// The inverse of a chain of views that only permute axes and cut off their ends. The outermost is first.
#[derive(Clone, Default)]
pub struct StoreMap(Vec<Vec<Axis>>);

/// A view's axes are kept in the order that they have in its source.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    source_stride: usize,
    own_stride: usize,
}

impl StoreMap {
    /// The chain with one more view at its inner end, if that is such a view.
    pub fn through(&self, node: &Node) -> Option<Self> {
        let Op::View(View { offset: 0, strides, shifts }) = &node.op else { return None };
        let dims = &node.types[0].dims;
        let mut axes = Vec::new();
        for ((&size, &stride), own) in dims.iter().zip(strides).zip(row_major_strides(dims)) {
            if size > 1 {
                axes.push(Axis { size, source_stride: stride.try_into().ok()?, own_stride: own as usize });
            }
        }
        axes.sort_by_key(|axis| std::cmp::Reverse(axis.source_stride));
        let are_nested = axes.windows(2).all(|it| it[0].source_stride >= it[1].source_stride * it[1].size);
        (are_nested && shifts.is_empty() && axes.last()?.source_stride == 1)
            .then(|| Self([&self.0[..], &[axes]].concat()))
    }

    /// Where the outermost view has this element of the source, and the tests that it has it at all.
    pub fn of<'a>(&self, mut at: Index<'a>) -> (Index<'a>, Vec<Within<'a>>) {
        let mut tests = Vec::new();
        for axes in self.0.iter().rev() {
            let mut rest = at;
            at = rest.arena().constant(0);
            for axis in axes {
                let coordinate;
                (coordinate, rest) = rest.divide(axis.source_stride);
                let (coordinate, exists) = coordinate.confine(axis.size);
                tests.extend(exists);
                at = at + coordinate * axis.own_stride;
            }
            at = at.recombined();
        }
        (at, tests)
    }
}
