//! Parses the custom syntax of operations without regions.
//!
//! Nearly all of them have one shape: operands and `keyword = value` items with commas between them,
//! then a dictionary, a colon and types. A table says which attribute each keyword stands for.

use super::Parser;
use super::core_dialects;
use super::operations::Draft;
use crate::error::{Result, error};
use crate::ir::Element;
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::syntax::Type;

const DIALECTS: [&str; 5] = ["stablehlo.", "chlo.", "func.", "mhlo.", "sdy."];

/// What follows a keyword.
#[derive(Clone, Copy)]
enum Form {
    Integer,
    Integers,
    /// A case of the named enumeration.
    Case(&'static str),
    Cases(&'static str),
    Attribute,
}

/// The attribute that a keyword of an operation stands for.
fn keyword(operation: &str, keyword: &str) -> Option<(&'static str, Form)> {
    Some(match (operation.rsplit('.').next()?, keyword) {
        ("broadcast", "sizes") => ("broadcast_sizes", Form::Integers),
        ("broadcast_in_dim" | "dynamic_broadcast_in_dim", "dims") => ("broadcast_dimensions", Form::Integers),
        ("cholesky", "lower") => ("lower", Form::Attribute),
        ("concatenate" | "get_dimension_size" | "set_dimension_size", "dim") => ("dimension", Form::Integer),
        ("dot" | "dot_general", "precision") => ("precision_config", Form::Cases("precision")),
        ("dynamic_iota" | "iota", "dim") => ("iota_dimension", Form::Integer),
        ("dynamic_slice", "sizes") => ("slice_sizes", Form::Integers),
        ("einsum" | "unary_einsum", "config") => ("einsum_config", Form::Attribute),
        ("fft", "length") => ("fft_length", Form::Integers),
        ("fft", "type") => ("fft_type", Form::Case("fft_type")),
        ("pad", "high") => ("edge_padding_high", Form::Integers),
        ("pad", "interior") => ("interior_padding", Form::Integers),
        ("pad", "low") => ("edge_padding_low", Form::Integers),
        ("reverse", "dims") => ("dimensions", Form::Integers),
        ("rng", "distribution") => ("rng_distribution", Form::Case("rng_distribution")),
        ("rng_bit_generator", "algorithm") => ("rng_algorithm", Form::Case("rng_algorithm")),
        ("top_k", "is_stable") => ("is_stable", Form::Attribute),
        ("topk", "largest") => ("largest", Form::Attribute),
        ("top_k" | "topk", "k") => ("k", Form::Integer),
        ("transpose", "dims") => ("permutation", Form::Integers),
        _ => return None,
    })
}

impl Parser<'_> {
    /// What follows the operation's name, which began at `start`.
    pub(super) fn custom(&mut self, name: &str, start: usize, draft: &mut Draft) -> Result<()> {
        match name {
            "builtin.module" => self.module(draft),
            "func.func" => self.function(draft),
            "stablehlo.while" => self.while_loop(draft),
            "stablehlo.reduce" => self.reduce(draft),
            "sdy.manual_computation" | "sdy.named_computation" => self.sharded_computation(draft),
            "arith.constant" | "chlo.constant" | "sdy.constant" | "stablehlo.constant" => {
                self.constant_operation(draft)
            }
            "func.return" | "sdy.return" | "shape.assuming_yield" | "stablehlo.return" => {
                self.terminator(draft)
            }
            "builtin.unrealized_conversion_cast" => self.cast(draft),
            "sdy.mesh" => self.mesh(draft),
            "stablehlo.optimization_barrier" if self.scanner.eat("()") => Ok(()),
            _ if !name.contains('.') => {
                Err(self.scanner.invalid_at(start, format_args!("`{name}` is not an operation")))
            }
            _ if DIALECTS.iter().any(|dialect| name.starts_with(dialect)) && !name.ends_with(".scan") => {
                self.plain(name, draft)
            }
            _ if core_dialects::has_syntax_for(name) => self.core_operation(name, draft),
            _ => {
                let unsupported = || error!(Unimplemented, "the operation `{name:.200}` is not supported");
                self.unknown_operation.get_or_insert_with(|| self.scanner.locate_at(start, unsupported()));
                self.foreign(name, draft)
            }
        }
    }

    /// Guesses at another dialect's syntax, so that a function that is never called does no harm.
    fn foreign(&mut self, name: &str, draft: &mut Draft) -> Result<()> {
        self.separated(|parser| {
            if parser.scanner.sees("%") {
                return parser.item(name, draft);
            }
            if parser.scanner.peek_word() != "dense" {
                parser.scanner.word()?;
                parser.scanner.expect("=")?;
            }
            // A number here has no type of its own.
            if parser.scanner.sees_digit() { parser.scanner.skip() } else { parser.attribute().map(drop) }
        })?;
        self.optional_dictionary(&mut draft.attributes)?;
        if self.scanner.sees(":") { self.types(name, draft) } else { Ok(()) }
    }

    fn plain(&mut self, name: &str, draft: &mut Draft) -> Result<()> {
        self.head(name, draft)?;
        self.optional_dictionary(&mut draft.attributes)?;
        self.types(name, draft)
    }

    /// The colon and what follows it.
    fn types(&mut self, name: &str, draft: &mut Draft) -> Result<()> {
        self.scanner.expect(":")?;
        if self.scanner.sees("(") {
            return self.signature(draft);
        }
        let start = self.scanner.position();
        let mut types = self.separated(Self::ty)?;
        if self.scanner.eat("->") {
            draft.result_types = self.result_types()?;
            return self.check_operands(&draft.operands, &types, start);
        }
        // In the short forms, the types end with those of the results.
        draft.result_types = match name {
            "stablehlo.optimization_barrier" => types,
            "sdy.sharding_group" => Vec::new(),
            _ => types.split_off(types.len() - 1),
        };
        Ok(())
    }

    /// Everything between the name and the dictionary.
    fn head(&mut self, name: &str, draft: &mut Draft) -> Result<()> {
        match name {
            "func.call" | "stablehlo.custom_call" => {
                let target = self.scanner.symbol()?;
                match name {
                    "func.call" => draft.attributes.push("callee", Attribute::Symbol(target)),
                    _ => draft.attributes.push("call_target_name", Attribute::String(target)),
                }
                draft.operands = self.between("(", ")", Self::operand)?;
            }
            "stablehlo.composite" => {
                draft.attributes.push("name", Attribute::String(self.scanner.string()?));
                self.items(name, draft)?;
                self.optional_regions(draft)?;
            }
            "stablehlo.convolution" => self.convolution(draft)?,
            "stablehlo.get_tuple_element" => {
                draft.operands.push(self.operand()?);
                self.scanner.expect("[")?;
                draft.attributes.push("index", self.integer_32()?);
                self.scanner.expect("]")?;
            }
            "stablehlo.optimization_barrier" => {
                self.optional_dictionary(&mut draft.attributes)?;
                self.items(name, draft)?;
            }
            "stablehlo.slice" => self.slice(draft)?,
            "chlo.top_k" | "mhlo.topk" => drop(self.between("(", ")", |parser| parser.item(name, draft))?),
            // Only their operands matter, and the sharding that they give.
            _ if name.starts_with("sdy.") => {
                while !self.scanner.sees(":") {
                    match self.scanner.peek() {
                        Some(b'%') => draft.operands.push(self.operand()?),
                        Some(b'<') => {
                            let sharding = format!("#sdy.sharding{}", self.bracketed()?);
                            draft.attributes.set("sharding", Attribute::Shardy(sharding));
                        }
                        Some(b'[' | b'{') => self.scanner.skip_brackets()?,
                        _ => self.scanner.skip()?,
                    }
                }
            }
            _ => self.items(name, draft)?,
        }
        Ok(())
    }

    fn items(&mut self, name: &str, draft: &mut Draft) -> Result<()> {
        if self.scanner.sees("%") || !self.scanner.peek_word().is_empty() {
            self.separated(|parser| parser.item(name, draft))?;
        }
        Ok(())
    }

    fn item(&mut self, name: &str, draft: &mut Draft) -> Result<()> {
        let start = self.scanner.position();
        if self.scanner.peek_word().is_empty() {
            draft.operands.push(self.operand()?);
            return Ok(());
        }
        let attributes = &mut draft.attributes;
        if name == "stablehlo.compare" {
            match draft.operands.is_empty() {
                true => attributes.push("comparison_direction", self.case("comparison_direction")?),
                false => attributes.push("compare_type", self.case("comparison_type")?),
            }
            return Ok(());
        }
        let word = self.scanner.word()?;
        self.scanner.expect("=")?;
        match (name, word, keyword(name, word)) {
            (_, _, Some((attribute, form))) => attributes.push(attribute, self.keyword_value(form)?),
            ("stablehlo.dot_general", "batching_dims" | "contracting_dims", _) => {
                self.dot_axes(word, attributes)?
            }
            ("stablehlo.dot_general", "algorithm", _) => {
                let fields = self.entries("<", ">")?;
                attributes.push("algorithm", Attribute::Record { kind: "dot_algorithm".into(), fields });
            }
            ("stablehlo.reduce_precision", "format", _) => {
                for (letter, attribute) in [("e", "exponent_bits"), ("m", "mantissa_bits")] {
                    self.scanner.expect(letter)?;
                    attributes.push(attribute, self.integer_32()?);
                }
            }
            _ => return Err(self.scanner.invalid_at(start, format_args!("`{name}` has no `{word}`"))),
        }
        Ok(())
    }

    fn keyword_value(&mut self, form: Form) -> Result<Attribute> {
        Ok(match form {
            Form::Integer => Attribute::integer(self.scanner.integer()?),
            Form::Integers => Attribute::Array(self.integers()?, Element::I64),
            Form::Case(kind) => self.case(kind)?,
            Form::Cases(kind) => Attribute::List(self.between("[", "]", |parser| parser.case(kind))?),
            // These are never numbers, which would take the colon that follows for their own.
            Form::Attribute => self.attribute()?,
        })
    }

    fn case(&mut self, kind: &'static str) -> Result<Attribute> {
        Ok(Attribute::Enum { kind: kind.into(), case: self.scanner.word()?.to_owned().into() })
    }

    fn integer_32(&mut self) -> Result<Attribute> {
        let start = self.scanner.position();
        let value = i32::try_from(self.scanner.integer()?);
        let value =
            value.map_err(|_| self.scanner.invalid_at(start, "expected an integer of at most 32 bits"))?;
        Ok(Attribute::Integer(value.into(), Element::I32))
    }

    /// `[1] x [0]`
    fn dot_axes(&mut self, word: &str, attributes: &mut Attributes) -> Result<()> {
        let [lhs, rhs] = match word {
            "batching_dims" => ["lhs_batching_dimensions", "rhs_batching_dimensions"],
            _ => ["lhs_contracting_dimensions", "rhs_contracting_dimensions"],
        };
        let mut fields = match attributes.take("dot_dimension_numbers") {
            Some(Attribute::Record { fields, .. }) => fields,
            _ => Attributes::default(),
        };
        if fields.get(lhs).is_some() {
            return Err(self.scanner.locate(error!(InvalidArgument, "`{word}` is given twice")));
        }
        fields.push(lhs, Attribute::integer_list(self.integers()?));
        self.scanner.expect("x")?;
        fields.push(rhs, Attribute::integer_list(self.integers()?));
        attributes
            .0
            .insert(0, ("dot_dimension_numbers".into(), Attribute::Record { kind: "dot".into(), fields }));
        Ok(())
    }

    /// `%operand [start:limit:stride, ...]`
    fn slice(&mut self, draft: &mut Draft) -> Result<()> {
        draft.operands.push(self.operand()?);
        let ranges = self.between("[", "]", |Self { scanner, .. }| {
            let start = scanner.integer()?;
            scanner.expect(":")?;
            Ok([start, scanner.integer()?, if scanner.eat(":") { scanner.integer()? } else { 1 }])
        })?;
        for (part, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
            let values = ranges.iter().map(|range| range[part]).collect();
            draft.attributes.push(name, Attribute::Array(values, Element::I64));
        }
        Ok(())
    }

    fn constant_operation(&mut self, draft: &mut Draft) -> Result<()> {
        if self.scanner.sees("(") {
            return self.generic(draft);
        }
        self.optional_dictionary(&mut draft.attributes)?;
        let start = self.scanner.position();
        let (is_alias, value) = (self.scanner.sees("#"), self.attribute()?);
        draft.result_types.push(match &value {
            Attribute::Dense(dense) if is_alias || !dense.ty.element.is_integer() => {
                Type::Tensor(dense.ty.clone())
            }
            &Attribute::Integer(_, element) => Type::Scalar(element),
            &Attribute::Float(_, format) => Type::Scalar(Element::Float(format)),
            Attribute::Bool(_) => Type::Scalar(Element::Bool),
            // The integers may be quantized, or the elements were skipped as unsupported: find their type.
            Attribute::Dense(_) | Attribute::Ignored => {
                self.revisit(start, |parser| parser.scanner.skip_past(":").and_then(|()| parser.ty()))?
            }
            _ => {
                return Err(self
                    .scanner
                    .invalid_at(start, "expected a tensor constant, `dense<...> : type`"));
            }
        });
        draft.attributes.push("value", value);
        Ok(())
    }

    fn terminator(&mut self, draft: &mut Draft) -> Result<()> {
        self.optional_dictionary(&mut draft.attributes)?;
        if !self.scanner.sees("%") {
            return Ok(());
        }
        draft.operands = self.separated(Self::operand)?;
        self.optional_dictionary(&mut draft.attributes)?;
        self.operand_types(draft).map(drop)
    }

    /// `%operand : type to type`
    fn cast(&mut self, draft: &mut Draft) -> Result<()> {
        draft.operands = self.separated(Self::operand)?;
        self.operand_types(draft)?;
        self.scanner.expect("to")?;
        draft.result_types = self.separated(Self::ty)?;
        self.optional_dictionary(&mut draft.attributes)
    }

    /// `: type, type`, one for each operand.
    pub(super) fn operand_types(&mut self, draft: &Draft) -> Result<Vec<Type>> {
        self.scanner.expect(":")?;
        let start = self.scanner.position();
        let types = self.separated(Self::ty)?;
        self.check_operands(&draft.operands, &types, start)?;
        Ok(types)
    }

    /// `@name = <axes>`
    fn mesh(&mut self, draft: &mut Draft) -> Result<()> {
        draft.attributes.push("sym_name", Attribute::String(self.scanner.symbol()?));
        self.scanner.expect("=")?;
        draft.attributes.push("mesh", Attribute::Shardy(format!("#sdy.mesh{}", self.bracketed()?)));
        self.optional_dictionary(&mut draft.attributes)
    }
}
