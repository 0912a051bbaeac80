//! Finds the shardings that a program states, in Shardy's notation or in XLA's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::hlo_sharding;
use super::mesh::Mesh;
use super::sharding::{Axis, Sharding, are_independent, dims_of};
use super::shardy;
use crate::error::{Result, bail, ensure};
use crate::ir::Grid;
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::lower::function_type;
use crate::stablehlo::syntax::{Module, Operation, Type};

#[derive(Clone, Default)]
pub struct Annotation {
    /// `None` if it is left open. One with no dimensions suits any rank.
    pub sharding: Option<Sharding>,
    /// Set for a value that lives on one partition. We keep a copy on each.
    pub only_partition: Option<usize>,
    pub mesh: Option<Rc<Mesh>>,
}

pub struct Annotations<'m> {
    pub grid: Grid,
    meshes: Vec<(&'m str, Rc<Mesh>)>,
    /// By their text. A program repeats a few of them on every operation.
    parsed: RefCell<HashMap<&'m str, Rc<[Annotation]>>>,
}

impl<'m> Annotations<'m> {
    pub fn new(module: &'m Module) -> Result<Self> {
        let meshes = Mesh::all(module)?.into_iter().map(|(name, mesh)| (name, Rc::new(mesh))).collect();
        Ok(Self { grid: module.grid()?, meshes, parsed: RefCell::default() })
    }

    /// Those of the parameters and those of the results. A port that has none is whole.
    pub fn of_ports(&self, function: &'m Operation) -> Result<[Vec<Sharding>; 2]> {
        let of_side = |side: &str, types: &[Type]| {
            let all = function.attributes.list(side)?;
            let of_port = |(index, ty): (usize, &Type)| {
                let stated =
                    all.get(index).and_then(Attribute::as_fields).map(|it| self.of(it)).transpose()?;
                let stated = stated.filter(|it| it.len() == 1).map(|it| it[0].for_type(ty)).transpose()?;
                Ok(stated.flatten().unwrap_or_else(|| Sharding::whole(ty)))
            };
            types.iter().enumerate().map(of_port).collect::<Result<_>>()
        };
        let (inputs, outputs) = function_type(function)?;
        Ok([of_side("arg_attrs", inputs)?, of_side("res_attrs", outputs)?])
    }

    /// One for each result of an operation, or for a port. It is empty if there are none.
    pub fn of(&self, attributes: &'m Attributes) -> Result<Rc<[Annotation]>> {
        let names = ["sharding", "out_sharding", "sdy.sharding", "mhlo.sharding"];
        self.named(
            attributes,
            names.into_iter().find(|name| attributes.get(name).is_some()).unwrap_or_default(),
        )
    }

    pub fn named(&self, attributes: &'m Attributes, name: &str) -> Result<Rc<[Annotation]>> {
        let (text, is_shardy) = match attributes.get(name) {
            Some(Attribute::Shardy(text)) => (text, true),
            Some(Attribute::String(text)) => (text, false),
            Some(_) => {
                bail!(Unimplemented, "the attribute `{name}` is a kind of sharding that is not supported")
            }
            None => return Ok(Rc::new([])),
        };
        if let Some(known) = self.parsed.borrow().get(&**text) {
            return Ok(known.clone());
        }
        let parsed = match is_shardy {
            true => shardy::parse(text, &self.meshes, self.grid),
            false => hlo_sharding::parse(text, self.grid),
        };
        let parsed: Rc<[_]> =
            parsed.map_err(|cause| cause.context(format_args!("the attribute `{name}`")))?.into();
        for sharding in parsed.iter().filter_map(|it| it.sharding.as_ref()) {
            let axes: Vec<_> = sharding.axes().cloned().collect();
            ensure!(are_independent(&axes), InvalidArgument, "the sharding {text:.200} uses an axis twice");
        }
        self.parsed.borrow_mut().insert(text, parsed.clone());
        Ok(parsed)
    }

    /// Of a `manual_computation`, whose shardings are these.
    pub fn manual_axes(&self, op: &Operation, shardings: &[Annotation]) -> Result<Vec<Axis>> {
        let Some(Attribute::Shardy(text)) = op.attributes.get("manual_axes") else {
            bail!(InvalidArgument, "the attribute `manual_axes` is missing")
        };
        let own = shardings.iter().filter_map(|it| it.mesh.as_ref());
        shardy::manual_axes(text, own.chain(self.meshes.iter().map(|(_, mesh)| mesh)), self.grid)
    }
}

impl Annotation {
    pub fn for_type(&self, ty: &Type) -> Result<Option<Sharding>> {
        let Some(sharding) = self.sharding.clone() else { return Ok(None) };
        if sharding.dims.is_empty() {
            return Ok(Some(Sharding { unreduced: sharding.unreduced, ..Sharding::whole(ty) }));
        }
        let rank = sharding.dims.len();
        ensure!(
            rank == dims_of(ty).len(),
            InvalidArgument,
            "a sharding of {rank} dimensions does not suit {ty}"
        );
        Ok(Some(sharding))
    }
}
