//! Parses the custom syntax of MLIR's own dialects, in which exporters compute sizes.
//!
//! Few of these operations write their result's type. Their flags, such as `overflow<nsw>`, only allow
//! optimisations, and are skipped.

use super::Parser;
use super::operations::Draft;
use crate::error::Result;
use crate::ir::{Element, TensorType};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::dense::Dense;
use crate::stablehlo::syntax::Type;

/// In the order of the numbers that stand for them.
const INTEGER_PREDICATES: &str = "eq ne slt sle sgt sge ult ule ugt uge";
const FLOAT_PREDICATES: &str = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true";

pub fn has_syntax_for(name: &str) -> bool {
    let tensor = "cast collapse_shape dim empty expand_shape extract from_elements rank reshape splat";
    match name.split_once('.') {
        Some(("arith" | "math", name)) => !name.ends_with("_extended"),
        Some(("cf", name)) => name == "assert",
        Some(("shape", name)) => !matches!(name, "func" | "function_library" | "reduce" | "split_at"),
        Some(("tensor", name)) => tensor.split(' ').any(|known| known == name),
        _ => false,
    }
}

impl Parser<'_> {
    pub(super) fn core_operation(&mut self, name: &str, draft: &mut Draft) -> Result<()> {
        match name {
            "arith.cmpf" => self.predicate(FLOAT_PREDICATES, draft)?,
            "arith.cmpi" => self.predicate(INTEGER_PREDICATES, draft)?,
            "cf.assert" | "shape.cstr_require" => return self.assertion(name, draft),
            "shape.assuming" => return self.assuming(draft),
            "shape.assuming_all" => {
                draft.operands = self.separated(Self::operand)?;
                draft.result_types.push(Type::Scalar(Element::Bool));
                return self.optional_dictionary(&mut draft.attributes);
            }
            "shape.const_shape" => {
                let sizes = self.integers()?;
                draft
                    .attributes
                    .push("shape", Attribute::Dense(Dense::from_integers(&[sizes.len()], &sizes)));
            }
            "shape.const_size" | "shape.const_witness" => {
                let (key, element) = if name == "shape.const_size" {
                    ("value", Element::I64)
                } else {
                    ("passing", Element::Bool)
                };
                draft.attributes.push(key, self.attribute()?);
                draft.result_types.push(Type::Scalar(element));
                return self.optional_dictionary(&mut draft.attributes);
            }
            "tensor.collapse_shape" | "tensor.expand_shape" => {
                draft.operands.push(self.operand()?);
                draft.attributes.push("reassociation", self.attribute()?);
            }
            _ => {}
        }
        self.loose_operands(draft)?;
        if self.scanner.sees("(") {
            return self.signature(draft);
        }
        let mut types = self.separated(Self::ty)?;
        let is_written =
            self.scanner.eat("->") || self.scanner.eat_word("to") || self.scanner.eat_word("into");
        draft.result_types.push(match is_written {
            true => self.ty()?,
            false => result_type(name, types.swap_remove(types.len() - 1)),
        });
        Ok(())
    }

    /// Takes the operands and the dictionary out of whatever stands up to the colon, and that colon.
    fn loose_operands(&mut self, draft: &mut Draft) -> Result<()> {
        while !self.scanner.eat(":") {
            match self.scanner.peek() {
                Some(b'%') => draft.operands.push(self.operand()?),
                Some(b'{') => self.optional_dictionary(&mut draft.attributes)?,
                Some(b'<') => self.scanner.skip_brackets()?,
                Some(b'=' | b'}') | None => return Err(self.scanner.expected("`:`")),
                _ => self.scanner.skip()?,
            }
        }
        Ok(())
    }

    fn predicate(&mut self, cases: &str, draft: &mut Draft) -> Result<()> {
        let (start, word) = (self.scanner.position(), self.scanner.name()?);
        let number = cases.split(' ').position(|case| case == word);
        let number =
            number.ok_or_else(|| self.scanner.invalid_at(start, format_args!("expected one of: {cases}")))?;
        draft.attributes.push("predicate", Attribute::integer(number as i64));
        Ok(())
    }

    /// `%condition, "message"`
    fn assertion(&mut self, name: &str, draft: &mut Draft) -> Result<()> {
        draft.operands.push(self.operand()?);
        self.scanner.expect(",")?;
        draft.attributes.push("msg", Attribute::String(self.scanner.string()?));
        draft.result_types.extend((name != "cf.assert").then_some(Type::Scalar(Element::Bool)));
        self.optional_dictionary(&mut draft.attributes)
    }

    /// `%witness -> (types) { ... }`
    fn assuming(&mut self, draft: &mut Draft) -> Result<()> {
        draft.operands.push(self.operand()?);
        if self.scanner.eat("->") {
            draft.result_types = self.result_types()?;
        }
        draft.regions.push(self.region(Vec::new())?);
        self.optional_dictionary(&mut draft.attributes)
    }
}

/// Of an operation whose syntax ends with the type `last`.
fn result_type(name: &str, last: Type) -> Type {
    match (name, &last) {
        ("arith.cmpf" | "arith.cmpi", Type::Tensor(ty)) => {
            Type::Tensor(TensorType::new(Element::Bool, &ty.dims).into())
        }
        ("arith.cmpf" | "arith.cmpi" | "shape.cstr_broadcastable" | "shape.cstr_eq", _)
        | ("shape.is_broadcastable" | "shape.shape_eq", _) => Type::Scalar(Element::Bool),
        ("shape.from_extents" | "shape.from_extent_tensor", _) => Type::named("!shape.shape"),
        ("tensor.dim" | "tensor.rank", _) => Type::Scalar(Element::I64),
        ("tensor.extract", Type::Tensor(ty)) => Type::Scalar(ty.element),
        _ => last,
    }
}
