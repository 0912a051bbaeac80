//! Walks a function, and keeps for each of its values the shard that stands for it in the new one.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::annotations::Annotations;
use super::reshard::Reshard;
use super::sharding::{Axis, Sharding, are_independent, dims_of};
use super::{custom_call_target, is_reshard};
use crate::error::{Error, Result, ensure, error};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::lower::{Functions, at_operation, body, function_type};
use crate::stablehlo::syntax::{Module, Operation, Region, Type, ValueId, ValueRange, Values};

/// A device's part of one of the original values.
#[derive(Clone)]
pub struct Shard {
    /// In the new function.
    pub id: ValueId,
    pub whole: Type,
    pub sharding: Sharding,
    /// Combines the terms of an unreduced value, if they are not to be added.
    pub reducer: Option<Rc<Region>>,
}

pub struct Partitioner<'m> {
    pub module: &'m Module,
    pub functions: Functions<'m>,
    pub annotations: Annotations<'m>,
    /// The axes that the program handles itself here: the replicas', and those of the `shard_map`s around.
    pub manual: Vec<Axis>,
    /// The original values, and then the new ones.
    pub values: Values,
    /// For each kind of operation that needed an operand gathered, where it first did.
    gathered: BTreeMap<String, usize>,
    /// By original value. One table serves every call, because no function calls itself.
    shards: Vec<Option<Shard>>,
    uses: Vec<usize>,
    /// The new regions that are open, innermost last.
    scopes: Vec<Scope>,
    location: usize,
    error_has_context: bool,
}

/// Where a value goes.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// It skips its own sharding, so that an all-reduce whose result is then sliced becomes a reduce-scatter.
    Resharded,
    /// It stays unreduced, so that the gradients through a query, a key and a value take one all-reduce.
    Added,
}

#[derive(Default)]
struct Scope {
    operations: Vec<Operation>,
    resharded: HashMap<(ValueId, Arc<Reshard>), ValueId>,
}

impl<'m> Partitioner<'m> {
    pub fn new(module: &'m Module, functions: Functions<'m>) -> Result<Self> {
        let (annotations, mut uses) = (Annotations::new(module)?, vec![0; module.values.count()]);
        let mut waiting = vec![&module.root];
        while let Some(op) = waiting.pop() {
            op.operands.iter().for_each(|operand| uses[operand.0] += 1);
            waiting.extend(op.regions.iter().flat_map(|region| &region.operations));
        }
        let grid = annotations.grid;
        Ok(Self {
            module,
            functions,
            annotations,
            manual: Axis::primes(grid.replicas, grid, |device| device / grid.partitions),
            values: module.values.clone(),
            gathered: BTreeMap::new(),
            shards: vec![None; uses.len()],
            uses,
            scopes: Vec::new(),
            location: module.root.location,
            error_has_context: false,
        })
    }

    /// The function that each device runs, with every call inlined; the types of all values; and warnings.
    pub fn entry(mut self, main: &'m Operation) -> Result<(Operation, Values, Vec<String>)> {
        let function = self.function(main).map_err(|error| self.blame(main, error))?;
        let warning = |(name, location): (String, usize)| {
            let place = self.module.locations[location]
                .as_ref()
                .map(|at| format!(" at {at:.500}"))
                .unwrap_or_default();
            format!("{name:.200}{place} is not partitioned as its operands are, so each device gathers them")
        };
        Ok((function, self.values, self.gathered.into_iter().map(warning).collect()))
    }

    fn function(&mut self, main: &'m Operation) -> Result<Operation> {
        let ([parameters, results], (inputs, outputs)) =
            (self.annotations.of_ports(main)?, function_type(main)?);
        let [inputs, outputs] = [(inputs, &parameters), (outputs, &results)].map(|(types, shardings)| {
            types.iter().zip(shardings).map(|(ty, sharding)| sharding.shard_type(ty)).collect::<Result<_>>()
        });
        let mut attributes = main.attributes.clone();
        attributes.set("function_type", Attribute::Type(Type::Function(inputs?, outputs?)));
        let regions = vec![self.region(body(main)?, &parameters, &results)?];
        Ok(Operation {
            attributes,
            regions,
            operands: Vec::new(),
            results: ValueRange::default(),
            name: main.name.clone(),
            ..*main
        })
    }

    /// A new region, whose arguments and results have these shardings. Any beyond them are whole.
    pub fn region(
        &mut self,
        region: &'m Region,
        arguments: &[Sharding],
        results: &[Sharding],
    ) -> Result<Region> {
        self.scopes.push(Scope::default());
        let (ids, shards) = self.define(self.module.values.types_of(&region.arguments), arguments)?;
        let mut operands = Vec::new();
        for (index, returned) in self.inline(region, shards)?.into_iter().enumerate() {
            let wanted = results.get(index).cloned().unwrap_or_else(|| Sharding::whole(&returned.whole));
            operands.push(self.reshard(&returned, wanted)?.id);
        }
        let name = region.split_return()?.1.name.clone();
        self.emit(name, operands, ValueRange::default(), Attributes::default(), Vec::new());
        Ok(Region { arguments: ids, operations: self.scopes.pop().unwrap_or_default().operations })
    }

    /// Adds a region's operations to the one that is open, and gives what it returns.
    pub fn inline(&mut self, region: &'m Region, arguments: Vec<Shard>) -> Result<Vec<Shard>> {
        let (body, last) = region.split_return()?;
        self.bind("arguments", &region.arguments, arguments)?;
        let fates = self.fates(body);
        for op in body {
            if self.module.locations[op.location].is_some() {
                self.location = op.location;
            }
            self.operation(op, &fates).map_err(|error| self.blame(op, error))?;
        }
        self.look_up(&last.operands)
    }

    fn operation(&mut self, op: &'m Operation, fates: &HashMap<ValueId, Fate>) -> Result<()> {
        let (operands, stated) = (self.look_up(&op.operands)?, self.stated_shardings(op)?);
        let passes_on = self.is_alias(op) || op.name.ends_with("_computation") || &*op.name == "func.call";
        let mut results = self.partition(op, operands, &stated)?;
        for ((result, id), stated) in results.iter_mut().zip(op.results.iter()).zip(stated) {
            // Terms are reduced where they arise, and not in each loop that uses their sum.
            let unstated = || (!passes_on).then(|| result.sharding.clone().reduced());
            let is_put_off = fates
                .get(&id)
                .is_some_and(|&fate| fate == Fate::Resharded || !result.sharding.unreduced.is_empty());
            if let Some(wanted) = stated.or_else(unstated).filter(|_| !is_put_off) {
                *result = self.reshard(result, wanted)?;
            }
        }
        self.bind("results", &op.results, results)
    }

    /// Of the values that have one use, those that need not be given their own sharding first.
    fn fates(&self, body: &'m [Operation]) -> HashMap<ValueId, Fate> {
        let mut fates = HashMap::new();
        for op in body.iter().rev() {
            let of_result = op.results.iter().next().and_then(|result| fates.get(&result)).copied();
            let fate = match &*op.name {
                _ if self.is_alias(op) => of_result.filter(|_| op.results.len() == 1),
                _ if is_reshard(op) => self
                    .stated_shardings(op)
                    .is_ok_and(|it| matches!(it[..], [Some(_)]))
                    .then_some(Fate::Resharded),
                "stablehlo.add" | "stablehlo.subtract" => Some(Fate::Added),
                "stablehlo.reshape" | "stablehlo.transpose" => of_result.filter(|&fate| fate == Fate::Added),
                _ => None,
            };
            fates.extend(
                op.operands.iter().filter(|it| self.uses[it.0] == 1).filter_map(|&it| Some((it, fate?))),
            );
        }
        fates
    }

    /// Whether its result is its operand. Bytecode has such a cast on each side of Shardy's operations.
    pub fn is_alias(&self, op: &Operation) -> bool {
        let values = &self.module.values;
        let names = [
            "builtin.unrealized_conversion_cast",
            "sdy.data_flow_edge",
            "sdy.func_data_flow_edge",
            "sdy.propagation_barrier",
        ];
        names.contains(&&*op.name)
            && op.operands.iter().map(|&id| values.type_of(id)).eq(values.types_of(&op.results))
    }

    /// One for each result.
    fn stated_shardings(&self, op: &'m Operation) -> Result<Vec<Option<Sharding>>> {
        let annotations = self.annotations.of(&op.attributes)?;
        let of_result = |(index, ty): (usize, &Type)| match annotations.get(index) {
            Some(annotation) if !matches!(ty, Type::Tuple(_)) => {
                Ok(annotation.for_type(ty)?.map(|sharding| sharding.without(&self.manual).fitted_to(ty)))
            }
            _ => Ok(None),
        };
        self.module.values.types_of(&op.results).iter().enumerate().map(of_result).collect()
    }

    pub fn reshard(&mut self, shard: &Shard, to: Sharding) -> Result<Shard> {
        let fits = to.dims.len() == dims_of(&shard.whole).len();
        ensure!(fits, InvalidArgument, "{} has the wrong rank for where it is used", shard.whole);
        if shard.reducer.is_some() && !to.unreduced.is_empty() {
            let reduced = self.reshard(shard, to.clone().reduced())?;
            return self.reshard(&reduced, to);
        }
        if shard.sharding == to {
            return Ok(shard.clone());
        }
        let key = (shard.id, self.plan_reshard(&shard.sharding, &to)?);
        let known = self.scopes.iter().find_map(|scope| scope.resharded.get(&key)).copied();
        let id = match known {
            Some(id) => id,
            None => self.reshard_together(std::slice::from_ref(shard), &to)?[0].id,
        };
        self.scopes.last_mut().filter(|_| known.is_none()).map(|scope| scope.resharded.insert(key, id));
        Ok(Shard { id, whole: shard.whole.clone(), sharding: to, reducer: None })
    }

    /// They all have the first one's sharding and reducer.
    pub fn reshard_together(&mut self, shards: &[Shard], to: &Sharding) -> Result<Vec<Shard>> {
        let mut attributes = Attributes::default();
        attributes.push("reshard", Attribute::Reshard(self.plan_reshard(&shards[0].sharding, to)?));
        let types: Vec<_> = shards.iter().map(|shard| shard.whole.clone()).collect();
        let (ids, results) = self.define(&types, &vec![to.clone(); shards.len()])?;
        let regions = shards[0].reducer.as_deref().cloned().into_iter().collect();
        self.emit(
            "vkpjrt.reshard".into(),
            shards.iter().map(|shard| shard.id).collect(),
            ids,
            attributes,
            regions,
        );
        Ok(results)
    }

    pub fn plan_reshard(&self, from: &Sharding, to: &Sharding) -> Result<Arc<Reshard>> {
        for sharding in [from, to] {
            let axes: Vec<_> = self.manual.iter().chain(sharding.axes()).cloned().collect();
            ensure!(
                are_independent(&axes),
                InvalidArgument,
                "a sharding does not fit the manual axes around it"
            );
        }
        let (manual, devices) = (self.manual.clone(), self.annotations.grid.devices());
        Ok(Arc::new(Reshard { from: from.clone(), to: to.clone(), manual, devices }))
    }

    /// New values for shards of these types. Those beyond the shardings are whole.
    pub fn define(&mut self, types: &[Type], shardings: &[Sharding]) -> Result<(ValueRange, Vec<Shard>)> {
        let sharding =
            |index: usize| shardings.get(index).cloned().unwrap_or_else(|| Sharding::whole(&types[index]));
        let fits = types.iter().zip(shardings).all(|(ty, sharding)| sharding.dims.len() == dims_of(ty).len());
        ensure!(fits, InvalidArgument, "a value has another rank than the one that it stands for");
        let shard_types = (0..types.len()).map(|index| sharding(index).shard_type(&types[index]));
        let ids = self.values.define(shard_types.collect::<Result<Vec<_>>>()?);
        let shard = |(index, id)| Shard {
            id,
            whole: Type::clone(&types[index]),
            sharding: sharding(index),
            reducer: None,
        };
        Ok((ids.clone(), ids.iter().enumerate().map(shard).collect()))
    }

    pub fn emit(
        &mut self,
        name: Arc<str>,
        operands: Vec<ValueId>,
        results: ValueRange,
        attributes: Attributes,
        regions: Vec<Region>,
    ) {
        let op = Operation { name, operands, results, attributes, regions, location: self.location };
        self.scopes.last_mut().expect("the function's body is open").operations.push(op);
    }

    fn bind(&mut self, role: &str, ids: &ValueRange, shards: Vec<Shard>) -> Result<()> {
        let declared = self.module.values.types_of(ids);
        let fit = shards.len() == declared.len()
            && declared
                .iter()
                .zip(&shards)
                .all(|(ty, it)| *ty == it.whole || ty.admits(&it.whole) || it.whole.admits(ty));
        ensure!(fit, InvalidArgument, "its {role} do not have the types that are declared");
        ids.iter().zip(shards).for_each(|(id, shard)| self.shards[id.0] = Some(shard));
        Ok(())
    }

    fn look_up(&self, ids: &[ValueId]) -> Result<Vec<Shard>> {
        let shards: Option<_> = ids.iter().map(|id| self.shards[id.0].clone()).collect();
        shards.ok_or_else(|| error!(InvalidArgument, "an operand is defined outside the function"))
    }

    fn blame(&mut self, op: &Operation, error: Error) -> Error {
        if std::mem::replace(&mut self.error_has_context, true) {
            error
        } else {
            at_operation(self.module, op, error)
        }
    }

    pub fn note_gather(&mut self, op: &Operation) {
        self.gathered.entry(custom_call_target(op).unwrap_or(&op.name).to_owned()).or_insert(self.location);
    }
}
