//! Programs that `jax.export` made for several platforms.
//!
//! They take the platform's index as an argument, and branch on it where the platforms' rules differ.
//! A branch that calls another platform's library cannot be compiled, so one that can stands in for it.

use std::cell::RefCell;
use std::collections::HashSet;

use super::custom_call::is_foreign;
use super::functions::{Functions, Search};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::syntax::{Operation, Region, ValueId};

pub const PLATFORM_INDEX: &str = "_platform_index";

/// For each parameter, the name of the size or of the index that JAX passes in it, if it is one.
pub fn global_constants(function: &Operation) -> impl Iterator<Item = Option<&str>> {
    let attributes = function.attributes.list("arg_attrs").unwrap_or_default();
    attributes.iter().map(|it| it.as_fields()?.get("jax.global_constant")?.as_text())
}

pub struct Platforms<'m> {
    /// The platform's index, and the numbers of rules that are looked up from it.
    choices: RefCell<HashSet<ValueId>>,
    foreign: Search<'m>,
}

impl<'m> Platforms<'m> {
    pub fn new() -> Self {
        let foreign = Search::new(|op| {
            op.attributes.get("call_target_name").and_then(Attribute::as_text).is_some_and(is_foreign)
        });
        Self { choices: RefCell::default(), foreign }
    }

    pub fn enter(&self, function: &Operation, body: &Region) {
        for (argument, name) in body.arguments.iter().zip(global_constants(function)) {
            if name == Some(PLATFORM_INDEX) {
                self.choices.borrow_mut().insert(argument);
            }
        }
    }

    /// Notes the results of an operation that depends on nothing but the platform.
    pub fn follow(&self, op: &Operation) {
        let is_fixed = |op: &Operation| matches!(&*op.name, "stablehlo.constant" | "stablehlo.return");
        let is_number = || op.regions.iter().flat_map(|region| &region.operations).all(is_fixed);
        let is_derived = self.decides(op) && matches!(&*op.name, "stablehlo.convert" | "stablehlo.case");
        if (is_derived && is_number()) || op.attributes.has(PLATFORM_INDEX) {
            self.choices.borrow_mut().extend(op.results.iter());
        }
    }

    /// The branches to compile for a `case`.
    pub fn branches<'o>(&self, case: &'o Operation, functions: &Functions<'m>) -> Vec<&'o Region> {
        if !self.decides(case) {
            return case.regions.iter().collect();
        }
        let is_ours = |branch: &&Region| !self.foreign.in_region(branch, functions);
        let stand_in = case.regions.iter().find(is_ours);
        case.regions
            .iter()
            .map(|branch| Some(branch).filter(is_ours).or(stand_in).unwrap_or(branch))
            .collect()
    }

    fn decides(&self, op: &Operation) -> bool {
        matches!(&op.operands[..], [operand] if self.choices.borrow().contains(operand))
    }
}
