//! Whether a group can take one more node, and what its anchor then is.
//!
//! A group grows from its outputs, so `relu(x @ w)` is elementwise until it meets the product.

use super::{Fusion, MOST_POSITIONS, Reader};
use crate::ir::{Element, Node, NodeId, Op};
use crate::kernels::Anchor;
use crate::kernels::gemm::Oriented;

/// Bounds the size of a kernel, and the depth of the recursion that generates it.
const MOST_MEMBERS: usize = 600;
const MOST_REDUCTIONS: usize = 6;
/// This many elements are cheaper to compute again than a dispatch is to start.
const FEW: u64 = 1024;
/// Attention computes its scores once for each tile of the values' columns.
const DEEPEST_SCORES: usize = 512;

impl Fusion<'_, '_> {
    /// Whether the reader's group can compute the node, and store it if need be. If so its anchor is updated.
    pub(super) fn admit(&mut self, id: NodeId, node: &Node, reader: Reader, stored: bool) -> bool {
        let (count, draft) = (node.types[0].count(), &self.drafts[reader.group]);
        let aligned = reader.at == draft.position && count == draft.count;
        if self.reads_destination(node, reader.group)
            || draft.members >= MOST_MEMBERS
            || (stored && node.op == Op::Keep)
        {
            return false;
        }
        let was_rows = matches!(draft.group.anchor, Anchor::Rows { .. });
        let can_store = aligned && !was_rows && !matches!(draft.group.anchor, Anchor::Single(_));
        if stored && !can_store {
            let anchor = self.as_output_of_rows(id, count, reader);
            return anchor.map(|anchor| self.drafts[reader.group].group.anchor = anchor).is_some();
        }
        let anchor = match (&node.op, &draft.group.anchor) {
            (Op::Matmul(_), Anchor::Elementwise) => {
                self.store_product(count, reader).then_some(Anchor::Matmul(id))
            }
            (Op::Attention { .. }, Anchor::Elementwise) => {
                self.store_product(count, reader).then_some(Anchor::Attention { node: id, scores: None })
            }
            (Op::Matmul(_), &Anchor::Attention { node, scores: None }) => self.as_scores(id, node, reader),
            (Op::FftPass(_), Anchor::Elementwise) => {
                let pair = self.indices.get(draft.position).divide(2).0;
                (aligned || (reader.at == pair.id && 2 * count == draft.count)).then_some(Anchor::Fft(id))
            }
            (Op::Matmul(_) | Op::Attention { .. } | Op::FftPass(_), _) => None,
            (&Op::Reduce { columns, .. }, _) => self.as_rows(count, columns, reader),
            _ => {
                let row_length = self.ancestry[id.index()].row_length.filter(|_| !aligned);
                let once_per_row = row_length.and_then(|columns| self.as_rows(count, columns, reader));
                let little_waste = reader.evaluations <= (count as u64 + count as u64 / 4).max(FEW);
                once_per_row.or_else(|| little_waste.then(|| draft.group.anchor.clone()))
            }
        };
        anchor.map(|anchor| self.drafts[reader.group].group.anchor = anchor).is_some()
    }

    /// Whether one group can compute the node at each of these positions, and no element much more than once.
    pub(super) fn admits_parts(&self, node: &Node, readers: &[Reader]) -> bool {
        let (group, count) = (readers[0].group, node.types[0].count() as u64);
        let evaluations = readers.iter().fold(0u64, |sum, reader| sum.saturating_add(reader.evaluations));
        (2..=MOST_POSITIONS).contains(&readers.len())
            && matches!(node.op, Op::Map(_))
            && evaluations <= count + count / 4
            && self.drafts[group].members + readers.len() <= MOST_MEMBERS
            && !self.reads_destination(node, group)
    }

    /// The anchor in which the group computes what follows from a reduction, and stores it for others too.
    /// So a layer norm whose gradient needs its mean, variance and centred input is still one kernel.
    fn as_output_of_rows(&self, id: NodeId, count: usize, reader: Reader) -> Option<Anchor> {
        let reduction = self.graph.node(self.ancestry[id.index()].last_anchor?);
        let Op::Reduce { columns, .. } = reduction.op else { return None };
        let (rows, draft) = (reduction.types[0].count(), &self.drafts[reader.group]);
        if count == rows {
            return self.as_rows(rows, columns, reader);
        }
        let has_these_rows = matches!(draft.group.anchor, Anchor::Rows { rows: own, columns: each, .. } if (own, each) == (rows, columns));
        let cell = if draft.count == count { Some(draft.position) } else { draft.cell };
        (has_these_rows && count == rows * columns && cell == Some(reader.at))
            .then(|| draft.group.anchor.clone())
    }

    /// The anchor in which the reader's group has rows of this length, and reads once for each row.
    fn as_rows(&self, rows: usize, columns: usize, reader: Reader) -> Option<Anchor> {
        let draft = &self.drafts[reader.group];
        let row_of = |cell| self.indices.get(cell).divide(columns).0.id;
        let is_own_row = match draft.count {
            count if count == rows => {
                reader.at == draft.position || draft.cell.map(row_of) == Some(reader.at)
            }
            count => count == rows * columns && reader.at == row_of(draft.position),
        };
        match &draft.group.anchor {
            _ if !is_own_row => None,
            Anchor::Elementwise => Some(Anchor::Rows { rows, columns, reductions: Vec::new() }),
            Anchor::Rows { rows: own_rows, columns: own_columns, reductions } => {
                ((*own_rows, *own_columns) == (rows, columns) && reductions.len() < MOST_REDUCTIONS)
                    .then(|| draft.group.anchor.clone())
            }
            _ => None,
        }
    }

    /// Whether the reader's outputs can be stored from the elements of a product. If so it notes where.
    fn store_product(&mut self, count: usize, reader: Reader) -> bool {
        let draft = &mut self.drafts[reader.group];
        // A kernel's size is judged by its outputs, so most of the product must be among them.
        let fits = if reader.at == draft.position { count == draft.count } else { count <= 2 * draft.count };
        let store_map = draft.store_map_at(reader.at).filter(|_| fits);
        store_map.map(|store_map| draft.group.store_map = store_map).is_some()
    }

    /// The anchor in which the logits are an elementwise function of this product, or of its transpose.
    fn as_scores(&self, node: NodeId, attention: NodeId, reader: Reader) -> Option<Anchor> {
        let output = Oriented::as_written(attention).shape(self.graph);
        let cell = self.indices.get(self.drafts[reader.group].cell?);
        let (row, key) = cell.divide(output.depth);
        let (batch, query) = row.divide(output.rows);
        let turned = ((batch * output.depth + key) * output.rows + query).recombined();
        let scores = [(false, cell), (true, turned)].into_iter().find_map(|(transposed, at)| {
            let shape = Oriented { node, transposed }.shape(self.graph);
            let fits = (shape.batch, shape.rows, shape.columns) == (output.batch, output.rows, output.depth)
                && shape.depth <= DEEPEST_SCORES;
            (fits && at.id == reader.at).then_some(Oriented { node, transposed })
        })?;
        let is_f32 = self.graph.ty(node.result(0)).element == Element::F32;
        is_f32.then_some(Anchor::Attention { node: attention, scores: Some(scores) })
    }
}
