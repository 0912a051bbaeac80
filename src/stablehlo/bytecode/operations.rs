//! Decodes the tree of operations and regions.

use super::Reader;
use super::cursor::Cursor;
use super::unversioned::unknown_encoding;
use super::vhlo::{self, Opcode, Properties};
use crate::error::{Result, ensure};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::limits::NODE_BYTES;
use crate::stablehlo::syntax::{Operation, Region, Type, ValueId, ValueRange};

// The bits that say which parts an operation has.
const ATTRIBUTES: u8 = 0x01;
const RESULTS: u8 = 0x02;
const OPERANDS: u8 = 0x04;
const SUCCESSORS: u8 = 0x08;
const REGIONS: u8 = 0x10;
const USE_ORDERS: u8 = 0x20;
const PROPERTIES: u8 = 0x40;

/// The values that an operand can name. Each region that is open has reserved a run of slots.
#[derive(Default)]
struct Scope {
    slots: Vec<Option<ValueId>>,
    /// The innermost region's next free slot.
    next: usize,
}

impl Reader<'_> {
    pub(super) fn root(&mut self) -> Result<Operation> {
        let mut data = self.tables.operations;
        let mut top = self.block(&mut data, &mut Scope::default())?.operations;
        match top.pop() {
            Some(root) if top.is_empty() && &*root.name == "builtin.module" => Ok(root),
            _ => Err(data.damaged("the top level is not one module")),
        }
    }

    fn region(&mut self, data: &mut Cursor<'_>, scope: &mut Scope) -> Result<Region> {
        let blocks = data.number()?;
        ensure!(blocks <= 1, Unimplemented, "a region has {blocks} blocks, and StableHLO allows one");
        if blocks == 0 {
            return Ok(Region::default());
        }
        let count = data.number()?;
        if count > data.rest().len() as u64 {
            return Err(data.damaged("a region claims too many values"));
        }
        self.meter.enter()?;
        self.meter.spend(count as usize * size_of::<Option<ValueId>>())?;
        let (first, outer_next) = (scope.slots.len(), scope.next);
        scope.slots.resize(first + count as usize, None);
        scope.next = first;
        let region = self.block(data, scope)?;
        scope.slots.truncate(first);
        scope.next = outer_next;
        self.meter.leave();
        Ok(region)
    }

    fn block(&mut self, data: &mut Cursor<'_>, scope: &mut Scope) -> Result<Region> {
        let (count, has_arguments) = data.flagged()?;
        let (mut types, mut names) = (Vec::new(), Vec::new());
        if has_arguments {
            types = data.list(|data| {
                let (ty, has_location) = data.flagged()?;
                names.push(if has_location { self.location_name(data)? } else { None });
                self.type_at(data, ty)
            })?;
            if data.byte()? != 0 {
                skip_use_orders(data, types.len())?;
            }
        }
        let arguments = self.define(data, scope, types)?;
        self.names.extend(arguments.iter().zip(names).filter_map(|(id, name)| Some((id, name?))));
        let operations = (0..count).map(|_| self.operation(data, scope)).collect::<Result<_>>()?;
        Ok(Region { arguments, operations })
    }

    fn operation(&mut self, data: &mut Cursor<'_>, scope: &mut Scope) -> Result<Operation> {
        self.meter.spend(size_of::<Operation>())?;
        let opcode = data.entry(&self.tables.opcodes, "operation name")?;
        let mask = data.byte()?;
        let has = |part: u8| mask & part != 0;
        let location = self.location(data, 0)?;
        let discardable = if has(ATTRIBUTES) { self.attribute(data)? } else { Attribute::Ignored };
        let mut attributes =
            if has(PROPERTIES) { self.properties(data, opcode)? } else { Attributes::default() };
        if let Attribute::Dictionary(entries) = discardable {
            attributes.0.extend(entries.0);
        }
        let result_types = if has(RESULTS) { self.types(data)? } else { Vec::new() };
        let operands = if has(OPERANDS) { data.list(|data| operand(data, scope))? } else { Vec::new() };
        operands.iter().try_for_each(|&operand| self.meter.use_value(self.values.type_of(operand)))?;
        ensure!(
            !has(SUCCESSORS),
            Unimplemented,
            "`{}` branches, which StableHLO does not allow",
            opcode.name
        );
        if has(USE_ORDERS) {
            skip_use_orders(data, result_types.len())?;
        }
        let mut regions = if has(REGIONS) { self.regions(data, scope)? } else { Vec::new() };
        vhlo::name_function_return(opcode, &mut regions);
        let results = self.define(data, scope, result_types)?;
        Ok(Operation { name: opcode.name.clone(), operands, results, attributes, regions, location })
    }

    fn regions(&mut self, data: &mut Cursor<'_>, scope: &mut Scope) -> Result<Vec<Region>> {
        let (count, is_isolated) = data.flagged()?;
        let (data, scope) =
            if is_isolated { (&mut data.section()?.1, &mut Scope::default()) } else { (data, scope) };
        (0..count).map(|_| self.region(data, scope)).collect()
    }

    fn properties(&mut self, from: &mut Cursor<'_>, opcode: &Opcode) -> Result<Attributes> {
        let mut data = *from.entry(&self.tables.properties, "property list")?;
        let mut attributes = Attributes::default();
        if &*opcode.name == "builtin.module" {
            if let (name, true) = data.flagged()? {
                attributes.push("sym_name", self.attribute_at(&data, name)?);
            }
            return Ok(attributes);
        }
        let names = match opcode.properties {
            Properties::Vhlo(names) => names,
            Properties::Unversioned(layouts) => {
                return self.unversioned_properties(data, &opcode.name, layouts);
            }
            Properties::Ignored => return Ok(attributes),
            Properties::Unknown => return Err(unknown_encoding(&opcode.name.replacen("stable", "m", 1))),
        };
        for name in names.split_ascii_whitespace() {
            attributes.push(name, self.attribute(&mut data)?);
        }
        // The conversion may write a splat out as a list, so what it adds counts against the budget.
        let stored = attributes.nodes();
        let attributes = vhlo::to_stablehlo(opcode, attributes);
        self.meter.spend(attributes.nodes().saturating_sub(stored) * NODE_BYTES)?;
        Ok(attributes)
    }

    fn define(&mut self, data: &Cursor<'_>, scope: &mut Scope, types: Vec<Type>) -> Result<ValueRange> {
        let values = self.values.define(types);
        for value in values.iter() {
            let slot = scope.slots.get_mut(scope.next);
            *slot.ok_or_else(|| data.damaged("a region has more values than it claims"))? = Some(value);
            scope.next += 1;
        }
        Ok(values)
    }
}

fn operand(data: &mut Cursor<'_>, scope: &Scope) -> Result<ValueId> {
    data.entry(&scope.slots, "value")?.ok_or_else(|| data.damaged("a value is used before it is defined"))
}

/// MLIR records the order of each value's uses, which means nothing to us.
fn skip_use_orders(data: &mut Cursor<'_>, values: usize) -> Result<()> {
    let records = if values > 1 { data.number()? } else { 1 };
    for _ in 0..records {
        if values > 1 {
            let _value = data.number()?;
        }
        let (length, _is_pairs) = data.flagged()?;
        (0..length).try_for_each(|_| data.number().map(drop))?;
    }
    Ok(())
}
