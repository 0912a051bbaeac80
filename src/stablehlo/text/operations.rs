//! Parses what all operations share: result names, operands, regions, and the generic syntax.

use std::collections::HashMap;

use super::Parser;
use crate::error::{Result, error};
use crate::stablehlo::attribute::Attributes;
use crate::stablehlo::syntax::{Operation, Region, Type, ValueId, without_mhlo};

/// An operation while it is being parsed.
#[derive(Default)]
pub struct Draft {
    pub operands: Vec<ValueId>,
    pub result_types: Vec<Type>,
    pub attributes: Attributes,
    pub regions: Vec<Region>,
}

/// A name that is about to be defined, and where it stands.
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub name: &'a str,
    pub position: usize,
    /// Where an argument's `loc(...)` stands.
    pub location: Option<usize>,
}

/// The value names in sight.
#[derive(Default)]
pub struct Scopes<'a> {
    names: HashMap<&'a str, Binding>,
    /// Each definition with what it hid, to be undone when its region ends.
    hidden: Vec<(&'a str, Option<Binding>)>,
    depth: usize,
}

#[derive(Clone, Copy)]
struct Binding {
    first: ValueId,
    count: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn operation(&mut self) -> Result<Operation> {
        let location = self.mention();
        let mut names = Vec::new();
        if self.scanner.sees("%") {
            names = self.separated(Self::result_name)?;
            self.scanner.expect("=")?;
        }
        let start = self.scanner.position();
        let is_generic = self.scanner.sees("\"");
        if !is_generic && self.scanner.peek_word().is_empty() {
            return Err(self.scanner.expected("an operation"));
        }
        let name = full_name(self.scanner.name()?);
        let mut draft = Draft::default();
        if is_generic {
            self.generic(&mut draft)?;
        } else {
            self.custom(&name, start, &mut draft)?;
        }
        self.trailing_location(location)?;

        let Draft { operands, result_types, attributes, regions } = draft;
        let results = self.values.define(result_types);
        let named = names.iter().fold(0usize, |sum, (_, count)| sum.saturating_add(*count));
        if !names.is_empty() && named != results.len() {
            let message = format_args!("`{name}` has {} results, but {named} are named", results.len());
            return Err(self.scanner.invalid_at(start, message));
        }
        let mut next = results.iter().next().map_or(0, |first| first.0);
        for (definition, count) in names {
            self.bind(definition, ValueId(next), count)?;
            next += count;
        }
        Ok(Operation { name: name.into(), operands, results, attributes, regions, location })
    }

    /// `(operands) <{properties}> (regions) {attributes} : (types) -> types`
    pub(super) fn generic(&mut self, draft: &mut Draft) -> Result<()> {
        draft.operands = self.between("(", ")", Self::operand)?;
        if self.scanner.eat("<") {
            draft.attributes = self.entries("{", "}")?;
            self.scanner.expect(">")?;
        }
        self.optional_regions(draft)?;
        self.optional_dictionary(&mut draft.attributes)?;
        self.scanner.expect(":")?;
        self.signature(draft)
    }

    pub(super) fn optional_regions(&mut self, draft: &mut Draft) -> Result<()> {
        if self.scanner.eat("(") {
            draft.regions = self.until(")", |parser| parser.region(Vec::new()))?;
        }
        Ok(())
    }

    /// `(operand types) -> result types`
    pub(super) fn signature(&mut self, draft: &mut Draft) -> Result<()> {
        let start = self.scanner.position();
        let (operand_types, result_types) = self.function_type()?;
        draft.result_types = result_types;
        self.check_operands(&draft.operands, &operand_types, start)
    }

    pub(super) fn check_operands(&self, operands: &[ValueId], types: &[Type], position: usize) -> Result<()> {
        if operands.len() != types.len() {
            let message = format_args!("there are {} operands but {} types", operands.len(), types.len());
            return Err(self.scanner.invalid_at(position, message));
        }
        for (index, (&operand, written)) in operands.iter().zip(types).enumerate() {
            let actual = self.values.type_of(operand);
            if actual != written {
                let message = format_args!("operand {index} has type {actual}, not {written}");
                return Err(self.scanner.invalid_at(position, message));
            }
        }
        Ok(())
    }

    /// `{ operations }`. Its arguments come from the operation's own syntax, or from a block label.
    pub(super) fn region(&mut self, mut arguments: Vec<(Definition<'a>, Type)>) -> Result<Region> {
        self.scanner.expect("{")?;
        if self.scanner.sees("^") {
            self.scanner.prefixed(b'^')?;
            if self.scanner.eat("(") {
                arguments = self.until(")", Self::argument)?;
            }
            self.scanner.expect(":")?;
        }
        let outer = self.scopes.hidden.len();
        self.scopes.depth += 1;
        let (definitions, types): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        let mut region = Region { arguments: self.values.define(types), operations: Vec::new() };
        for (definition, id) in definitions.into_iter().zip(region.arguments.iter()) {
            self.bind(definition, id, 1)?;
            self.argument_locations.extend(definition.location.map(|position| (id, position)));
        }
        while !self.scanner.eat("}") {
            if self.scanner.sees("^") {
                return Err(self
                    .scanner
                    .locate(error!(Unimplemented, "StableHLO allows one block in a region")));
            }
            region.operations.push(self.nested(Self::operation)?);
        }
        self.scopes.depth -= 1;
        for (name, hidden) in self.scopes.hidden.drain(outer..) {
            match hidden {
                Some(binding) => self.scopes.names.insert(name, binding),
                None => self.scopes.names.remove(name),
            };
        }
        Ok(region)
    }

    /// `%name: type`
    pub(super) fn argument(&mut self) -> Result<(Definition<'a>, Type)> {
        let definition = self.definition()?;
        self.scanner.expect(":")?;
        let ty = self.ty()?;
        Ok((Definition { location: self.skip_location()?, ..definition }, ty))
    }

    pub(super) fn definition(&mut self) -> Result<Definition<'a>> {
        Ok(Definition {
            position: self.scanner.position(),
            name: self.scanner.prefixed(b'%')?,
            location: None,
        })
    }

    /// `%name` or `%name#index`
    pub(super) fn operand(&mut self) -> Result<ValueId> {
        let Definition { name, position, .. } = self.definition()?;
        let index = if self.scanner.eat("#") { self.scanner.integer()? as usize } else { 0 };
        let value = match self.scopes.names.get(name) {
            Some(binding) if index < binding.count => ValueId(binding.first.0 + index),
            Some(_) => {
                return Err(self
                    .scanner
                    .invalid_at(position, format_args!("`{name}` has no result {index}")));
            }
            None => return Err(self.scanner.invalid_at(position, format_args!("`{name}` is not defined"))),
        };
        self.meter.use_value(self.values.type_of(value)).map_err(|error| self.scanner.locate(error))?;
        Ok(value)
    }

    /// `%name` or `%name:count`
    fn result_name(&mut self) -> Result<(Definition<'a>, usize)> {
        Ok((self.definition()?, if self.scanner.eat(":") { self.scanner.integer()? as usize } else { 1 }))
    }

    fn bind(
        &mut self,
        Definition { name, position, .. }: Definition<'a>,
        first: ValueId,
        count: usize,
    ) -> Result<()> {
        let depth = self.scopes.depth;
        let hidden = self.scopes.names.insert(name, Binding { first, count, depth });
        if hidden.is_some_and(|binding| binding.depth == depth) {
            return Err(self.scanner.invalid_at(position, format_args!("`{name}` is defined twice")));
        }
        self.scopes.hidden.push((name, hidden));
        Ok(())
    }
}

/// Adds the dialect where MLIR leaves it out.
pub fn full_name(name: String) -> String {
    match name.as_str() {
        "module" | "unrealized_conversion_cast" => format!("builtin.{name}"),
        "call" | "func" | "return" => format!("func.{name}"),
        _ => without_mhlo(name),
    }
}
