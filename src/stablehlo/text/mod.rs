//! Reads StableHLO text, in MLIR's generic syntax and in each operation's custom one.
//!
//! A recursive-descent parser straight over the characters: MLIR's tokens depend on their context, as
//! in `tensor<0x1xf32>`.

mod attributes;
mod constants;
mod convolution;
mod core_dialects;
mod custom;
mod diagnostic;
mod locations;
mod operations;
mod quantized;
pub mod scanner;
mod structured;
mod types;

use std::collections::HashMap;

use self::locations::Mention;
use self::operations::Scopes;
use self::scanner::Scanner;
use super::attribute::{Attribute, Attributes};
use super::dense::Dense;
use super::limits::Meter;
use super::syntax::{Module, Operation, Region, Type, ValueId, Values};
use crate::error::{Code, Error, Result};
use crate::ir::Literal;

pub fn read(text: &str, resources: &dyn Fn(&str) -> Option<Literal>) -> Result<Module> {
    let mut parser = Parser::new(text, resources);
    let root = parser.file().map_err(|error| match parser.unknown_operation.take() {
        Some(unsupported) if error.code == Code::InvalidArgument => unsupported,
        _ => error,
    })?;
    let locations = parser.resolve_locations()?;
    let names = parser.resolve_names()?;
    Ok(Module { root, values: parser.values, locations, names })
}

/// Bytecode holds a type as text when the type has no binary encoding.
pub fn read_type(text: &str) -> Result<Type> {
    Parser::new(text, &|_| None).ty()
}

/// And so it does an attribute.
pub fn read_attribute(text: &str) -> Result<Attribute> {
    Parser::new(text, &|_| None).attribute()
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    meter: Meter,
    values: Values,
    scopes: Scopes<'a>,
    /// By name, with its `#` or `!`.
    aliases: HashMap<&'a str, Alias>,
    /// One for each operation, in the order that they begin.
    mentions: Vec<Mention>,
    /// Arguments of regions, and where their `loc(...)` stands.
    argument_locations: Vec<(ValueId, usize)>,
    /// What to report if the text makes no sense after an unknown operation's syntax was guessed.
    unknown_operation: Option<Error>,
    /// The blobs at the end of the file, read when the first one is needed.
    embedded_resources: Option<HashMap<String, Literal>>,
    external_resources: &'a dyn Fn(&str) -> Option<Literal>,
}

/// An alias is parsed again at each use, so that the meter sees its full size and depth.
#[derive(Clone)]
enum Alias {
    At(usize),
    /// But a constant is shared.
    Constant(Dense),
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, external_resources: &'a dyn Fn(&str) -> Option<Literal>) -> Self {
        Self {
            scanner: Scanner::new(text),
            meter: Meter::new(text.len()),
            values: Values::default(),
            scopes: Scopes::default(),
            aliases: HashMap::new(),
            mentions: Vec::new(),
            argument_locations: Vec::new(),
            unknown_operation: None,
            embedded_resources: None,
            external_resources,
        }
    }

    /// Returns the file's module, making one if the functions stand alone.
    fn file(&mut self) -> Result<Operation> {
        let location = self.mention();
        let mut operations = Vec::new();
        while let Some(next) = self.scanner.peek() {
            if self.scanner.eat("{-#") {
                self.scanner.skip_past("#-}")?;
            } else if matches!(next, b'#' | b'!') {
                self.alias_definition(next)?;
            } else {
                operations.push(self.operation()?);
            }
        }
        if matches!(&operations[..], [only] if &*only.name == "builtin.module") {
            return Ok(operations.remove(0));
        }
        Ok(Operation {
            name: "builtin.module".into(),
            operands: Vec::new(),
            results: Default::default(),
            attributes: Attributes::default(),
            regions: vec![Region { operations, ..Region::default() }],
            location,
        })
    }

    fn alias_definition(&mut self, sigil: u8) -> Result<()> {
        let (start, name) = (self.scanner.position(), self.scanner.prefixed(sigil)?);
        if self.aliases.contains_key(name) {
            return Err(self.scanner.invalid_at(start, format_args!("`{name}` is defined twice")));
        }
        self.scanner.expect("=")?;
        let mut alias = Alias::At(self.scanner.position());
        if sigil == b'!' {
            self.ty()?;
        } else if let Attribute::Dense(dense) = self.attribute()? {
            alias = Alias::Constant(dense);
        }
        self.aliases.insert(name, alias);
        Ok(())
    }

    /// Parses something at another place in the file, and comes back.
    fn revisit<T>(&mut self, position: usize, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let back = self.scanner.jump(position);
        let parsed = parse(self)?;
        let end = self.scanner.jump(back);
        self.meter.spend(end - position).map_err(|error| self.scanner.locate(error))?;
        Ok(parsed)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.meter.enter().map_err(|error| self.scanner.locate(error))?;
        let parsed = parse(self)?;
        self.meter.leave();
        Ok(parsed)
    }

    /// Items with commas between them, up to and including `close`.
    fn until<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.scanner.eat(close) {
            items.push(item(self)?);
            if !self.scanner.eat(",") && !self.scanner.sees(close) {
                return Err(self.scanner.expected(format_args!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn between<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.scanner.expect(open)?;
        self.until(close, item)
    }

    /// One item or more, with commas between them.
    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.scanner.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }
}
