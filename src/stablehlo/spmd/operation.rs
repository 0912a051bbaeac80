//! Partitions one ordinary operation: gives each factor of its rule some axes, and so each tensor a sharding.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::partitioner::{Partitioner, Shard};
use super::rules::{self, Linearity, Rule};
use super::sharding::{Axis, Sharding, are_independent, dims_of, divides, places};
use super::{INDEXED_SHARD, ONLY_PARTITION, reshape};
use crate::error::Result;
use crate::ir::{Element, element_count};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::syntax::{Operation, Type};

impl<'m> Partitioner<'m> {
    /// `op` is `original`, or what stands in for it.
    pub fn by_rule(
        &mut self,
        original: &'m Operation,
        op: &Operation,
        operands: Vec<Shard>,
        stated: &[Option<Sharding>],
    ) -> Result<Vec<Shard>> {
        let result_types = self.module.values.types_of(&op.results);
        let types: Vec<_> = operands.iter().map(|it| &it.whole).chain(result_types).collect();
        let rule = rules::of(op, &types, operands.len())?;
        let carried = carried_terms(op, &rule, &operands, stated);
        let mut shardings = match (&*op.name, &operands[..], stated) {
            ("stablehlo.reshape", [operand], [stated]) if rule.linearity != Linearity::None => {
                reshape::shardings(operand, &result_types[0], stated.as_ref(), &carried)
            }
            _ => self.assign(&rule, &types, &operands, stated, &carried),
        };
        let (wanted, results) = shardings.split_at_mut(operands.len());
        let new_terms = results.first().map_or(Vec::new(), |it| it.unreduced.clone());
        spread_terms(&rule, &operands, wanted, results, &carried);
        let loses_tiles = |(it, wanted): (&Shard, &Sharding)| wanted.tiles() < it.sharding.tiles();
        if operands.iter().zip(&*wanted).any(loses_tiles) && &*op.name != "stablehlo.send" {
            self.note_gather(op);
        }

        let mut local = Operation {
            regions: Vec::new(),
            attributes: op.attributes.clone(),
            results: op.results.clone(),
            name: op.name.clone(),
            operands: Vec::new(),
            ..*op
        };
        if let Some(first) = wanted.first() {
            self.fit_attributes(&mut local, &rule, first)?;
        }
        let placed = self.annotations.of(&original.attributes)?.first().and_then(|it| it.only_partition);
        if let (Some(partition), "stablehlo.send" | "stablehlo.recv") = (placed, &*op.name) {
            local.attributes.set(ONLY_PARTITION, Attribute::integer(partition as i64));
        }
        let own_regions = original.regions.iter().take(op.regions.len());
        let regions = own_regions.map(|region| self.region(region, &[], &[])).collect::<Result<Vec<_>>>()?;
        let reducer =
            regions.first().filter(|_| !rule.reduces_by_sum && !new_terms.is_empty()).cloned().map(Rc::new);
        let mut shards = self.copy(&local, &operands, wanted, results, regions)?;
        shards.iter_mut().for_each(|shard| shard.reducer = reducer.clone());
        match &shards[..] {
            // An argmax's values and indices go through one reducer.
            [first, _, ..] if !new_terms.is_empty() => {
                self.reshard_together(&shards, &first.sharding.clone().reduced())
            }
            _ => Ok(shards),
        }
    }

    /// The sharding of each operand, and then of each result. The axes of reduced factors leave a result unreduced.
    fn assign(
        &self,
        rule: &Rule,
        types: &[&Type],
        operands: &[Shard],
        stated: &[Option<Sharding>],
        carried: &[Axis],
    ) -> Vec<Sharding> {
        // The results' wishes come first, and then the operands that would cost most to move.
        let mut by_size: Vec<_> = operands.iter().map(|it| &it.sharding).enumerate().collect();
        by_size.sort_by_key(|&(tensor, _)| std::cmp::Reverse(element_count(dims_of(types[tensor]))));
        let wishes = (operands.len()..)
            .zip(stated)
            .filter_map(|(tensor, it)| Some((tensor, it.as_ref()?)))
            .chain(by_size);

        let (mut used, mut chosen) =
            ([&self.manual[..], carried].concat(), vec![Vec::new(); rule.factors.len()]);
        for (tensor, wish) in wishes {
            for (factor, axes) in rule.factors.iter().zip(&mut chosen).filter(|(_, axes)| axes.is_empty()) {
                let Some(&(_, dimension)) = factor.dimensions.iter().find(|(own, _)| *own == tensor) else {
                    continue;
                };
                for axis in &wish.dims[dimension] {
                    let count = places(&*axes) * axis.size;
                    let is_even = factor
                        .dimensions
                        .iter()
                        .all(|&(it, dimension)| divides(count, dims_of(types[it])[dimension]));
                    if !is_even || !are_independent(&[&used[..], std::slice::from_ref(axis)].concat()) {
                        break;
                    }
                    used.push(axis.clone());
                    axes.push(axis.clone());
                }
            }
        }
        let mut shardings: Vec<_> = types.iter().map(|ty| Sharding::whole(ty)).collect();
        for (factor, axes) in rule.factors.iter().zip(chosen) {
            factor
                .dimensions
                .iter()
                .for_each(|&(tensor, dimension)| shardings[tensor].dims[dimension] = axes.clone());
            for result in shardings[operands.len()..].iter_mut().filter(|_| factor.is_reduced) {
                result.unreduced.extend(axes.iter().cloned());
            }
        }
        shardings
    }

    /// Makes the attributes that repeat the first operand's sizes, or count its positions, right for a shard.
    fn fit_attributes(&self, op: &mut Operation, rule: &Rule, operand: &Sharding) -> Result<()> {
        if let Some(name) = rule.sizes_attribute {
            let mut sizes = op.attributes.integers(name)?;
            for (size, count) in sizes.iter_mut().zip(operand.counts()).filter(|(size, _)| **size > 1) {
                *size /= count as i64;
            }
            op.attributes.set(name, Attribute::Array(sizes, Element::I64));
        }
        if rule.indexed.iter().any(|&dimension| !operand.dims[dimension].is_empty()) {
            op.attributes.set(INDEXED_SHARD, Attribute::Reshard(self.plan_reshard(operand, operand)?));
        }
        Ok(())
    }
}

/// The axes along which the operation takes sums term by term: because the program wants its result unreduced, or
/// because that leaves fewer sums to reduce.
fn carried_terms(op: &Operation, rule: &Rule, operands: &[Shard], stated: &[Option<Sharding>]) -> Vec<Axis> {
    let linear = &operands[..rule.linearity.operands().min(operands.len())];
    let holds = |it: &Shard, axis: &Axis| it.reducer.is_none() && it.sharding.unreduced.contains(axis);
    let saves = matches!(
        &*op.name,
        "stablehlo.add" | "stablehlo.reshape" | "stablehlo.subtract" | "stablehlo.transpose"
    );
    let is_carried = |axis: &&Axis| match stated {
        [Some(result)] if result.unreduced.contains(axis) => linear.iter().any(|it| holds(it, axis)),
        _ => saves && linear.iter().all(|it| holds(it, axis)),
    };
    let axes: BTreeSet<_> = linear.iter().flat_map(|it| &it.sharding.unreduced).filter(is_carried).collect();
    axes.into_iter().cloned().collect()
}

/// Adds the carried axes to the results and to the operands that take terms.
fn spread_terms(
    rule: &Rule,
    operands: &[Shard],
    wanted: &mut [Sharding],
    results: &mut [Sharding],
    carried: &[Axis],
) {
    for axis in carried {
        let holder = operands.iter().position(|it| it.sharding.unreduced.contains(axis));
        let takes = |index| rule.linearity == Linearity::InAll || Some(index) == holder;
        wanted
            .iter_mut()
            .enumerate()
            .filter(|&(index, _)| takes(index))
            .for_each(|(_, it)| it.unreduced.push(axis.clone()));
    }
    for result in results.iter_mut() {
        result.unreduced.extend(carried.iter().cloned());
        result.unreduced.sort();
    }
    // What a sum starts from must count once, and not on each device.
    if let (Some(start), [result]) = (rule.adds_to.and_then(|index| wanted.get_mut(index)), results) {
        start.unreduced = result.unreduced.clone();
    }
}
