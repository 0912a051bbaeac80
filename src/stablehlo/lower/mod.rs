//! Turns a [`Module`] into an [`ir::Program`](Program), by running its operations on tensors under construction.
//!
//! Calls are inlined, and complex numbers, tuples and tokens are taken apart, since the IR has none of
//! them. The builder checks shapes; every operation's results are then compared with its declared types.
//!
//! Every tensor here has a shape, so lowering a program with unknown sizes for its arguments specialises it.

mod arithmetic;
mod chlo;
mod collective;
mod contraction;
mod control;
mod custom_call;
mod digest;
mod dispatch;
mod donations;
mod doubles;
mod einsum;
mod elementwise;
mod entry;
mod functions;
mod indexing;
mod interface;
mod movement;
mod normalization;
mod numerical;
mod platforms;
mod port_names;
mod precision;
mod quantized;
mod randomness;
mod reduction;
mod shapes;
mod step;
mod transfer;
mod value;

use std::cell::{Cell, RefCell};

use self::collective::Peers;
pub(super) use self::custom_call::ANNOTATIONS;
pub use self::digest::digest;
pub(super) use self::functions::{Functions, body, function_type};
pub(super) use self::indexing::{GATHER, SCATTER, index_dimensions};
pub use self::interface::{Interface, entries, interface};
use self::platforms::Platforms;
pub(super) use self::platforms::{PLATFORM_INDEX, global_constants};
use self::randomness::Randomness;
use self::step::Step;
use self::value::{Value, check_supported, check_types};
use super::spmd;
use super::syntax::{Module, Operation, Region, Type, ValueId, ValueRange, Values};
use crate::error::{Error, Result, error};
use crate::ir::{Builder, Program, TensorType};

#[derive(Clone, Copy, Default)]
pub struct LowerOptions<'a> {
    /// A public function. Without one it is `@main`, or else the only one.
    pub entry: Option<&'a str>,
    /// One for each parameter of the [`Interface`]. Only a program with unknown sizes needs them.
    pub arguments: Option<&'a [TensorType]>,
    /// Parameters, results and constants stay `f64` in memory, and all arithmetic on them is in `f32`.
    pub f64_as_f32: bool,
}

pub fn lower(module: &Module) -> Result<Program> {
    lower_with(module, LowerOptions::default())
}

pub fn lower_with(module: &Module, options: LowerOptions<'_>) -> Result<Program> {
    let interface = interface(module, options.entry)?;
    let parameters = interface.parameters_for(options.arguments)?;
    let (module, warnings) = spmd::per_device(module, options.entry)?;
    let (module, functions) = (&*module, Functions::new(&module)?);
    let main = functions.get(&interface.entry)?;
    let builder = Builder::default();
    let lowering = Lowering {
        module,
        builder: &builder,
        f64_as_f32: options.f64_as_f32,
        types: module.values.map(|ty| computed_type(ty, options.f64_as_f32)),
        values: RefCell::new(vec![None; module.values.count()]),
        platforms: Platforms::new(),
        randomness: Randomness::new(),
        peers: Peers::new(&builder, interface.signature.grid(), main, &functions)?,
        functions,
        error_has_context: Cell::new(false),
    };
    let (signature, results) =
        lowering.main(main, &interface.signature, parameters).map_err(|error| lowering.blame(main, error))?;
    let is_specialization = !interface.signature.is_static();
    Ok(Program {
        is_specialization,
        warnings,
        ..builder.finish_program(interface.name, signature, &results)?
    })
}

/// The type of the [`Value`] that stands for one that is declared so.
fn computed_type(ty: &Type, f64_as_f32: bool) -> Type {
    match ty {
        Type::Scalar(element) => {
            computed_type(&Type::Tensor(TensorType::new(*element, &[]).into()), f64_as_f32)
        }
        Type::Tensor(ty) if f64_as_f32 => Type::Tensor(doubles::narrowed(ty).into()),
        Type::Tuple(types) => Type::Tuple(types.iter().map(|ty| computed_type(ty, f64_as_f32)).collect()),
        _ => ty.clone(),
    }
}

/// It is shared by the closures that build loop bodies and branches, hence the cells.
struct Lowering<'b> {
    module: &'b Module,
    builder: &'b Builder,
    functions: Functions<'b>,
    f64_as_f32: bool,
    /// The [`computed_type`] of each value.
    types: Values,
    /// By [`ValueId`]. One table serves every call, because no function calls itself.
    values: RefCell<Vec<Option<Value<'b>>>>,
    platforms: Platforms<'b>,
    randomness: Randomness<'b>,
    peers: Peers<'b>,
    error_has_context: Cell<bool>,
}

impl<'b> Lowering<'b> {
    /// Runs a region on these arguments, and gives what it returns.
    fn region(&self, region: &Region, arguments: Vec<Value<'b>>) -> Result<Vec<Value<'b>>> {
        self.define("argument", &region.arguments, arguments)?;
        let (body, last) = region.split_return()?;
        self.operations(body)?;
        self.look_up(&last.operands)
    }

    fn operations(&self, body: &[Operation]) -> Result<()> {
        for op in body {
            // The functions of a library have no lines of their own, and keep the line that called them.
            let outer = self.module.locations[op.location].clone().map(|own| self.builder.locate(Some(own)));
            self.operation(op).map_err(|error| self.blame(op, error))?;
            if let Some(outer) = outer {
                self.builder.locate(outer);
            }
        }
        Ok(())
    }

    fn operation(&self, op: &Operation) -> Result<()> {
        let declared = self.types.types_of(&op.results);
        declared.iter().try_for_each(check_supported)?;
        let operands = self.look_up(&op.operands)?;
        let step = Step {
            lowering: self,
            builder: self.builder,
            op,
            attributes: &op.attributes,
            operands,
            declared,
        };
        let results =
            if quantized::applies(&step) { quantized::lower(&step) } else { dispatch::lower(&step) }?;
        self.builder.check()?;
        self.platforms.follow(op);
        self.define("result", &op.results, results)
    }

    fn define(&self, role: &str, ids: &ValueRange, values: Vec<Value<'b>>) -> Result<()> {
        check_types(role, &values, self.types.types_of(ids))?;
        let mut table = self.values.borrow_mut();
        ids.iter().zip(values).for_each(|(id, value)| table[id.0] = Some(value));
        Ok(())
    }

    fn look_up(&self, ids: &[ValueId]) -> Result<Vec<Value<'b>>> {
        let table = self.values.borrow();
        let values: Option<_> = ids.iter().map(|id| table[id.0].clone()).collect();
        values.ok_or_else(|| error!(InvalidArgument, "an operand is defined outside the function"))
    }

    /// Names the innermost operation that failed, and not each of the calls and loops around it.
    fn blame(&self, op: &Operation, error: Error) -> Error {
        if self.error_has_context.replace(true) { error } else { at_operation(self.module, op, error) }
    }
}

pub(super) fn at_operation(module: &Module, op: &Operation, error: Error) -> Error {
    let mut place = format!("{:.200}", op.name);
    if let ("func.func", Ok(name)) = (&*op.name, op.attributes.text("sym_name")) {
        place = format!("function @{name:.200}");
    }
    match &module.locations[op.location] {
        Some(location) => error.context(format_args!("{place} at {location:.500}")),
        None => error.context(place),
    }
}
