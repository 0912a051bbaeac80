//! Reductions, scans and sorts whose combiners and comparators a kernel can call.

use std::sync::Arc;

use super::{
    Builder, Tensor, check_axes, check_length, check_positions, common_dims, map_all, other_axes, pick,
    types_of,
};
use crate::error::{Result, ensure};
use crate::ir::{Binary, Element, Graph, Op, TensorType, element_count};

impl Builder {
    pub fn binary_combiner(&self, op: Binary, element: Element) -> Result<Arc<Graph>> {
        self.scalar_function(&[element; 2], |pair| Ok(vec![pair[0].binary(op, pair[1])]))
    }

    pub fn reduce<'b>(
        &'b self,
        inputs: &[Tensor<'b>],
        initial: &[Tensor<'b>],
        axes: &[usize],
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let dims = common_dims(inputs)?;
        check_axes("reduced dimensions", axes, dims.len())?;
        check_combiner(inputs, initial, combiner)?;
        let kept = other_axes(dims.len(), axes);
        let reduced = other_axes(dims.len(), &kept);
        let (result_dims, columns) = (pick(&dims, &kept), element_count(&pick(&dims, &reduced)));
        if columns == 0 {
            return initial.iter().map(|value| value.broadcast(&result_dims, &[])).collect();
        }
        let order = [kept, reduced].concat();
        let inputs = map_all(inputs, |input| input.transpose(&order))?;
        self.accumulating(&inputs, Some(initial), combiner, |inputs, identities, combiner| {
            if columns == 1 {
                let inputs = map_all(inputs, |input| input.reshape(&result_dims))?;
                return self.map_graph(combiner, &[identities, &inputs].concat());
            }
            let types = inputs.iter().map(|input| TensorType::new(input.element(), &result_dims)).collect();
            self.node(
                Op::Reduce { columns, combiner: combiner.clone() },
                &[inputs, identities].concat(),
                types,
            )
        })
    }

    /// Inclusive prefixes along the axis. The combiner must be associative, but need not commute.
    pub fn scan<'b>(
        &'b self,
        inputs: &[Tensor<'b>],
        axis: usize,
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let dims = common_dims(inputs)?;
        check_axes("scanned dimension", &[axis], dims.len())?;
        let (length, inner) = (dims[axis], element_count(&dims[axis + 1..]));
        if length == 1 {
            return Ok(inputs.to_vec());
        }
        self.accumulating(inputs, None, combiner, |inputs, _, combiner| {
            self.node(Op::Scan { length, inner, combiner: combiner.clone() }, inputs, types_of(inputs))
        })
    }

    /// Where the combiner is a known operation, accumulates narrow floats in `f32` and starts from the
    /// true identity, so that the initial value counts exactly once however the work is split.
    fn accumulating<'b>(
        &'b self,
        inputs: &[Tensor<'b>],
        initial: Option<&[Tensor<'b>]>,
        combiner: &Arc<Graph>,
        build: impl FnOnce(&[Tensor<'b>], &[Tensor<'b>], &Arc<Graph>) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (Some(op), [input]) = (combiner.as_commutative_op(), inputs) else {
            return build(inputs, initial.unwrap_or_default(), combiner);
        };
        let element = input.element();
        let wide = element.widened();
        // +0 is the identity of a sum only when the initial value would turn -0 into +0 anyway.
        let identity = match initial.map(|initial| initial[0].as_splat()) {
            Some(None | Some(1..)) => self.exact_identity(op, wide),
            _ => self.identity(op, wide),
        };
        let mut result = build(&[input.convert(wide)], &[identity], &self.binary_combiner(op, wide)?)?[0];
        if let Some(initial) = initial.map(|initial| initial[0].convert(wide))
            && initial.as_splat() != identity.as_splat()
        {
            result = initial.binary(op, result);
        }
        Ok(vec![result.convert(element)])
    }

    /// What changes no bit of the other operand, which a sum's +0 would do to -0.
    pub fn exact_identity(&self, op: Binary, element: Element) -> Tensor<'_> {
        if op == Binary::Add && element.is_float() {
            self.scalar(element, -0.0)
        } else {
            self.identity(op, element)
        }
    }

    pub(super) fn identity(&self, op: Binary, element: Element) -> Tensor<'_> {
        let sign = 1 << (element.bits() - 1);
        match (op, element) {
            (Binary::Multiply, _) => self.scalar(element, 1.0),
            (Binary::Max, Element::Float(_)) => self.scalar(element, f64::NEG_INFINITY),
            (Binary::Min, Element::Float(_)) => self.scalar(element, f64::INFINITY),
            (Binary::Max, Element::Signed(_)) => self.scalar_bits(element, sign),
            (Binary::Min, Element::Signed(_)) => self.scalar_bits(element, sign - 1),
            (Binary::Min | Binary::And, _) => self.scalar_bits(element, u64::MAX),
            _ => self.scalar(element, 0.0),
        }
    }

    /// A stable sort. The comparator takes two scalars of each input in turn.
    pub fn sort<'b>(
        &'b self,
        inputs: &[Tensor<'b>],
        axis: usize,
        comparator: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let dims = common_dims(inputs)?;
        check_axes("sorted dimension", &[axis], dims.len())?;
        if dims[axis] == 1 {
            return Ok(inputs.to_vec());
        }
        check_positions("a sort of", inputs[0])?;
        let order = [other_axes(dims.len(), &[axis]), vec![axis]].concat();
        let inputs = map_all(inputs, |input| input.transpose(&order))?;
        let sorted = self.node(
            Op::Sort { length: dims[axis], comparator: comparator.clone() },
            &inputs,
            types_of(&inputs),
        )?;
        sorted.iter().map(|tensor| tensor.broadcast(&dims, &order)).collect()
    }
}

impl Tensor<'_> {
    /// Reduces with `Add`, `Multiply`, `Max`, `Min`, `And`, `Or` or `Xor`.
    pub fn reduce(self, op: Binary, axes: &[usize]) -> Result<Self> {
        let (builder, element) = (self.builder, self.element());
        Ok(builder.reduce(
            &[self],
            &[builder.identity(op, element)],
            axes,
            &builder.binary_combiner(op, element)?,
        )?[0])
    }

    pub fn sum(self, axes: &[usize]) -> Result<Self> {
        self.reduce(Binary::Add, axes)
    }
}

fn check_combiner(inputs: &[Tensor<'_>], initial: &[Tensor<'_>], combiner: &Graph) -> Result<()> {
    check_length("initial values", initial.len(), inputs.len())?;
    let scalars: Vec<_> = inputs.iter().map(|input| TensorType::new(input.element(), &[])).collect();
    let fits =
        crate::ir::verify::fits(combiner, &scalars.iter().chain(&scalars).collect::<Vec<_>>(), &scalars);
    ensure!(
        fits && types_of(initial) == scalars,
        InvalidArgument,
        "the reducer and initial values must have the inputs' types"
    );
    Ok(())
}
