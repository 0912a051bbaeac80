//! The module's functions: which one is the entry, and whether inlining them all stays within the limits.

use std::cell::RefCell;
use std::collections::HashMap;

use super::step::Results;
use super::value::{Value, check_types};
use super::{Lowering, computed_type};
use crate::error::{Result, bail, ensure, error};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::limits::{MAX_CALL_DEPTH, MAX_INLINED_SIZE};
use crate::stablehlo::syntax::{Module, Operation, Region, Type};

pub struct Functions<'m> {
    module: &'m Module,
    by_name: HashMap<&'m str, &'m Operation>,
}

/// What a piece of the program comes to once its calls are inlined.
#[derive(Clone, Copy, Default)]
struct Extent {
    size: usize,
    depth: usize,
}

/// By function; `None` while it is being measured.
type Extents<'m> = HashMap<&'m str, Option<Extent>>;

impl<'m> Functions<'m> {
    pub fn new(module: &'m Module) -> Result<Self> {
        let mut by_name = HashMap::new();
        for function in top_level(module) {
            let name = function.attributes.text("sym_name")?;
            ensure!(by_name.insert(name, function).is_none(), InvalidArgument, "@{name} is defined twice");
        }
        Ok(Self { module, by_name })
    }

    /// In the order that they are written. `main` is always among them, and so is a function that is alone.
    pub fn public(&self) -> Vec<&'m str> {
        let name = |function: &'m Operation| {
            let name = function.attributes.text("sym_name").ok()?;
            let is_private = function.attributes.text("sym_visibility") == Ok("private");
            (!is_private || name == "main" || self.by_name.len() == 1).then_some(name)
        };
        top_level(self.module).filter_map(name).collect()
    }

    /// The public function of this name. Without a name it is `main`, or else the only one.
    pub fn entry(&self, wanted: Option<&str>) -> Result<&'m Operation> {
        ensure!(!self.by_name.is_empty(), InvalidArgument, "the program has no function");
        let public = self.public();
        let listed = || public.iter().map(|name| format!("@{name}")).collect::<Vec<_>>().join(", ");
        let name = match (public.iter().find(|&&name| name == wanted.unwrap_or("main")), wanted, &public[..])
        {
            (Some(name), ..) | (None, None, [name]) => name,
            (None, Some(wanted), _) => {
                bail!(NotFound, "the program has no public function @{wanted:.200}, only {:.500}", listed())
            }
            _ => bail!(
                InvalidArgument,
                "the program has several functions, and none is named @main: choose an entry among {:.500}",
                listed()
            ),
        };
        self.measure_function(name, 0, &mut Extents::new())?;
        self.get(name)
    }

    pub fn get(&self, name: &str) -> Result<&'m Operation> {
        self.by_name.get(name).copied().ok_or_else(|| error!(InvalidArgument, "there is no function @{name}"))
    }

    fn measure_function(&self, name: &'m str, depth: usize, known: &mut Extents<'m>) -> Result<Extent> {
        match known.get(name) {
            Some(Some(extent)) => return Ok(*extent),
            Some(None) => bail!(Unimplemented, "@{name} calls itself, and recursion is not supported"),
            None => known.insert(name, None),
        };
        // A missing function is reported at its call, which has a location.
        let function = self.by_name.get(name);
        let extent =
            function.map_or(Ok(Extent::default()), |function| self.measure(function, depth, known))?;
        known.insert(name, Some(extent));
        Ok(extent)
    }

    fn measure(&self, op: &'m Operation, depth: usize, known: &mut Extents<'m>) -> Result<Extent> {
        let arguments = op.regions.iter().map(|region| &region.arguments);
        let types = arguments.chain([&op.results]).flat_map(|values| self.module.values.types_of(values));
        let types = types.chain(op.operands.iter().map(|&operand| self.module.values.type_of(operand)));
        let size = 1 + op.attributes.nodes() + types.map(Type::size).sum::<usize>();
        let mut total = Extent { size, depth: 0 };
        let mut add = |part: Extent, levels: usize| {
            total = Extent { size: total.size + part.size, depth: total.depth.max(part.depth + levels) };
            check(Extent { depth: depth + total.depth, ..total })
        };
        add(Extent::default(), 0)?;
        // Every call is inside a function's region, which is what bounds this recursion.
        for callee in callees(op) {
            add(self.measure_function(callee, depth, known)?, 0)?;
        }
        for inner in op.regions.iter().flat_map(|region| &region.operations) {
            add(self.measure(inner, depth + 1, known)?, 1)?;
        }
        Ok(total)
    }
}

/// Finds whether a region, or a function that it calls, holds an operation of some kind.
pub struct Search<'m> {
    is_wanted: fn(&Operation) -> bool,
    /// By a function's name.
    known: RefCell<HashMap<&'m str, bool>>,
}

impl<'m> Search<'m> {
    pub fn new(is_wanted: fn(&Operation) -> bool) -> Self {
        Self { is_wanted, known: RefCell::default() }
    }

    pub fn in_region(&self, region: &Region, functions: &Functions<'m>) -> bool {
        region.operations.iter().any(|op| self.in_operation(op, functions))
    }

    pub fn in_operation(&self, op: &Operation, functions: &Functions<'m>) -> bool {
        let in_callee = |name| {
            let Some((&name, function)) = functions.by_name.get_key_value(name) else { return false };
            let known = self.known.borrow().get(name).copied();
            let found = known.unwrap_or_else(|| self.in_operation(function, functions));
            self.known.borrow_mut().insert(name, found);
            found
        };
        (self.is_wanted)(op)
            || op.regions.iter().any(|it| self.in_region(it, functions))
            || callees(op).any(in_callee)
    }
}

fn top_level(module: &Module) -> impl Iterator<Item = &Operation> {
    module.root.regions.iter().flat_map(|region| &region.operations).filter(|op| &*op.name == "func.func")
}

pub fn callees(op: &Operation) -> impl Iterator<Item = &str> {
    let direct = ["callee", "decomposition"].into_iter().filter_map(|name| op.attributes.get(name));
    let listed = op.attributes.list("called_computations").unwrap_or_default();
    direct.chain(listed).filter(|_| &*op.name != "func.func").filter_map(Attribute::as_text)
}

fn check(extent: Extent) -> Result<()> {
    ensure!(
        extent.depth <= MAX_CALL_DEPTH,
        ResourceExhausted,
        "calls and regions nest deeper than the limit of {MAX_CALL_DEPTH}"
    );
    ensure!(
        extent.size <= MAX_INLINED_SIZE,
        ResourceExhausted,
        "with its calls inlined, the program is over the limit of {MAX_INLINED_SIZE} operations, operands and results"
    );
    Ok(())
}

impl<'b> Lowering<'b> {
    pub(super) fn call(&self, function: &Operation, arguments: Vec<Value<'b>>) -> Results<'b> {
        let (inputs, outputs) = function_type(function)?;
        check_types("argument", &arguments, &self.computed_types(inputs))?;
        let body = body(function)?;
        self.platforms.enter(function, body);
        let results = self.region(body, arguments)?;
        check_types("returned value", &results, &self.computed_types(outputs))?;
        Ok(results)
    }

    pub(super) fn computed_types(&self, declared: &[Type]) -> Vec<Type> {
        declared.iter().map(|ty| computed_type(ty, self.f64_as_f32)).collect()
    }
}

pub fn function_type(function: &Operation) -> Result<(&[Type], &[Type])> {
    match function.attributes.get("function_type") {
        Some(Attribute::Type(Type::Function(inputs, outputs))) => Ok((inputs, outputs)),
        _ => bail!(InvalidArgument, "the function has no type"),
    }
}

pub fn body(function: &Operation) -> Result<&Region> {
    match &function.regions[..] {
        [body] if !body.operations.is_empty() => Ok(body),
        _ => bail!(InvalidArgument, "the function has no body"),
    }
}
