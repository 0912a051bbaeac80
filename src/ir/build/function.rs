//! Functions of scalars: the bodies of reductions, scatters and sorts.
//!
//! Most are elementwise, and a kernel calls them. One that is not, or that uses a value from outside it, is
//! applied to whole tensors instead, and each operation that takes it is written in such applications.
//! So a reduction of `a b c d` is `f([a c], [b d])`, and then `f` of those two results.

use std::sync::Arc;

use super::vectorize::vectorized;
use super::{
    Builder, Captures, Tensor, check_axes, check_positions, common_dims, elements_of, map_all, other_axes,
    pick,
};
use crate::error::{Result, ensure};
use crate::ir::{Binary, Collisions, Element, Graph, Op, TensorType, element_count, verify};

pub struct Function<'b> {
    builder: &'b Builder,
    graph: Arc<Graph>,
    /// The graph's parameters after the scalars.
    captured: Vec<Tensor<'b>>,
    is_elementwise: bool,
}

impl Builder {
    pub fn function<'b>(
        &'b self,
        parameters: &[Element],
        build: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Function<'b>> {
        let mut captures = Captures::default();
        let graph = self.inner_graph(&scalars(parameters), &mut captures, build)?;
        ensure!(
            !graph.has_effects(),
            Unimplemented,
            "a reducer or comparator cannot send, receive or hold a collective"
        );
        let are_scalars = graph.results().iter().all(|&result| graph.ty(result).dims.is_empty());
        ensure!(are_scalars, InvalidArgument, "the body must give scalars");
        let is_elementwise = graph.nodes().all(|(_, node)| match node.op {
            Op::Parameter(index) => index < parameters.len(),
            Op::Splat(_) | Op::Map(_) | Op::View(_) => node.types[0].count() == 1,
            _ => false,
        });
        Ok(Function { builder: self, graph, captured: self.captured(&captures), is_elementwise })
    }

    /// A combiner or a comparator for a kernel: elementwise operations on scalars, and on constants.
    pub fn scalar_function<'b>(
        &'b self,
        parameters: &[Element],
        build: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Arc<Graph>> {
        self.function(parameters, build)?.for_a_kernel().cloned()
    }
}

impl<'b> Function<'b> {
    pub fn for_a_kernel(&self) -> Result<&Arc<Graph>> {
        ensure!(
            self.is_elementwise,
            Unimplemented,
            "this comparator may only do elementwise operations on its arguments and on constants"
        );
        Ok(&self.graph)
    }

    pub(super) fn as_commutative_op(&self) -> Option<Binary> {
        self.graph.as_commutative_op().filter(|_| self.is_elementwise)
    }

    pub(super) fn has_type(&self, parameters: &[Element], results: &[Element]) -> bool {
        let parameters = [scalars(parameters), super::types_of(&self.captured)].concat();
        verify::fits(&self.graph, &parameters.iter().collect::<Vec<_>>(), &scalars(results))
    }

    /// Checks that it combines elements of the inputs, of which `others` has one more tuple.
    pub(super) fn check_combines(&self, inputs: &[Tensor<'b>], others: &[Tensor<'b>]) -> Result<()> {
        let elements = elements_of(inputs);
        let fits = elements_of(others) == elements && self.has_type(&elements.repeat(2), &elements);
        ensure!(
            fits,
            InvalidArgument,
            "the reducer and the values that it takes must have the inputs' types"
        );
        Ok(())
    }

    pub(super) fn check_reduces(&self, inputs: &[Tensor<'b>], initial: &[Tensor<'b>]) -> Result<()> {
        ensure!(initial.iter().all(|it| it.rank() == 0), InvalidArgument, "initial values must be scalars");
        self.check_combines(inputs, initial)
    }

    /// Applies it to each element of the arguments. A scalar is broadcast.
    pub fn apply(&self, arguments: &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>> {
        if self.is_elementwise {
            return self.builder.map_graph(&self.graph, arguments);
        }
        let dims = arguments.iter().map(|argument| argument.dims()).max_by_key(Vec::len).unwrap_or_default();
        let lanes = element_count(&dims);
        let arguments = map_all(arguments, |argument| argument.broadcast_to(&dims)?.reshape(&[lanes]))?;
        map_all(&vectorized(self.builder, &self.graph, lanes, &arguments, &self.captured)?, |it| {
            it.reshape(&dims)
        })
    }

    pub fn reduce(
        &self,
        inputs: &[Tensor<'b>],
        initial: &[Tensor<'b>],
        axes: &[usize],
    ) -> Result<Vec<Tensor<'b>>> {
        let dims = common_dims(inputs)?;
        self.check_reduces(inputs, initial)?;
        if self.is_elementwise {
            return self.builder.reduce(inputs, initial, axes, &self.graph);
        }
        check_axes("reduced dimensions", axes, dims.len())?;
        let kept = other_axes(dims.len(), axes);
        let (result_dims, reduced) = (pick(&dims, &kept), other_axes(dims.len(), &kept));
        let (rows, mut columns) = (element_count(&result_dims), element_count(&pick(&dims, &reduced)));
        if columns == 0 {
            return map_all(initial, |value| value.broadcast(&result_dims, &[]));
        }
        let order = [kept, reduced].concat();
        let mut totals = map_all(inputs, |input| input.transpose(&order)?.reshape(&[rows, columns]))?;
        while columns > 1 {
            let paired = columns / 2 * 2;
            let side = |first| map_all(&totals, |total| total.slice(&[0, first], &[rows, paired], &[1, 2]));
            let pairs = self.apply(&[side(0)?, side(1)?].concat())?;
            totals =
                self.joined(&pairs, &map_all(&totals, |total| total.slice_axis(1, paired..columns))?, 1)?;
            columns = columns.div_ceil(2);
        }
        self.apply(&[initial, &map_all(&totals, |total| total.reshape(&result_dims))?].concat())
    }

    /// Inclusive prefixes along the axis.
    pub(super) fn prefixes(&self, inputs: &[Tensor<'b>], axis: usize) -> Result<Vec<Tensor<'b>>> {
        if self.is_elementwise {
            return self.builder.scan(inputs, axis, &self.graph);
        }
        let (length, mut prefixes) = (inputs[0].dims()[axis], inputs.to_vec());
        for reach in (0..length.next_power_of_two().ilog2()).map(|step| 1 << step) {
            let part = |from, to| map_all(&prefixes, |prefix| prefix.slice_axis(axis, from..to));
            let longer = self.apply(&[part(0, length - reach)?, part(reach, length)?].concat())?;
            prefixes = self.joined(&part(0, reach)?, &longer, axis)?;
        }
        Ok(prefixes)
    }

    pub(super) fn suffixes(&self, inputs: &[Tensor<'b>], axis: usize) -> Result<Vec<Tensor<'b>>> {
        let reversed = |tensors: &[Tensor<'b>]| map_all(tensors, |tensor| tensor.reverse(&[axis]));
        // A scan from the end meets each pair of operands the other way round.
        let swapped = self.builder.function(&elements_of(inputs).repeat(2), |pair| {
            let (first, second) = pair.split_at(inputs.len());
            self.apply(&[second, first].concat())
        })?;
        reversed(&swapped.prefixes(&reversed(inputs)?, axis)?)
    }

    /// Combines each update into the row-major position beside it.
    pub(super) fn scatter_at(
        &self,
        targets: &[Tensor<'b>],
        positions: Tensor<'b>,
        updates: &[Tensor<'b>],
        collisions: Collisions,
    ) -> Result<Vec<Tensor<'b>>> {
        let builder = self.builder;
        if self.is_elementwise {
            return builder.scatter_at(targets, positions, updates, collisions, &self.graph);
        }
        self.check_combines(targets, updates)?;
        if positions.count() == 0 || targets[0].count() == 0 {
            return Ok(targets.to_vec());
        }
        let assign = builder.assignment(&elements_of(targets))?;
        let scatter_apart = |targets: &[Tensor<'b>], positions: Tensor<'b>| {
            let old = map_all(targets, |target| target.at_positions(positions))?;
            let new = self.apply(&[&old, updates].concat())?;
            builder.scatter_at(targets, positions, &new, Collisions::None, &assign)
        };
        if collisions == Collisions::None {
            return scatter_apart(targets, positions);
        }
        // Each round applies one waiting update at each position. A position of -1 no longer waits.
        let (ballots, axes) =
            (builder.full(Element::I32, &[targets[0].count()], 0.0)?, other_axes(positions.rank(), &[]));
        let results = builder.while_loop(
            &[&[positions, ballots], targets].concat(),
            |state| state[0].ge(0.0).reduce(Binary::Or, &axes),
            |state| {
                let (ballots, is_due) = builder.elect(state[1], state[0])?;
                let targets = scatter_apart(&state[2..], state[0].replace_where(!is_due, -1.0))?;
                Ok([vec![state[0].replace_where(is_due, -1.0), ballots], targets].concat())
            },
        )?;
        Ok(results[2..].to_vec())
    }

    /// A stable sort. The function takes two scalars of each input in turn.
    pub fn sort(&self, inputs: &[Tensor<'b>], axis: usize) -> Result<Vec<Tensor<'b>>> {
        if self.is_elementwise {
            return self.builder.sort(inputs, axis, &self.graph);
        }
        let dims = common_dims(inputs)?;
        check_axes("sorted dimension", &[axis], dims.len())?;
        check_positions("a sort of", inputs[0])?;
        let pairs: Vec<_> = inputs.iter().flat_map(|input| [input.element(); 2]).collect();
        let compares = self.has_type(&pairs, &[Element::Bool]);
        ensure!(
            compares,
            InvalidArgument,
            "the comparator must take a pair of each input and give a boolean"
        );
        if dims[axis] == 1 || inputs[0].count() == 0 {
            return Ok(inputs.to_vec());
        }
        let order = [other_axes(dims.len(), &[axis]), vec![axis]].concat();
        let inputs = map_all(inputs, |input| input.transpose(&order))?;
        let sources = self.bitonic_order(&inputs)?;
        map_all(&inputs, |input| input.at_positions(sources)?.broadcast(&dims, &order))
    }

    /// The positions that sort each row. Every exchange is ascending, so one past a row's end is just left out.
    fn bitonic_order(&self, inputs: &[Tensor<'b>]) -> Result<Tensor<'b>> {
        let (builder, dims) = (self.builder, inputs[0].dims());
        let length = dims[dims.len() - 1];
        let merge = |level: u32| [(2u32 << level) - 1].into_iter().chain((0..level).rev().map(|it| 1 << it));
        let masks: Vec<_> = (0..length.next_power_of_two().ilog2()).flat_map(merge).map(f64::from).collect();
        let (steps, ty) = (masks.len(), TensorType::new(Element::I32, &[masks.len()]));
        let (masks, unsorted) = (builder.table(ty, masks)?, builder.positions(inputs[0].count())?);
        let sorted = builder.repeat(steps, &[unsorted.reshape(&dims)?], |step, state| {
            let column = builder.iota(Element::I32, &dims, dims.len() - 1)?;
            let partner = column ^ masks.at_positions(step)?;
            let distance = partner.replace_where(partner.ge(length as f64), column) - column;
            let own = state[0];
            let other = own.at_positions(unsorted.reshape(&dims)? + distance)?;
            // Both partners ask the same question, and a tie keeps the order of the input.
            let (later, earlier) = (own.max(other), own.min(other));
            let pairs = inputs.iter().flat_map(|input| [later, earlier].map(|at| input.at_positions(at)));
            let later_leads = self.apply(&pairs.collect::<Result<Vec<_>>>()?)?[0];
            Ok(vec![later_leads.equal(distance.gt(0.0)).select(later, earlier)])
        })?;
        Ok(sorted[0])
    }

    fn joined(&self, first: &[Tensor<'b>], second: &[Tensor<'b>], axis: usize) -> Result<Vec<Tensor<'b>>> {
        first.iter().zip(second).map(|(&a, &b)| self.builder.concatenate(&[a, b], axis)).collect()
    }
}

fn scalars(elements: &[Element]) -> Vec<TensorType> {
    elements.iter().map(|&element| TensorType::new(element, &[])).collect()
}
