//! Partitions the operations whose regions or callees work on whole arrays too: calls, loops, branches and `shard_map`.

use super::annotations::Annotation;
use super::partitioner::{Partitioner, Shard};
use super::sharding::{Axis, Sharding, are_independent, places};
use super::{custom_call_target, is_reshard, rules};
use crate::error::{Result, bail, ensure};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::lower::{PLATFORM_INDEX, body, global_constants};
use crate::stablehlo::syntax::{Operation, Region, Type};

impl<'m> Partitioner<'m> {
    /// `stated` has what the program says of each result. The results may have other shardings.
    pub fn partition(
        &mut self,
        op: &'m Operation,
        operands: Vec<Shard>,
        stated: &[Option<Sharding>],
    ) -> Result<Vec<Shard>> {
        let types = self.module.values.types_of(&op.results);
        let stated_or =
            |index: usize, otherwise: Sharding| stated.get(index).cloned().flatten().unwrap_or(otherwise);
        match (&*op.name, custom_call_target(op).unwrap_or_default()) {
            _ if is_reshard(op) || self.is_alias(op) => Ok(operands),
            ("sdy.sharding_group", _) => Ok(Vec::new()),
            ("func.call", _) => self.call(op, "callee", operands),
            ("stablehlo.composite", _) => match rules::native_name(op, &operands) {
                Some(name) => {
                    let attributes = op.attributes.fields("composite_attributes")?.clone();
                    self.by_rule(
                        op,
                        &Operation { name, attributes, regions: Vec::new(), ..op.clone() },
                        operands,
                        stated,
                    )
                }
                None => self.call(op, "decomposition", operands),
            },
            ("sdy.named_computation", _) => self.inline(only_region(op)?, operands),
            ("sdy.manual_computation", _) => self.manual_computation(op, operands),
            // XLA's older way into and out of a `shard_map`.
            (_, "SPMDFullToShardShape" | "SPMDShardToFullShape") => {
                let ([operand], [ty]) = (&operands[..], types) else {
                    bail!(InvalidArgument, "expected one operand and one result")
                };
                Ok(vec![self.reinterpreted(operand, ty, stated_or(0, Sharding::whole(ty)))?])
            }
            ("stablehlo.while" | "stablehlo.optimization_barrier", _) => {
                let carried = |(index, it): (usize, &Shard)| stated_or(index, it.sharding.clone().reduced());
                let state: Vec<_> = operands.iter().enumerate().map(carried).collect();
                let region =
                    |(index, region)| self.region(region, &state, if index == 0 { &[] } else { &state });
                let regions = op.regions.iter().enumerate().map(region).collect::<Result<_>>()?;
                self.copy(op, &operands, &state, &state, regions)
            }
            ("stablehlo.case" | "stablehlo.if", _) => {
                let results: Vec<_> =
                    (0..).zip(types).map(|(index, ty)| stated_or(index, Sharding::whole(ty))).collect();
                let regions = op
                    .regions
                    .iter()
                    .map(|region| self.region(region, &[], &results))
                    .collect::<Result<_>>()?;
                self.copy(op, &operands, &[], &results, regions)
            }
            ("stablehlo.rng", _) => self
                .by_rule(op, op, operands, stated)?
                .iter()
                .map(|drawn| self.of_first_device(drawn))
                .collect(),
            _ => self.by_rule(op, op, operands, stated),
        }
    }

    /// Makes one value of a whole one that differs between devices: the sum of the first one's and the others' zeros.
    fn of_first_device(&mut self, shard: &Shard) -> Result<Shard> {
        let (grid, mut axes) = (self.annotations.grid, self.manual.clone());
        for axis in Axis::primes(grid.partitions, grid, |device| device % grid.partitions) {
            if are_independent(&[&axes[..], std::slice::from_ref(&axis)].concat()) {
                axes.push(axis);
            }
        }
        ensure!(places(&axes) == grid.devices(), Unimplemented, "it is in a mesh that is only partly manual");
        let mut unreduced = axes.split_off(self.manual.len());
        unreduced.sort();
        let terms = self.reshard(shard, Sharding { unreduced, ..shard.sharding.clone() })?;
        self.reshard(&terms, shard.sharding.clone())
    }

    /// Adds an operation like `op`, for operands and results with these shardings. Any beyond them are whole.
    pub fn copy(
        &mut self,
        op: &Operation,
        operands: &[Shard],
        wanted: &[Sharding],
        results: &[Sharding],
        regions: Vec<Region>,
    ) -> Result<Vec<Shard>> {
        let mut ids = Vec::new();
        for (index, operand) in operands.iter().enumerate() {
            let sharding = wanted.get(index).cloned().unwrap_or_else(|| Sharding::whole(&operand.whole));
            ids.push(self.reshard(operand, sharding)?.id);
        }
        let (result_ids, shards) = self.define(self.module.values.types_of(&op.results), results)?;
        self.emit(op.name.clone(), ids, result_ids, op.attributes.clone(), regions);
        Ok(shards)
    }

    fn call(&mut self, op: &Operation, attribute: &str, mut operands: Vec<Shard>) -> Result<Vec<Shard>> {
        let callee = self.functions.get(op.attributes.text(attribute)?)?;
        // The parameter is gone once the call is inlined, so a conversion to its own type carries the mark.
        for (operand, name) in operands.iter_mut().zip(global_constants(callee)) {
            if name == Some(PLATFORM_INDEX) {
                let (ids, mut marked) = self
                    .define(std::slice::from_ref(&operand.whole), std::slice::from_ref(&operand.sharding))?;
                let mut attributes = Attributes::default();
                attributes.push(PLATFORM_INDEX, Attribute::integer(1));
                self.emit("stablehlo.convert".into(), vec![operand.id], ids, attributes, Vec::new());
                *operand = marked.remove(0);
            }
        }
        self.inline(body(callee)?, operands)
    }

    /// Along its manual axes, a shard outside is a whole array inside.
    fn manual_computation(&mut self, op: &'m Operation, operands: Vec<Shard>) -> Result<Vec<Shard>> {
        let (region, values) = (only_region(op)?, &self.module.values);
        let inputs = self.annotations.named(&op.attributes, "in_shardings")?;
        let outputs = self.annotations.named(&op.attributes, "out_shardings")?;
        let manual = self.annotations.manual_axes(op, &[&inputs[..], &outputs[..]].concat())?;
        let (inner_types, outer_types) = (values.types_of(&region.arguments), values.types_of(&op.results));
        let counts_agree =
            [inputs.len(), inner_types.len()] == [operands.len(); 2] && outputs.len() == outer_types.len();
        ensure!(counts_agree, InvalidArgument, "expected a sharding for each operand and result");
        let around = self.manual.clone();
        let outside = |annotation: &Annotation, ty: &Type| {
            Result::Ok(
                annotation
                    .for_type(ty)?
                    .unwrap_or_else(|| Sharding::whole(ty))
                    .without(&around)
                    .fitted_to(ty),
            )
        };

        let mut arguments = Vec::new();
        for ((operand, annotation), ty) in operands.iter().zip(&*inputs).zip(inner_types) {
            let operand = self.reshard(operand, outside(annotation, &operand.whole)?)?;
            arguments.push(self.reinterpreted(&operand, ty, operand.sharding.clone().without(&manual))?);
        }
        self.manual.extend(manual.iter().filter(|axis| !around.contains(axis)).cloned());
        let mut results = Vec::new();
        for ((returned, annotation), ty) in
            self.inline(region, arguments)?.iter().zip(&*outputs).zip(outer_types)
        {
            let sharding = outside(annotation, ty)?;
            let returned = self.reshard(returned, sharding.clone().without(&manual))?;
            results.push(self.reinterpreted(&returned, ty, sharding)?);
        }
        self.manual = around;
        Ok(results)
    }

    /// The same data on each device, as the shards of another value.
    fn reinterpreted(&self, shard: &Shard, whole: &Type, sharding: Sharding) -> Result<Shard> {
        let actual = self.values.type_of(shard.id);
        let fits = sharding.dims.len() == shard.sharding.dims.len() && sharding.shard_type(whole)? == *actual;
        ensure!(fits, InvalidArgument, "each device has {actual}, which is not its share of {whole}");
        Ok(Shard { id: shard.id, whole: whole.clone(), sharding, reducer: None })
    }
}

fn only_region(op: &Operation) -> Result<&Region> {
    match &op.regions[..] {
        [region] => Ok(region),
        _ => bail!(InvalidArgument, "expected one region"),
    }
}
