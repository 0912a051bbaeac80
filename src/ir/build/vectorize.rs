//! Runs a graph for many arguments at once, as `vmap` does.
//!
//! Each value that depends on the arguments gains a first axis of lanes. So `table[i] + sum(x * weights)`
//! becomes a gather, and a sum over rows. An operation that has no rule here is run in a loop over the lanes.

use super::{Builder, Tensor, map_all};
use crate::error::Result;
use crate::ir::{Binary, Element, Graph, MatmulShape, Node, Op, TensorType, View};

/// Each argument and result has a first axis of `lanes`. The graph's later parameters are `shared`.
pub(super) fn vectorized<'b>(
    builder: &'b Builder,
    graph: &Graph,
    lanes: usize,
    arguments: &[Tensor<'b>],
    shared: &[Tensor<'b>],
) -> Result<Vec<Tensor<'b>>> {
    let vectorizer = Vectorizer { builder, lanes };
    if lanes == 0 {
        let empty = |ty: TensorType| builder.full(ty.element, &ty.dims, 0.0);
        return graph.results().iter().map(|&it| empty(vectorizer.with_lanes(graph.ty(it)))).collect();
    }
    let shared: Vec<_> = shared.iter().map(|&tensor| Lanes { tensor, vary: false }).collect();
    vectorizer.run(graph, &[varying(arguments), shared].concat())
}

#[derive(Clone, Copy)]
struct Lanes<'b> {
    tensor: Tensor<'b>,
    /// Whether the lanes differ. If not, the tensor has no axis for them.
    vary: bool,
}

struct Vectorizer<'b> {
    builder: &'b Builder,
    lanes: usize,
}

impl<'b> Vectorizer<'b> {
    fn run(&self, graph: &Graph, arguments: &[Lanes<'b>]) -> Result<Vec<Tensor<'b>>> {
        let mut values: Vec<Vec<Lanes<'b>>> = Vec::new();
        for (_, node) in graph.nodes() {
            let operands: Vec<_> =
                node.operands.iter().map(|it| values[it.node.index()][it.result as usize]).collect();
            values.push(self.builder.with_precision(node.precision, || -> Result<_> {
                if let Op::Parameter(index) = node.op {
                    return Ok(vec![arguments[index]]);
                }
                if operands.iter().any(|operand| operand.vary) {
                    return Ok(varying(&self.node(node, &operands)?));
                }
                let tensors: Vec<_> = operands.iter().map(|operand| operand.tensor).collect();
                let results = self.builder.node(node.op.clone(), &tensors, node.types.clone())?;
                Ok(results.into_iter().map(|tensor| Lanes { tensor, vary: false }).collect())
            })?);
        }
        graph.results().iter().map(|it| self.spread(values[it.node.index()][it.result as usize])).collect()
    }

    fn node(&self, node: &Node, operands: &[Lanes<'b>]) -> Result<Vec<Tensor<'b>>> {
        let types: Vec<_> = node.types.iter().map(|ty| self.with_lanes(ty)).collect();
        let are_shared_from = |first: usize| operands[first..].iter().all(|operand| !operand.vary);
        let leading = |first: usize, rest: &[usize]| [&[first], rest].concat();
        // The operation, and how many of its operands get lanes.
        let (op, spread) = match &node.op {
            Op::Map(_) | Op::Keep | Op::Scan { .. } | Op::Sort { .. } => (node.op.clone(), operands.len()),
            Op::Reduce { .. } if are_shared_from(types.len()) => (node.op.clone(), types.len()),
            Op::Pad { low, step } if are_shared_from(1) => {
                (Op::Pad { low: leading(0, low), step: leading(1, step) }, 1)
            }
            &Op::Concatenate { axis } => (Op::Concatenate { axis: axis + 1 }, operands.len()),
            &Op::Matmul(shape) => (Op::Matmul(MatmulShape { batch: self.lanes * shape.batch, ..shape }), 2),
            Op::Update(view) => (Op::Update(self.view(view, node.types[0].count())), operands.len()),
            Op::View(view) => {
                let Lanes { tensor, vary } = operands[0];
                let view = self.view(view, if vary { tensor.count() / self.lanes } else { 0 });
                return Ok(vec![tensor.view(&view, &types[0].dims, self.spread_all(&operands[1..])?)?]);
            }
            // A lane also runs what it then discards, where an inner loop might never end.
            Op::Case { branches } if !holds_a_loop(&node.op) => {
                let index = self.spread(operands[0])?;
                let mut chosen = self.run(&branches[branches.len() - 1], &operands[1..])?;
                for (number, branch) in branches.iter().enumerate().take(branches.len() - 1) {
                    chosen = choose(index.equal(number as f64), &self.run(branch, &operands[1..])?, &chosen)?;
                }
                return Ok(chosen);
            }
            Op::While { condition, body } if !holds_a_loop(&node.op) => {
                let (initial, captured) = operands.split_at(types.len());
                let run =
                    |graph, state: &[Tensor<'b>]| self.run(graph, &[&varying(state), captured].concat());
                return self.builder.while_loop(
                    &self.spread_all(initial)?,
                    |state| run(condition, state)?[0].reduce(Binary::Or, &[0]),
                    |state| choose(run(condition, state)?[0], &run(body, state)?, state),
                );
            }
            _ => return self.one_at_a_time(node, operands, &types),
        };
        let mut tensors = self.spread_all(&operands[..spread])?;
        tensors.extend(operands[spread..].iter().map(|operand| operand.tensor));
        self.builder.node(op, &tensors, types)
    }

    fn one_at_a_time(
        &self,
        node: &Node,
        operands: &[Lanes<'b>],
        types: &[TensorType],
    ) -> Result<Vec<Tensor<'b>>> {
        let builder = self.builder;
        let unwritten = types.iter().map(|ty| builder.full(ty.element, &ty.dims, 0.0));
        builder.repeat(self.lanes, &unwritten.collect::<Result<Vec<_>>>()?, |lane, results| {
            let starts = |rank| [vec![lane], vec![builder.scalar(Element::I32, 0.0); rank]].concat();
            let own = |&Lanes { tensor, vary }: &Lanes<'b>| {
                if !vary {
                    return Ok(tensor);
                }
                let dims = &tensor.dims()[1..];
                tensor.dynamic_slice(&starts(dims.len()), &[&[1], dims].concat())?.reshape(dims)
            };
            let operands = operands.iter().map(own).collect::<Result<Vec<_>>>()?;
            let made = builder.node(node.op.clone(), &operands, node.types.clone())?;
            let write = |(result, made): (&Tensor<'b>, Tensor<'b>)| {
                result.dynamic_update_slice(
                    made.reshape(&[&[1], &made.dims()[..]].concat())?,
                    &starts(made.rank()),
                )
            };
            results.iter().zip(made).map(write).collect()
        })
    }

    /// The view with an axis of lanes, each of which is `stride` after the one before.
    fn view(&self, view: &View, stride: usize) -> View {
        let stride = if self.lanes > 1 { stride as i64 } else { 0 };
        View { strides: [&[stride], &view.strides[..]].concat(), ..view.clone() }
    }

    fn with_lanes(&self, ty: &TensorType) -> TensorType {
        TensorType::new(ty.element, &[&[self.lanes], &ty.dims[..]].concat())
    }

    fn spread(&self, Lanes { tensor, vary }: Lanes<'b>) -> Result<Tensor<'b>> {
        if vary { Ok(tensor) } else { tensor.broadcast_to(&self.with_lanes(&tensor.ty()).dims) }
    }

    fn spread_all(&self, values: &[Lanes<'b>]) -> Result<Vec<Tensor<'b>>> {
        values.iter().map(|&value| self.spread(value)).collect()
    }
}

fn varying<'b>(tensors: &[Tensor<'b>]) -> Vec<Lanes<'b>> {
    tensors.iter().map(|&tensor| Lanes { tensor, vary: true }).collect()
}

/// By a condition for each lane.
fn choose<'b>(
    condition: Tensor<'b>,
    on_true: &[Tensor<'b>],
    on_false: &[Tensor<'b>],
) -> Result<Vec<Tensor<'b>>> {
    let conditions = map_all(on_true, |value| condition.broadcast(&value.dims(), &[0]))?;
    Ok((0..on_true.len()).map(|part| conditions[part].select(on_true[part], on_false[part])).collect())
}

fn holds_a_loop(op: &Op) -> bool {
    let mut inner = op.graphs().into_iter().flat_map(|graph| graph.nodes());
    inner.any(|(_, node)| matches!(node.op, Op::While { .. }) || holds_a_loop(&node.op))
}
