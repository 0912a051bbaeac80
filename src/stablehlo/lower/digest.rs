//! The digest of a program that has no graph to take one from, since its sizes are not known yet.
//!
//! It covers the entry function and all that it calls. Names, locations, and whether an attribute's
//! default is written out do not count, so text and bytecode of the same operations agree.

use std::collections::HashMap;

use super::functions::{Functions, callees};
use super::interface::interface;
use crate::error::Result;
use crate::ir::{Digest, digest_of};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::print::{MEMORY_HINTS, printed_name};
use crate::stablehlo::spmd;
use crate::stablehlo::syntax::{Module, Operation, Region, ValueId, ValueRange};

/// These are names, or hints that the lowering does not read.
const WITHOUT_EFFECT: &str = "api_version callee called_computations decomposition error_message \
    has_side_effect indices_are_sorted is_stable known_expanding_dimensions known_nonexpanding_dimensions \
    result_accuracy version";

pub fn digest(module: &Module, entry: Option<&str>) -> Result<Digest> {
    let signature = interface(module, entry)?.signature;
    let module = &*spmd::per_device(module, entry)?.0;
    let functions = Functions::new(module)?;
    let main = functions.entry(entry)?;
    let mut walk = Walk { module, functions, known: HashMap::new(), values: HashMap::new() };
    Ok(digest_of((signature, walk.function(main))))
}

struct Walk<'m> {
    module: &'m Module,
    functions: Functions<'m>,
    /// By a function's name.
    known: HashMap<&'m str, Digest>,
    /// Numbered in the order that they are met.
    values: HashMap<ValueId, usize>,
}

impl<'m> Walk<'m> {
    fn function(&mut self, function: &'m Operation) -> Digest {
        let name = function.attributes.text("sym_name").unwrap_or_default();
        if let Some(known) = self.known.get(name) {
            return *known;
        }
        let digest = digest_of(self.regions(&function.regions));
        *self.known.entry(name).or_insert(digest)
    }

    fn regions(&mut self, regions: &'m [Region]) -> Vec<(Vec<String>, Vec<Digest>)> {
        let region = |region: &'m Region| {
            (
                self.define(&region.arguments),
                region.operations.iter().filter_map(|op| self.operation(op)).collect(),
            )
        };
        regions.iter().map(region).collect()
    }

    fn operation(&mut self, op: &'m Operation) -> Option<Digest> {
        // VHLO has one return, so a function's may be either.
        let name =
            printed_name(op).map(|name| if name == "func.return" { "stablehlo.return" } else { name })?;
        let operands: Vec<_> = op.operands.iter().map(|operand| self.values.get(operand).copied()).collect();
        let called = callees(op).map(|name| Some(self.function(self.functions.get(name).ok()?)));
        let called: Vec<_> = called.collect();
        let regions = self.regions(&op.regions);
        Some(digest_of((name, operands, fields(&op.attributes), called, regions, self.define(&op.results))))
    }

    /// Gives their types.
    fn define(&mut self, ids: &ValueRange) -> Vec<String> {
        for id in ids.iter() {
            self.values.insert(id, self.values.len());
        }
        self.module.values.types_of(ids).iter().map(ToString::to_string).collect()
    }
}

fn fields(attributes: &Attributes) -> Vec<(&str, Digest)> {
    let counted = attributes.0.iter().filter(|(name, value)| affects_digest(name, value));
    let mut fields: Vec<_> = counted.map(|(name, value)| (&**name, attribute(value))).collect();
    fields.sort_by_key(|(name, _)| *name);
    fields
}

fn affects_digest(name: &str, value: &Attribute) -> bool {
    let numbers = || value.as_integers().or_else(|| Some(vec![value.as_integer()?]));
    let differs_from = |default| numbers().is_none_or(|numbers| numbers.iter().any(|&it| it != default));
    match (name, value) {
        (_, Attribute::Ignored | Attribute::Shardy(_)) => false,
        _ if MEMORY_HINTS.contains(&name) || WITHOUT_EFFECT.split(' ').any(|it| it == name) => false,
        ("mhlo.attributes" | "mhlo.backend_config" | "value", _) => true,
        _ if name.contains('.') => false,
        ("backend_config", Attribute::String(text)) => !text.is_empty(),
        (_, Attribute::Dictionary(entries)) => !entries.0.is_empty(),
        ("compare_type", _) => value.as_text() == Some("TOTALORDER"),
        ("precision_config", Attribute::List(levels)) => {
            levels.iter().any(|it| it.as_text() != Some("DEFAULT"))
        }
        ("index_vector_dim" | "padding" | "unique_indices" | "window_reversal", _) => differs_from(0),
        ("base_dilations" | "lhs_dilation" | "rhs_dilation" | "window_dilations" | "window_strides", _) => {
            differs_from(1)
        }
        _ => value.as_integers().is_none_or(|list| !list.is_empty()),
    }
}

fn attribute(value: &Attribute) -> Digest {
    if let Some(integers) = value.as_integers() {
        return digest_of(("integers", integers));
    }
    match value {
        Attribute::Unit | Attribute::Ignored | Attribute::Shardy(_) => digest_of("unit"),
        Attribute::Reshard(reshard) => digest_of(("reshard", reshard)),
        Attribute::Bool(_) | Attribute::Integer(..) | Attribute::Array(..) => {
            digest_of(("integer", value.as_integer()))
        }
        Attribute::Float(value, _) => digest_of(("float", value.to_bits())),
        Attribute::String(_) | Attribute::Symbol(_) | Attribute::Enum { .. } => {
            digest_of(("text", value.as_text()))
        }
        Attribute::Type(ty) => digest_of(("type", ty.to_string())),
        Attribute::List(items) => digest_of(("list", items.iter().map(attribute).collect::<Vec<_>>())),
        Attribute::Dense(dense) => digest_of(("dense", &dense.ty, &dense.data)),
        Attribute::Dictionary(entries) | Attribute::Record { fields: entries, .. } => {
            digest_of(("fields", fields(entries)))
        }
    }
}
