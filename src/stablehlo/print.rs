//! Writes a module as generic StableHLO text, which the text reader and MLIR's own tools both take.
//!
//! Layouts and locations are left out, but for the names of functions' arguments, and so are Shardy's shardings in
//! a program for one device: none changes a result.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Write};
use std::sync::Arc;

use super::attribute::{Attribute, Attributes};
use super::dense::Dense;
use super::limits::budget_for;
use super::spmd::is_reshard;
use super::syntax::{Module, Operation, Region, ValueId};
use crate::error::{Result, error};
use crate::ir::{Commas, Element, Grid, Literal, TensorType};

/// A longer constant is written once, under an alias, however often it is used.
const LONGEST_INLINE_CONSTANT: usize = 64;

/// A custom call's attributes that say how its buffers are laid out.
pub const MEMORY_HINTS: [&str; 4] =
    ["operand_layouts", "output_operand_aliases", "result_layouts", "result_tilings"];

impl Module {
    /// A constant for which `external` gives a name is written as `dense_resource<name>`.
    pub fn print(&self, external: &mut dyn FnMut(&Literal) -> Option<String>) -> Result<String> {
        let mut printer = Printer {
            module: self,
            external,
            keeps_shardings: self.grid().is_ok_and(|grid| grid != Grid::ONE_DEVICE),
            body: String::new(),
            head: String::new(),
            aliases: HashMap::new(),
            addresses: HashSet::new(),
            held_bytes: 0,
            written_bytes: 0,
        };
        printer.operation(&self.root, 0).map_err(|fmt::Error| {
            error!(
                ResourceExhausted,
                "written out once for each of their types, the constants are over the limit of {} MiB for their size",
                budget_for(printer.held_bytes) >> 20
            )
        })?;
        Ok(printer.head + &printer.body)
    }
}

struct Printer<'a> {
    module: &'a Module,
    external: &'a mut dyn FnMut(&Literal) -> Option<String>,
    keeps_shardings: bool,
    /// The definitions of the aliases.
    head: String,
    body: String,
    aliases: HashMap<(Literal, Arc<TensorType>), usize>,
    /// Where the aliases' data lies. Many may share one resource, so less may be held than is written.
    addresses: HashSet<*const u8>,
    held_bytes: usize,
    written_bytes: usize,
}

/// In a program for one device. `None` for an operation that is left out.
pub fn printed_name(op: &Operation) -> Option<&str> {
    match &*op.name {
        // In a function that is never called, nothing has checked that these define no value.
        "sdy.mesh" | "sdy.sharding_group" if op.results.len() == 0 => None,
        "sdy.sharding_constraint" | "sdy.reshard" => Some("builtin.unrealized_conversion_cast"),
        name => Some(name),
    }
}

impl Printer<'_> {
    fn operation(&mut self, op: &Operation, indent: usize) -> fmt::Result {
        let name = match printed_name(op) {
            // Of Shardy's collectives, only the sharding that they give has been read.
            _ if self.keeps_shardings && is_reshard(op) && op.attributes.get("sharding").is_some() => {
                "sdy.reshard"
            }
            _ if self.keeps_shardings => &op.name,
            Some(name) => name,
            None => return Ok(()),
        };
        write!(self.body, "{:indent$}", "")?;
        if op.results.len() > 0 {
            write!(self.body, "{} = ", Commas(&op.results.iter().collect::<Vec<_>>()))?;
        }
        write!(self.body, "{}({})", Quoted(name), Commas(&op.operands))?;
        for (index, region) in op.regions.iter().enumerate() {
            self.body += if index == 0 { " (" } else { ", " };
            self.region(region, name == "func.func", indent)?;
        }
        self.body += if op.regions.is_empty() { " {" } else { ") {" };
        let dialect = if name.starts_with("chlo.") { "chlo" } else { "stablehlo" };
        self.entries(&op.attributes, dialect)?;
        let values = &self.module.values;
        let operand_types: Vec<_> = op.operands.iter().map(|&operand| values.type_of(operand)).collect();
        writeln!(self.body, "}} : ({}) -> ({})", Commas(&operand_types), Commas(values.types_of(&op.results)))
    }

    fn region(&mut self, region: &Region, keeps_names: bool, indent: usize) -> fmt::Result {
        let Module { values, names, .. } = self.module;
        let argument = |id| match names.get(&id).filter(|_| keeps_names) {
            Some(name) => format!("{id}: {} loc({})", values.type_of(id), Quoted(name)),
            None => format!("{id}: {}", values.type_of(id)),
        };
        let arguments: Vec<_> = region.arguments.iter().map(argument).collect();
        self.body += "{\n";
        if !arguments.is_empty() {
            writeln!(self.body, "{:indent$}^bb0({}):", "", Commas(&arguments))?;
        }
        region.operations.iter().try_for_each(|op| self.operation(op, indent + 2))?;
        write!(self.body, "{:indent$}}}", "")
    }

    fn entries(&mut self, attributes: &Attributes, dialect: &str) -> fmt::Result {
        let keeps_shardings = self.keeps_shardings;
        let kept = attributes.0.iter().filter(|(name, value)| match value {
            Attribute::Ignored => false,
            Attribute::Shardy(_) => keeps_shardings,
            _ => !MEMORY_HINTS.contains(&&**name),
        });
        for (index, (name, value)) in kept.enumerate() {
            write!(self.body, "{}{} = ", if index == 0 { "" } else { ", " }, Word(name))?;
            self.attribute(value, dialect)?;
        }
        Ok(())
    }

    fn attribute(&mut self, attribute: &Attribute, dialect: &str) -> fmt::Result {
        let out = &mut self.body;
        match attribute {
            Attribute::Shardy(text) if self.keeps_shardings => out.write_str(text),
            Attribute::Unit | Attribute::Shardy(_) | Attribute::Reshard(_) | Attribute::Ignored => {
                out.write_str("unit")
            }
            Attribute::Bool(value) => write!(out, "{value}"),
            Attribute::Integer(value, Element::I64) => write!(out, "{value}"),
            Attribute::Integer(value, element) => {
                write!(out, "{} : {element}", element.integer(*value as u64))
            }
            Attribute::Float(value, float) => {
                write!(out, "{:#X} : {}", float.encode(*value), float.layout().name)
            }
            Attribute::String(text) => write!(out, "{}", Quoted(text)),
            Attribute::Symbol(name) => write!(out, "@{}", Word(name)),
            Attribute::Type(ty) => write!(out, "{ty}"),
            Attribute::Array(values, element) if values.is_empty() => write!(out, "array<{element}>"),
            Attribute::Array(values, Element::Bool) => {
                write!(out, "array<i1: {}>", Commas(&values.iter().map(|&bit| bit != 0).collect::<Vec<_>>()))
            }
            Attribute::Array(values, element) => {
                let values: Vec<_> = values.iter().map(|&value| element.integer(value as u64)).collect();
                write!(out, "array<{element}: {}>", Commas(&values))
            }
            Attribute::Enum { kind, case } => write!(out, "#{dialect}<{kind} {case}>"),
            Attribute::Dense(dense) => self.dense(dense),
            Attribute::List(items) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.body += if index == 0 { "" } else { ", " };
                    self.attribute(item, dialect)?;
                }
                self.body.write_char(']')
            }
            Attribute::Dictionary(entries) => {
                out.push('{');
                self.entries(entries, dialect)?;
                self.body.write_char('}')
            }
            Attribute::Record { kind, fields } => {
                write!(out, "#{dialect}.{kind}<{}", if kind == "conv" { "raw " } else { "" })?;
                self.entries(fields, dialect)?;
                self.body.write_char('>')
            }
        }
    }

    fn dense(&mut self, dense: &Dense) -> fmt::Result {
        if let Some(name) = (self.external)(&dense.data) {
            return write!(self.body, "dense_resource<{}> : {}", Word(&name), dense.ty);
        }
        if dense.data.bytes().len() <= LONGEST_INLINE_CONSTANT {
            return write_dense(&mut self.body, dense);
        }
        let next = self.aliases.len();
        let alias = *self.aliases.entry((dense.data.clone(), dense.ty.clone())).or_insert(next);
        if alias == next {
            self.spend(dense.data.bytes())?;
            write!(self.head, "#constant{alias} = ")?;
            write_dense(&mut self.head, dense)?;
            self.head.push('\n');
        }
        write!(self.body, "#constant{alias}")
    }

    /// Counts a constant's bytes against the budget. This is the one way in which printing fails.
    fn spend(&mut self, data: &[u8]) -> fmt::Result {
        self.held_bytes += if self.addresses.insert(data.as_ptr()) { data.len() } else { 0 };
        self.written_bytes += data.len();
        if self.written_bytes <= budget_for(self.held_bytes) { Ok(()) } else { Err(fmt::Error) }
    }
}

fn write_dense(out: &mut String, dense: &Dense) -> fmt::Result {
    let bytes = dense.data.bytes();
    if dense.ty.count() == 0 {
        return write!(out, "dense<> : {}", dense.ty);
    }
    if dense.ty.element == Element::Bool && dense.is_splat() {
        return write!(out, "dense<{}> : {}", bytes[0] != 0, dense.ty);
    }
    let digit = |nibble: u8| char::from(b"0123456789ABCDEF"[usize::from(nibble)]);
    out.push_str("dense<\"0x");
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
    write!(out, "\"> : {}", dense.ty)
}

impl fmt::Display for ValueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for byte in self.0.bytes() {
            match byte {
                // The reader finds a text's resources by searching for `{-#`.
                b' '..=b'~' if !b"\"\\#".contains(&byte) => f.write_char(byte.into())?,
                _ => write!(f, "\\{byte:02X}")?,
            }
        }
        f.write_char('"')
    }
}

/// A name, in quotes only if it needs them.
pub struct Word<'a>(pub &'a str);

impl fmt::Display for Word<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = self.0.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && self.0.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
        if bare { f.write_str(self.0) } else { Quoted(self.0).fmt(f) }
    }
}
