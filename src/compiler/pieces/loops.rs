//! Writes the loop that follows some recipes, and one more piece for what is left at the end of the axis.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::axis::Axis;
use super::cut::Cut;
use super::recipe::{Ending, Recipe};
use super::span::Span;
use crate::compiler::parts::cut_into_parts;
use crate::compiler::rewrite::NewGraph;
use crate::error::Result;
use crate::ir::{Node, NodeId, Op, Tensor, TensorType, Value};

/// The results of each recipe's sink.
pub fn build<'b>(recipes: &[Recipe], new: &NewGraph<'b>) -> Result<Vec<Vec<Tensor<'b>>>> {
    let inputs = recipes.iter().flat_map(Recipe::inputs).map(|input| Ok((input, new.tensor_ahead(input)?)));
    let body = Body {
        new,
        inputs: inputs.collect::<Result<_>>()?,
        cuts: recipes.iter().flat_map(|recipe| &recipe.cuts).map(|(&key, cut)| (key, cut)).collect(),
    };
    let mut sinks = Vec::new();
    for recipe in recipes {
        let node = new.old.node(recipe.sink);
        match &recipe.ending {
            Ending::Loop(cut) => sinks.push((node, cut)),
            Ending::Slice(axis, range) => {
                return Ok(vec![vec![body.slice(node, *axis, range.start, range.len())?]]);
            }
        }
    }

    let (size, most) = (recipes[0].size, recipes.iter().map(|recipe| recipe.length).max().unwrap_or(1));
    // Whole tiles, or at least whole quads.
    let step = [32, 4, 1].into_iter().find(|&step| most >= step).unwrap_or(1);
    let length = cut_into_parts(size, size.div_ceil(most / step * step), step).1;
    let (trips, left_over) = (size / length, size % length);
    let initial = sinks.iter().map(|&(node, cut)| body.initial(node, cut)).collect::<Result<Vec<_>>>()?;
    let mut state = new.builder.repeat(trips, &initial.concat(), |trip, state| {
        body.advance(&sinks, state, Span::numbered(trip, length, trips * length))
    })?;
    if left_over > 0 {
        state = body.advance(&sinks, &state, Span::at(trips * length, left_over))?;
    }
    Ok(sinks.iter().map(|(node, _)| state.drain(..node.types.len()).collect()).collect())
}

struct Body<'a, 'b> {
    new: &'a NewGraph<'b>,
    inputs: FxHashMap<Value, Tensor<'b>>,
    /// In the graph's order.
    cuts: BTreeMap<(NodeId, Option<Axis>), &'a Cut>,
}

type Built<'b> = FxHashMap<(NodeId, Option<Axis>), Vec<Tensor<'b>>>;

impl<'b> Body<'_, 'b> {
    fn slice(&self, node: &Node, axis: Axis, first: usize, length: usize) -> Result<Tensor<'b>> {
        let (Op::View(view), span) = (&node.op, Span::at(first, length)) else {
            unreachable!("{node} is not a slice")
        };
        let built = self.pieces(span)?;
        let indices = node.operands[1..].iter().map(|&index| self.piece(&built, index, None, span));
        let source = self.piece(&built, node.operands[0], Some(axis), span)?;
        source.view(&axis.narrow(view, first, length), &node.types[0].dims, indices.collect::<Result<_>>()?)
    }

    /// Zeros to put the pieces in or to add them to, or else a reduction's identities.
    fn initial(&self, node: &Node, cut: &Cut) -> Result<Vec<Tensor<'b>>> {
        let of_result = |(number, ty): (usize, &TensorType)| match (cut.result, &node.op) {
            (None, Op::Reduce { .. }) => {
                self.new.tensor_ahead(node.operands[node.types.len() + number])?.broadcast_to(&ty.dims)
            }
            (None, _) => self.new.builder.full(ty.element, &ty.dims, 0.0),
            (Some(axis), _) => self.new.builder.full(ty.element, &axis.dims(ty.count(), axis.size), 0.0),
        };
        node.types.iter().enumerate().map(of_result).collect()
    }

    /// The sinks' results after one more piece.
    fn advance(
        &self,
        sinks: &[(&Node, &Cut)],
        state: &[Tensor<'b>],
        span: Span<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (built, mut next) = (self.pieces(span)?, Vec::new());
        for &(node, cut) in sinks {
            let (so_far, pieces) =
                (&state[next.len()..][..node.types.len()], self.build(&built, node, cut, span)?);
            next.extend(match (cut.result, &node.op) {
                (None, Op::Reduce { combiner, .. }) => {
                    self.new.builder.map_graph(combiner, &[so_far, &pieces].concat())?
                }
                (None, _) => vec![so_far[0] + pieces[0]],
                _ => pieces
                    .iter()
                    .zip(so_far)
                    .map(|(&piece, &whole)| span.put(piece, whole))
                    .collect::<Result<_>>()?,
            });
        }
        Ok(next)
    }

    fn pieces(&self, span: Span<'b>) -> Result<Built<'b>> {
        let mut built = Built::default();
        for (&key, cut) in &self.cuts {
            let pieces = self.build(&built, self.new.old.node(key.0), cut, span)?;
            built.insert(key, pieces);
        }
        Ok(built)
    }

    fn build(&self, built: &Built<'b>, node: &Node, cut: &Cut, span: Span<'b>) -> Result<Vec<Tensor<'b>>> {
        let operand = |(&operand, &axis): (&Value, &Option<Axis>)| {
            let piece = self.piece(built, operand, axis, span)?;
            cut.operand_dims(node, &self.new.old.ty(operand).dims, span.length)
                .map_or(Ok(piece), |dims| piece.reshape(&dims))
        };
        let operands = node.operands.iter().zip(&cut.operands).map(operand).collect::<Result<Vec<_>>>()?;
        let builder = self.new.builder;
        builder.with_location(&node.location, || cut.build(builder, node, &operands, span))
    }

    fn piece(
        &self,
        built: &Built<'b>,
        value: Value,
        axis: Option<Axis>,
        span: Span<'b>,
    ) -> Result<Tensor<'b>> {
        match (built.get(&(value.node, axis)), axis) {
            (Some(pieces), _) => Ok(pieces[value.result as usize]),
            (None, Some(axis)) => span.of_stored(self.inputs[&value], axis),
            (None, None) => Ok(self.inputs[&value]),
        }
    }
}
