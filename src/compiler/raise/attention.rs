//! Makes a product whose operand is a softmax into one operation.
//!
//! Its queries are put in the order that the scores have them. With grouped heads the two products often
//! disagree, as in `[head, token]` and `[token, head]`, and then no kernel could compute both.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::mask::ViewedCondition;
use super::path::{Path, Viewed};
use super::softmax::{Factor, Matcher, Softmax};
use crate::compiler::pieces::is_worth_recomputing;
use crate::compiler::rewrite::{NewGraph, Rule};
use crate::error::Result;
use crate::index::{Index, Indices};
use crate::ir::{
    self, Binary, Element, Graph, MatmulShape, Node, NodeId, Op, ScalarOp, Tensor, TensorType, Value, pick,
};
use crate::kernels::gemm::Oriented;

pub struct FindAttention;

pub struct Attention {
    /// As `[queries, keys] x [keys, columns]`.
    product: Oriented,
    /// The axes of the batch and then of the queries, and the order in which the scores have them.
    axes: Vec<usize>,
    batch_rank: usize,
    order: Vec<usize>,
    logits: Viewed,
    conditions: Vec<ViewedCondition>,
    factors: Vec<ViewedFactor>,
    softmax: ir::Softmax,
    /// Where the program divides by the sum after the product, the way from that to the product.
    late_division: Option<Viewed>,
}

enum ViewedFactor {
    By(Binary, Viewed),
    Unless(ViewedCondition),
}

impl Rule for FindAttention {
    type Match = Attention;

    fn find(&self, graph: &Graph, readers: &[usize], id: NodeId) -> Option<Attention> {
        let (node, indices) = (graph.node(id), Indices::default());
        let both_ways = |node: NodeId| {
            let is_product = matches!(graph.node(node).op, Op::Matmul(_))
                && graph.ty(node.result(0)).element == Element::F32;
            [false, true]
                .map(|transposed| Oriented { node, transposed })
                .into_iter()
                .filter(move |_| is_product)
        };
        if node.op != Op::Map(ScalarOp::Binary(Binary::Divide)) {
            return both_ways(id).find_map(|product| Attention::of(graph, readers, id, product, false));
        }
        let quotient = Path::new(graph, id.result(0), indices.position(&node.types[0].dims));
        let [dividend, divisor] = quotient.operands(ScalarOp::Binary(Binary::Divide))?;
        let dividend = dividend.past_roundings();
        let product =
            both_ways(dividend.value.node).find(|&product| is_sum_of_row(&divisor, product, dividend.at))?;
        Some(Attention {
            late_division: Some(dividend.viewed()),
            ..Attention::of(graph, readers, id, product, true)?
        })
    }

    fn apply<'b>(&self, found: Attention, node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>> {
        let result = found.build(new)?;
        Ok(vec![match found.late_division {
            Some(views) => views.in_place_of_value(result, new)?.convert(node.types[0].element),
            None => result,
        }])
    }
}

/// The position in a product's left operand.
fn weight_at<'a>(product: Oriented, shape: MatmulShape, [batch, query, key]: [Index<'a>; 3]) -> Index<'a> {
    match product.transposed {
        false => (batch * shape.rows + query) * shape.depth + key,
        true => (batch * shape.depth + key) * shape.rows + query,
    }
}

/// Whether the path leads to the sum of the weights that this element of the product is made with.
fn is_sum_of_row<'a>(sum: &Path<'a>, product: Oriented, at: Index<'a>) -> bool {
    let (graph, shape) = (sum.graph, product.shape(sum.graph));
    let (batch, rest) = at.divide(shape.rows * shape.columns);
    let query = if product.transposed { rest.divide(shape.rows).1 } else { rest.divide(shape.columns).0 };
    let matcher = Matcher { key: at.arena().variable(shape.depth), keys: shape.depth, cells: 0 };
    let at = weight_at(product, shape, [batch, query, matcher.key]).recombined();
    let weight = Path::new(graph, product.operands(graph)[0], at).past_roundings();
    let term = matcher.reduced(sum, |combiner| combiner.as_commutative_op() == Some(Binary::Add));
    term.is_some_and(|term| term.end() == weight.end())
}

/// The tensor's axes that lie between these two strides, or one axis if they do not add up to that.
fn axes_between(dims: &[usize], inner: usize, size: usize) -> Vec<usize> {
    let strides = ir::row_major_strides(dims).into_iter().map(|stride| stride as usize);
    let is_between = |&(&length, stride): &(&usize, usize)| {
        length > 1 && stride >= inner && stride * length <= inner * size
    };
    let axes: Vec<_> = dims.iter().zip(strides).filter(is_between).map(|(&length, _)| length).collect();
    if ir::element_count(&axes) == size { axes } else { vec![size] }
}

impl Attention {
    /// `None` unless the product's left operand is a softmax. `root` is the node that the attention would
    /// replace.
    fn of(
        graph: &Graph,
        readers: &[usize],
        root: NodeId,
        product: Oriented,
        divides_late: bool,
    ) -> Option<Self> {
        let (shape, [weights, values], indices) =
            (product.shape(graph), product.operands(graph), Indices::default());
        let (dims, cells) = (&graph.ty(weights).dims, graph.ty(weights).count());
        let batch_axes = axes_between(dims, shape.rows * shape.depth, shape.batch);
        let query_axes = axes_between(dims, if product.transposed { 1 } else { shape.depth }, shape.rows);
        // The first variable is spare, so that the key's has a number above that of a constant.
        let [_, batch, query] = [&[1], &batch_axes[..], &query_axes].map(|axes| indices.position(axes));
        let matcher = Matcher { key: indices.variable(shape.depth), keys: shape.depth, cells };
        let start = Path::new(graph, weights, weight_at(product, shape, [batch, query, matcher.key]));
        let Softmax { logits, mask, factors, zeroes_empty_rows, rounding } =
            if divides_late { matcher.powers(&start) } else { matcher.weights(&start) }?;

        // What else reads the softmax, as a gradient does, computes it again in pieces if it is large.
        let is_private = is_read_only_by(graph, readers, root, logits.past_roundings().value);
        (is_private || is_worth_recomputing(cells, graph.ty(values).count())).then_some(())?;

        let scores = logits.product(cells).map(|scores| scores.at.sum().terms).unwrap_or_default();
        let variables: Vec<_> =
            [batch, query].iter().flat_map(|index| index.sum().terms).map(|term| term.0).collect();
        let (axes, batch_rank) = ([&batch_axes[..], &query_axes].concat(), batch_axes.len());
        let mut order: Vec<_> = (0..axes.len()).collect();
        order.sort_by_key(|&axis| {
            (
                axis >= batch_rank,
                Reverse(scores.iter().find(|term| term.0 == variables[axis]).map(|term| term.1)),
            )
        });
        let viewed = |factor| match factor {
            Factor::By(op, path) => ViewedFactor::By(op, Path::viewed(&path)),
            Factor::Unless(condition) => ViewedFactor::Unless(condition.viewed()),
        };
        Some(Self {
            product,
            axes,
            batch_rank,
            order,
            logits: mask.logits.viewed(),
            conditions: mask.conditions.iter().map(|condition| condition.viewed()).collect(),
            factors: factors.into_iter().map(viewed).collect(),
            softmax: ir::Softmax {
                weights: rounding,
                hidden_logit: (mask.hidden_logit as f32).to_bits(),
                zeroes_empty_rows,
            },
            late_division: None,
        })
    }

    /// What the product would be, in its own order.
    fn build<'b>(&self, new: &NewGraph<'b>) -> Result<Tensor<'b>> {
        let (builder, shape) = (new.builder, self.product.shape(new.old));
        let MatmulShape { batch, rows, columns, depth } = shape;
        let upright = |tensor: Tensor<'b>, [slow, fast]: [usize; 2]| match self.product.transposed {
            true => tensor.reshape(&[batch, fast, slow])?.transpose(&[0, 2, 1]),
            false => Ok(tensor),
        };
        let reordered = |tensor: Tensor<'b>, rank: usize, last: usize| {
            tensor
                .reshape(&[&self.axes[..rank], &[last]].concat())?
                .transpose(&[&self.order[..rank], &[rank]].concat())
        };
        let by_cell =
            |tensor: Result<Tensor<'b>>| reordered(upright(tensor?, [rows, depth])?, self.axes.len(), depth);

        let logits = by_cell(self.logits.tensor(new))?.convert(Element::F32);
        let [mut visible, mut factors] =
            [Element::Bool, Element::F32].map(|it| builder.full(it, &logits.dims(), 1.0));
        for condition in &self.conditions {
            visible = Ok(visible? & by_cell(condition.tensor(new))?);
        }
        for factor in &self.factors {
            factors = Ok(match factor {
                ViewedFactor::By(op, by) => {
                    factors?.binary(*op, by_cell(by.tensor(new))?.convert(Element::F32))
                }
                ViewedFactor::Unless(condition) => {
                    factors?.replace_where(!by_cell(condition.tensor(new))?, 0.0)
                }
            });
        }
        let values = upright(new.tensor(self.product.operands(new.old)[1]), [depth, columns])?;
        let values = match self.order[..self.batch_rank].is_sorted() {
            true => values,
            false => reordered(values, self.batch_rank, depth * columns)?,
        };
        let ty = TensorType::new(Element::F32, &[&pick(&self.axes, &self.order)[..], &[columns]].concat());
        let op = Op::Attention { shape, softmax: self.softmax };
        let result = builder.node(op, &[logits, values, visible?, factors?], vec![ty])?[0];
        // Putting the axes back is the broadcast that sends each to where it came from.
        let (dims, order) =
            ([&self.axes[..], &[columns]].concat(), [&self.order[..], &[self.axes.len()]].concat());
        upright(result.broadcast(&dims, &order)?, [columns, rows])
    }
}

/// Whether all that lies between the logits and the root is read by nothing else. If not, it is computed anyway.
fn is_read_only_by(graph: &Graph, readers: &[usize], root: NodeId, logits: Value) -> bool {
    // The nodes that depend on the logits, with how often the others among them read each.
    let mut reads = FxHashMap::from_iter([(logits.node, 0)]);
    let between = || (logits.node.0 + 1..=root.0).map(NodeId);
    for id in between() {
        if graph.node(id).operands.iter().any(|operand| reads.contains_key(&operand.node)) {
            reads.insert(id, 0);
        }
    }
    for id in between().rev() {
        let Some(&count) = reads.get(&id).filter(|&&count| count > 0 || id == root) else { continue };
        if id != root && count != readers[id.index()] {
            return false;
        }
        for operand in &graph.node(id).operands {
            reads.entry(operand.node).and_modify(|count| *count += 1);
        }
    }
    true
}
