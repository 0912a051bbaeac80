//! Operations on single elements. Each means what the StableHLO specification says; where that leaves
//! the result open, it is XLA's. Operands have one element type unless the operation says otherwise.

use std::cmp::Ordering;

use super::Element;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    // Integers and floats.
    Abs,
    Negate,
    Sign,
    // Integers; `Not` also takes `Bool`.
    Not,
    CountLeadingZeros,
    CountOnes,
    // Floats. `IsFinite` gives `Bool`.
    IsFinite,
    Ceil,
    Floor,
    RoundEven,
    RoundAwayFromZero,
    Sqrt,
    Rsqrt,
    Cbrt,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log1p,
    Logistic,
    Sin,
    Cos,
    Tan,
    Tanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    // Any element. On `Bool`, `Add` and `Max` are or, and `Multiply` and `Min` are and.
    Add,
    Multiply,
    Max,
    Min,
    // Integers and floats.
    Subtract,
    Divide,
    Remainder,
    Power,
    // Integers and `Bool`.
    And,
    Or,
    Xor,
    // Integers.
    ShiftLeft,
    ShiftRightArithmetic,
    ShiftRightLogical,
    // Floats.
    Atan2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScalarOp {
    Unary(Unary),
    Binary(Binary),
    /// With `total_order`, floats are ordered by sign and bits: -NaN < -inf < -0 < +0 < +inf < +NaN.
    Compare {
        comparison: Comparison,
        total_order: bool,
    },
    /// Takes a `Bool`, then the values for true and for false.
    Select,
    /// `a * b + c` on floats, with one rounding where the device has that.
    Fma,
    /// Float to integer rounds towards zero and saturates, and NaN gives zero.
    Convert(Element),
    /// To an element of the same width in bits.
    Bitcast(Element),
    ReducePrecision {
        exponent_bits: u32,
        mantissa_bits: u32,
    },
}

impl Comparison {
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::Le => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::Ge => order.is_ge(),
        }
    }
}

impl ScalarOp {
    /// The result's element type, or `None` when the operation does not take these operands.
    pub fn result(self, operands: &[Element]) -> Option<Element> {
        let (&element, others) = operands.split_last()?;
        let (float, integer, boolean) = (element.is_float(), element.is_integer(), element == Element::Bool);
        let real = |to: Element| !matches!(to, Element::Complex(_) | Element::Token);
        let (expected, fits, result): (&[Element], _, _) = match self {
            Self::Unary(Unary::Abs | Unary::Negate | Unary::Sign) => (&[], !boolean, element),
            Self::Unary(Unary::Not) => (&[], !float, element),
            Self::Unary(Unary::CountLeadingZeros | Unary::CountOnes) => (&[], integer, element),
            Self::Unary(Unary::IsFinite) => (&[], float, Element::Bool),
            Self::Unary(_) => (&[], float, element),
            Self::Binary(op) => {
                let fits = match op {
                    Binary::Add | Binary::Multiply | Binary::Max | Binary::Min => true,
                    Binary::Subtract | Binary::Divide | Binary::Remainder | Binary::Power => !boolean,
                    Binary::And | Binary::Or | Binary::Xor => !float,
                    Binary::ShiftLeft | Binary::ShiftRightArithmetic | Binary::ShiftRightLogical => integer,
                    Binary::Atan2 => float,
                };
                (&[element], fits, element)
            }
            Self::Compare { .. } => (&[element], true, Element::Bool),
            Self::Select => (&[Element::Bool, element], true, element),
            Self::Fma => (&[element, element], float, element),
            Self::Convert(to) => (&[], real(to), to),
            Self::Bitcast(to) => (&[], real(to) && to.bits() == element.bits(), to),
            Self::ReducePrecision { exponent_bits, .. } => (&[], float && exponent_bits > 0, element),
        };
        (real(element) && fits && others == expected).then_some(result)
    }
}
