//! Parses the custom syntax of operations that have regions.

use super::Parser;
use super::operations::{Definition, Draft, full_name};
use crate::error::Result;
use crate::ir::Element;
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::syntax::{Operation, Region, Type, ValueId, ValueRange};

impl<'a> Parser<'a> {
    /// `@name attributes {...} { functions }`
    pub(super) fn module(&mut self, draft: &mut Draft) -> Result<()> {
        if self.scanner.sees("@") {
            draft.attributes.push("sym_name", Attribute::String(self.scanner.symbol()?));
        }
        self.announced_dictionary(draft)?;
        draft.regions.push(self.region(Vec::new())?);
        Ok(())
    }

    /// `public @name(%argument: type {...}) -> (type {...}) attributes {...} { body }`
    pub(super) fn function(&mut self, draft: &mut Draft) -> Result<()> {
        if matches!(self.scanner.peek_word(), "public" | "private" | "nested") {
            draft.attributes.push("sym_visibility", Attribute::String(self.scanner.name()?));
        }
        draft.attributes.push("sym_name", Attribute::String(self.scanner.symbol()?));
        let mut arguments = Vec::new();
        let inputs = self.between("(", ")", |parser| {
            // A declaration has types without names.
            if !parser.scanner.sees("%") {
                return parser.unnamed_type();
            }
            let definition = parser.definition()?;
            parser.scanner.expect(":")?;
            let (ty, attributes) = parser.annotated_type()?;
            arguments.push((Definition { location: parser.skip_location()?, ..definition }, ty.clone()));
            Ok((ty, attributes))
        })?;
        let outputs = match self.scanner.eat("->") {
            true if self.scanner.eat("(") => self.until(")", Self::unnamed_type)?,
            true => vec![(self.ty()?, Attribute::Dictionary(Attributes::default()))],
            false => Vec::new(),
        };
        let (input_types, input_attributes) = inputs.into_iter().unzip();
        let (output_types, output_attributes) = outputs.into_iter().unzip();
        draft.attributes.push("function_type", Attribute::Type(Type::Function(input_types, output_types)));
        draft.attributes.push("arg_attrs", Attribute::List(input_attributes));
        draft.attributes.push("res_attrs", Attribute::List(output_attributes));
        self.announced_dictionary(draft)?;
        draft.regions.push(if self.scanner.sees("{") { self.region(arguments)? } else { Region::default() });
        Ok(())
    }

    /// `(%state = %initial, ...) : types cond { ... } do { ... }`
    pub(super) fn while_loop(&mut self, draft: &mut Draft) -> Result<()> {
        let definitions = self.between("(", ")", |parser| {
            let definition = parser.definition()?;
            parser.scanner.expect("=")?;
            draft.operands.push(parser.operand()?);
            Ok(definition)
        })?;
        if !definitions.is_empty() {
            draft.result_types = self.operand_types(draft)?;
        }
        self.announced_dictionary(draft)?;
        for label in ["cond", "do"] {
            self.scanner.expect(label)?;
            let arguments = definitions.iter().copied().zip(draft.result_types.iter().cloned());
            draft.regions.push(self.region(arguments.collect())?);
        }
        Ok(())
    }

    /// `(%input init: %initial), ... [applies op] across dimensions = [...] : types [reducer(...) { ... }]`
    pub(super) fn reduce(&mut self, draft: &mut Draft) -> Result<()> {
        let pairs = self.separated(Self::input_and_initial)?;
        let (inputs, initials): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        draft.operands = [inputs, initials].concat();
        let applied =
            if self.scanner.eat_word("applies") { Some(full_name(self.scanner.name()?)) } else { None };
        self.scanner.expect("across")?;
        self.scanner.keyword("dimensions")?;
        draft.attributes.push("dimensions", Attribute::Array(self.integers()?, Element::I64));
        self.optional_dictionary(&mut draft.attributes)?;
        self.scanner.expect(":")?;
        self.signature(draft)?;
        let body = match applied {
            Some(name) => self.applied_region(&name, draft.operands[draft.operands.len() - 1]),
            None => self.reducer()?,
        };
        draft.regions.push(body);
        Ok(())
    }

    /// `<"name">(%operands) shardings (%argument: type, ...) { ... } : types`
    pub(super) fn sharded_computation(&mut self, draft: &mut Draft) -> Result<()> {
        if self.scanner.sees("<") {
            self.scanner.skip_brackets()?;
        }
        draft.operands = self.between("(", ")", Self::operand)?;
        while !self.scanner.sees("(") {
            let name = self.scanner.word()?;
            self.scanner.expect("=")?;
            let text = match name {
                "manual_axes" => format!("#sdy<manual_axes{}>", self.bracketed()?),
                _ => format!("#sdy.sharding_per_value<{}>", self.bracketed()?),
            };
            draft.attributes.push(name.to_owned(), Attribute::Shardy(text));
        }
        let arguments = self.between("(", ")", Self::argument)?;
        draft.regions.push(self.region(arguments)?);
        self.optional_dictionary(&mut draft.attributes)?;
        self.scanner.expect(":")?;
        self.signature(draft)
    }

    fn input_and_initial(&mut self) -> Result<(ValueId, ValueId)> {
        self.scanner.expect("(")?;
        let input = self.operand()?;
        self.scanner.expect("init")?;
        self.scanner.expect(":")?;
        let initial = self.operand()?;
        self.scanner.expect(")")?;
        Ok((input, initial))
    }

    /// The arguments are written in pairs, one for each input, but the region takes all the left ones first.
    fn reducer(&mut self) -> Result<Region> {
        self.scanner.expect("reducer")?;
        let (mut left, mut right): (Vec<(Definition<'a>, Type)>, Vec<_>) = Default::default();
        while self.scanner.eat("(") {
            left.push(self.argument()?);
            self.scanner.expect(",")?;
            right.push(self.argument()?);
            self.scanner.expect(")")?;
        }
        left.append(&mut right);
        self.region(left)
    }

    /// A region that applies one binary operation to values like `initial`.
    fn applied_region(&mut self, name: &str, initial: ValueId) -> Region {
        let ty = self.values.type_of(initial).clone();
        let arguments = self.values.define([ty.clone(), ty.clone()]);
        let result = self.values.define([ty]);
        // The operation being parsed is the last one mentioned.
        let location = self.mentions.len() - 1;
        let operation = |name: &str, operands: &ValueRange, results| Operation {
            name: name.into(),
            operands: operands.iter().collect(),
            results,
            attributes: Attributes::default(),
            regions: Vec::new(),
            location,
        };
        let end = operation("stablehlo.return", &result, ValueRange::default());
        Region { operations: vec![operation(name, &arguments, result), end], arguments }
    }

    /// `type {attributes} loc(...)`
    fn unnamed_type(&mut self) -> Result<(Type, Attribute)> {
        let annotated = self.annotated_type()?;
        self.skip_location()?;
        Ok(annotated)
    }

    /// `type {attributes}`
    fn annotated_type(&mut self) -> Result<(Type, Attribute)> {
        let ty = self.ty()?;
        let mut attributes = Attributes::default();
        self.optional_dictionary(&mut attributes)?;
        Ok((ty, Attribute::Dictionary(attributes)))
    }

    /// `attributes {...}`, if it comes next.
    fn announced_dictionary(&mut self, draft: &mut Draft) -> Result<()> {
        if self.scanner.eat_word("attributes") {
            draft.attributes.0.extend(self.entries("{", "}")?.0);
        }
        Ok(())
    }
}
