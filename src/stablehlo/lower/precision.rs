//! How exactly a product is to be computed: its `precision_config`, and a `dot_general`'s `algorithm`.

use super::step::Step;
use crate::error::Result;
use crate::ir::{DotDimensions, Element, Precision, ScalarOp, Tensor};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::syntax::Type;

/// If the operation states a precision, marks what `build` makes, so that `f32_products` leaves it alone.
pub fn with_stated_precision<T>(step: &Step<'_, '_>, build: impl FnOnce() -> T) -> T {
    let levels = step.attributes.list("precision_config").unwrap_or_default();
    let asks =
        step.attributes.has("algorithm") || levels.iter().any(|level| level.as_text() != Some("DEFAULT"));
    step.builder.with_precision(if asks { Precision::Stated } else { Precision::Default }, build)
}

/// Each operand is a sum of components of a narrow type, and the largest of their products are added up.
pub struct Algorithm {
    types: [Component; 2],
    accumulation: Element,
    /// Which components of the left and right operands are multiplied.
    products: &'static [[usize; 2]],
}

#[derive(Clone, Copy, PartialEq)]
enum Component {
    Float(Element),
    /// An f32 with ten bits of mantissa.
    Tf32,
}

/// From the largest down.
const PRODUCTS: [[usize; 2]; 9] = [[0, 0], [0, 1], [1, 0], [1, 1], [0, 2], [2, 0], [1, 2], [2, 1], [2, 2]];

impl Algorithm {
    pub fn of(attributes: &Attributes) -> Result<Option<Self>> {
        let Some(fields) = attributes.get("algorithm").and_then(Attribute::as_fields) else {
            return Ok(None);
        };
        // JAX leaves the counts of components at one, so the count of products decides.
        Ok(Self::with_products(fields, fields.size_or("num_primitive_operations", 1)?))
    }

    /// `None` for one that no hardware has. The operands' full precision then stands in for it.
    fn with_products(fields: &Attributes, count: usize) -> Option<Self> {
        let component = |name| match fields.get(name)? {
            Attribute::Type(Type::Scalar(element @ Element::Float(_))) => Some(Component::Float(*element)),
            Attribute::Type(Type::Other(name)) if &**name == "tf32" => Some(Component::Tf32),
            _ => None,
        };
        let mut types = [component("lhs_precision_type")?, component("rhs_precision_type")?];
        let Component::Float(accumulation) = component("accumulation_type")? else { return None };
        let mut products = PRODUCTS.get(..count.max(1))?;
        // Vulkan has no tf32 units, and one f32 product is both faster and closer than three of them.
        if types == [Component::Tf32; 2] && products.len() > 1 {
            (types, products) = ([Component::Float(Element::F32); 2], &PRODUCTS[..1]);
        }
        Some(Self { types, accumulation, products })
    }

    /// The operands are floats.
    pub fn multiply<'b>(&self, operands: [Tensor<'b>; 2], dimensions: &DotDimensions) -> Result<Tensor<'b>> {
        let (lefts, rights) = (self.types[0].split(operands[0])?, self.types[1].split(operands[1])?);
        let sum = self.accumulation.widened();
        let pairs = self.products.iter().filter_map(|&[left, right]| lefts.get(left).zip(rights.get(right)));
        let products = pairs.map(|(left, right)| left.dot_general(*right, dimensions, sum));
        let products = products.collect::<Result<Vec<_>>>()?;
        let total = match products[1..].iter().rev().copied().reduce(|total, product| total + product) {
            // What is left of an infinity is NaN, and the first product alone then has the answer.
            Some(rest) => products[0] + rest.replace_where(!rest.is_finite(), 0.0),
            None => products[0],
        };
        Ok(total.convert(self.accumulation))
    }
}

impl Component {
    /// Up to three components, each of which rounds what the ones before it leave.
    fn split(self, operand: Tensor<'_>) -> Result<Vec<Tensor<'_>>> {
        let is_exact = match self {
            Self::Float(element) => element == operand.element() || element.bits() > operand.element().bits(),
            Self::Tf32 => operand.element().bits() <= 16,
        };
        if is_exact {
            return Ok(vec![operand]);
        }
        let mut rest = operand.convert(operand.element().widened());
        let mut next = || {
            let component = match self {
                Self::Float(element) => rest.convert(element),
                Self::Tf32 => {
                    let round = ScalarOp::ReducePrecision { exponent_bits: 8, mantissa_bits: 10 };
                    rest.builder().map(round, &[rest.convert(Element::F32)])?
                }
            };
            rest = rest - component.convert(rest.element());
            Ok(component)
        };
        (0..3).map(|_| next()).collect()
    }
}
