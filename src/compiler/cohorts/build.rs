//! Writes the parallel loop, and within it the original loop for one cohort.
//!
//! A piece keeps the dimensions of its whole, with one of them shorter, so that later passes know it.

use rustc_hash::FxHashMap;

use super::loops::SplitLoop;
use super::node::{Form, Way};
use super::split::{Piece, Split};
use crate::compiler::pieces::{Axis, Span};
use crate::error::Result;
use crate::ir::linear_algebra::LinearAlgebra;
use crate::ir::{Binary, Builder, Collisions, Node, Op, Tensor, TensorType, Value, element_count, types_of};

#[derive(Clone, Copy)]
pub struct Cohorts {
    pub instances: usize,
    /// The instances in one cohort.
    pub length: usize,
    pub workgroups: usize,
    /// The cohorts that one workgroup runs in turn.
    pub each: usize,
}

impl Cohorts {
    /// The loop's results that are `read`.
    pub fn build<'b>(
        self,
        builder: &'b Builder,
        split: &SplitLoop<'_>,
        read: &[usize],
        operands: &[Tensor<'b>],
    ) -> Result<Vec<Tensor<'b>>> {
        // A part that is the same for all has an axis of its own, where each instance writes it.
        let axis_of = |part: usize| {
            let count = operands[part].count();
            split.state[&part]
                .map_or((Axis { size: self.instances, inner: count }, self.instances * count), |it| {
                    (it, count)
                })
        };
        let unwritten = read.iter().map(|&part| {
            let (axis, count) = axis_of(part);
            builder.full(operands[part].element(), &axis.dims(count, axis.size), 0.0)
        });
        let one_cohort = |number: Tensor<'b>, wholes: &[Tensor<'b>]| {
            let cohort = Cohort { builder, span: Span::numbered(number, self.length, self.instances) };
            let ends = cohort.run(split, &|index, piece| cohort.slice(operands[index], piece))?;
            let put = |(&part, &whole): (&usize, &Tensor<'b>)| {
                let (axis, count) = axis_of(part);
                let dims = axis.dims(count, self.length);
                let piece = match split.state[&part] {
                    Some(_) => ends[&part].reshape(&dims)?,
                    None => ends[&part].reshape(&[axis.inner])?.broadcast(&dims, &[2])?,
                };
                cohort.span.put(piece, whole)
            };
            read.iter().zip(wholes).map(put).collect()
        };
        let wholes = builder.parallel(
            self.workgroups,
            &unwritten.collect::<Result<Vec<_>>>()?,
            |workgroup, wholes| {
                builder.repeat(self.each, wholes, |turn, wholes| {
                    one_cohort(turn * self.workgroups as f64 + workgroup, wholes)
                })
            },
        )?;

        let result = |(&part, whole): (&usize, Tensor<'b>)| {
            let whole = if split.state[&part].is_some() { whole } else { whole.slice_axis(1, 0..1)? };
            whole.reshape(&operands[part].dims())
        };
        read.iter().zip(wholes).map(result).collect()
    }
}

/// Gives a piece of an operand or of a parameter, by its number.
type Source<'s, 'b> = &'s dyn Fn(usize, Piece) -> Result<Tensor<'b>>;
type Built<'b> = FxHashMap<(Value, Piece), Tensor<'b>>;

#[derive(Clone, Copy)]
struct Cohort<'b> {
    builder: &'b Builder,
    span: Span<'b>,
}

impl<'b> Cohort<'b> {
    /// The needed parts of the state, once the loop has ended.
    fn run(self, it: &SplitLoop<'_>, operand: Source<'_, 'b>) -> Result<FxHashMap<usize, Tensor<'b>>> {
        let initial =
            it.state.iter().map(|(&part, &piece)| operand(part, piece)).collect::<Result<Vec<_>>>()?;
        let captured = it.captured.iter().map(|&(index, piece)| Ok(((index, piece), operand(index, piece)?)));
        let captured = captured.collect::<Result<FxHashMap<_, _>>>()?;
        let inside = |split: &Split<'_>, state: &[Tensor<'b>], wanted: &[(Value, Piece)]| {
            let mut parameters = captured.clone();
            parameters.extend(it.state.clone().into_iter().zip(state.iter().copied()));
            self.graph(split, &|index, piece| Ok(parameters[&(index, piece)]), wanted)
        };
        let results: Vec<_> =
            it.state.iter().map(|(&part, &piece)| (it.body.graph.results()[part], piece)).collect();
        let ends = self.builder.while_loop(
            &initial,
            |state| {
                let test = inside(&it.condition, state, &[it.test])?[0];
                if it.test.1.is_some() {
                    test.reshape(&[test.count()])?.reduce(Binary::Or, &[0])
                } else {
                    Ok(test)
                }
            },
            |state| inside(&it.body, state, &results),
        )?;
        Ok(it.state.keys().copied().zip(ends).collect())
    }

    fn graph(
        self,
        split: &Split<'_>,
        parameter: Source<'_, 'b>,
        wanted: &[(Value, Piece)],
    ) -> Result<Vec<Tensor<'b>>> {
        let piece_of = |built: &Built<'b>, value: Value, piece: Piece| match *split.graph.op(value) {
            Op::Parameter(index) if split.parameters.contains(&(index, piece)) => parameter(index, piece),
            Op::Parameter(index) => self.slice(parameter(index, None)?, piece),
            _ => built
                .get(&(value, piece))
                .map_or_else(|| self.slice(built[&(value, None)], piece), |&it| Ok(it)),
        };
        let mut built = Built::default();
        for (&id, way) in split.ways.iter().flat_map(|(id, ways)| ways.iter().map(move |way| (id, way))) {
            let node = split.graph.node(id);
            let operand = |index: usize, piece| {
                let (value, tensor) = (node.operands[index], piece_of(&built, node.operands[index], piece)?);
                let Form::Cut(cut) = &way.form else { return Ok(tensor) };
                cut.operand_dims(node, &split.graph.ty(value).dims, self.span.length)
                    .map_or(Ok(tensor), |dims| tensor.reshape(&dims))
            };
            let build = || self.builder.with_precision(node.precision, || self.node(node, way, &operand));
            let made = self.builder.with_location(&node.location, build);
            for (&(result, piece), tensor) in way.results.iter().zip(made?) {
                let dims = self.dims(&node.types[result].dims, piece);
                let tensor = if tensor.dims() == dims { tensor } else { tensor.reshape(&dims)? };
                built.insert((id.result(result), piece), tensor);
            }
        }
        wanted.iter().map(|&(value, piece)| piece_of(&built, value, piece)).collect()
    }

    /// The way's results, in any dimensions.
    fn node(self, node: &Node, way: &Way<'_>, operand: Source<'_, 'b>) -> Result<Vec<Tensor<'b>>> {
        let operands =
            || way.operands.iter().map(|&(at, piece)| operand(at, piece)).collect::<Result<Vec<_>>>();
        match &way.form {
            Form::Cut(cut) if matches!(node.op, Op::Map(_)) => {
                let ty = TensorType::new(node.types[0].element, &self.dims(&node.types[0].dims, cut.result));
                self.builder.node(node.op.clone(), &operands()?, vec![ty])
            }
            Form::Cut(cut) => cut.build(self.builder, node, &operands()?, self.span),
            Form::Lines => {
                let (mut op, operands) = (node.op.clone(), operands()?);
                if let (Op::Scan { inner, .. }, Some(axis)) = (&mut op, way.results[0].1)
                    && axis.inner < *inner
                {
                    *inner = *inner / axis.size * self.span.length;
                }
                self.builder.node(op, &operands, types_of(&operands))
            }
            &Form::Routine(routine, part) => {
                let routine =
                    LinearAlgebra { batch: routine.batch / part.size * self.span.length, ..routine };
                let element = node.types[0].element;
                let operands = operands()?.into_iter().zip(routine.operand_types(element));
                let operands = operands.map(|(it, ty)| it.reshape(&ty.dims)).collect::<Result<Vec<_>>>()?;
                self.builder.node(Op::LinearAlgebra(routine), &operands, routine.result_types(element))
            }
            Form::Scatter => self.scatter(node, way, operands()?),
            Form::Loop(it) => {
                self.run(it, operand).map(|ends| it.state.keys().map(|part| ends[part]).collect())
            }
            Form::Case(branches) => {
                let captured = way.operands.iter().copied().zip(operands()?).collect::<FxHashMap<_, _>>();
                self.builder.case(captured[&(0, None)], branches.len(), |number| {
                    let results = branches[number].graph.results();
                    let wanted: Vec<_> =
                        way.results.iter().map(|&(at, piece)| (results[at], piece)).collect();
                    self.graph(&branches[number], &|index, piece| Ok(captured[&(1 + index, piece)]), &wanted)
                })
            }
        }
    }

    /// Its positions are in the whole destinations, and must be in their pieces.
    fn scatter(self, node: &Node, way: &Way<'_>, mut operands: Vec<Tensor<'b>>) -> Result<Vec<Tensor<'b>>> {
        let count = node.types.len();
        let (Op::Scatter { collisions, combiner }, Some(axis), Some(window)) =
            (&node.op, way.operands[0].1, way.operands[count].1)
        else {
            unreachable!("{node} was not split as a scatter")
        };
        let (whole, [all, own]) =
            (operands[count], [axis.size, self.span.length].map(|it| (it * axis.inner) as f64));
        let skipped = (self.span.start(self.builder) * axis.inner as f64).broadcast(&whole.dims(), &[])?;
        let positions = match node.types[0].count() > axis.size * axis.inner {
            true => whole - whole / all * (all - own) - skipped,
            false => whole - skipped,
        };
        operands[count] = positions.replace_where(whole.lt(0.0), -1.0);
        let keeps_rows = [axis, window].iter().all(|it| it.inner.is_multiple_of(collisions.row_length()));
        let collisions = match *collisions {
            Collisions::None => Collisions::None,
            Collisions::Rows { length, .. } if keeps_rows => Collisions::Rows { length, period: 1 },
            _ => Collisions::Any,
        };
        let op = Op::Scatter { collisions, combiner: combiner.clone() };
        self.builder.node(op, &operands, types_of(&operands[..count]))
    }

    fn slice(self, whole: Tensor<'b>, piece: Piece) -> Result<Tensor<'b>> {
        let Some(axis) = piece else { return Ok(whole) };
        self.span.of_stored(whole, axis)?.reshape(&self.dims(&whole.dims(), piece))
    }

    /// An axis that runs over several dimensions makes them one.
    fn dims(self, whole: &[usize], piece: Piece) -> Vec<usize> {
        let Some(axis) = piece else { return whole.to_vec() };
        let Some((dim, _)) = axis.within(whole) else {
            return axis.dims(element_count(whole), self.span.length).into();
        };
        let mut dims = whole.to_vec();
        dims[dim] = whole[dim] / axis.size * self.span.length;
        dims
    }
}
