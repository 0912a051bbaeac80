//! Orders the work and gives every stored value a buffer.
//!
//! A graph is told where its results must end up, and computes each one there when that buffer is free
//! in time. An update takes over its target's buffer when nothing reads the target later. So loop state
//! and donated arguments change in place, and a copy is made only where two values are alive at once.

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::fuse::{Group, fuse, storage, targets};
use super::loops::trip_count;
use crate::error::{Result, ensure};
use crate::ir::{
    Graph, Literal, Location, MAX_ELEMENTS, MemoryKind, Node, NodeId, Op, Signature, TensorType, Value,
};
use crate::kernels::{BufferId, Task, Window};
use crate::target::Target;

/// A smaller temporary is not written over its input, which would slow the loads on a CPU driver.
const LEAST_TO_OVERWRITE: u64 = 1 << 22;

pub struct Schedule<'g> {
    pub buffers: Vec<Buffer>,
    pub items: Vec<Item<'g>>,
}

pub struct Buffer {
    pub bytes: u64,
    pub home: Home,
}

pub enum Home {
    Argument(usize),
    /// A spare result is device memory that holds nothing until the program writes it.
    Result {
        index: usize,
        is_spare: bool,
    },
    Temporary,
    Constant(Literal),
}

pub enum Item<'g> {
    Kernel(Task<'g>, Location),
    Copy {
        from: BufferId,
        to: BufferId,
    },
    Loop {
        trips: Option<u64>,
        condition: Vec<Item<'g>>,
        predicate: BufferId,
        body: Vec<Item<'g>>,
        location: Location,
    },
    Case {
        index: BufferId,
        branches: Vec<Vec<Item<'g>>>,
    },
    Send {
        channel: i64,
        data: BufferId,
    },
    Receive {
        channel: i64,
        data: BufferId,
    },
}

impl<'g> Item<'g> {
    pub fn task(&self) -> Option<&Task<'g>> {
        if let Self::Kernel(task, _) = self { Some(task) } else { None }
    }
}

pub fn schedule<'g>(graph: &'g Graph, signature: &Signature, target: &Target) -> Result<Schedule<'g>> {
    let mut buffers = Buffers { all: Vec::new(), target };
    let donated: FxHashSet<_> = signature.donations.iter().map(|donation| donation.result).collect();
    let results = signature.results.iter().enumerate().map(|(index, port)| {
        let is_spare = port.memory == MemoryKind::Device && !donated.contains(&index);
        buffers.add(&port.ty, Home::Result { index, is_spare })
    });
    let results = results.collect::<Result<Vec<_>>>()?;
    let arguments = signature
        .parameters
        .iter()
        .enumerate()
        .map(|(index, port)| buffers.add(&port.ty, Home::Argument(index)));
    let mut arguments = arguments.collect::<Result<Vec<_>>>()?;
    signature.donations.iter().for_each(|donation| arguments[donation.parameter] = results[donation.result]);
    let items = run_into(graph, &mut buffers, &arguments, &results)?;
    Ok(Schedule { buffers: buffers.all, items })
}

struct Buffers<'t> {
    all: Vec<Buffer>,
    target: &'t Target,
}

impl Buffers<'_> {
    fn add(&mut self, ty: &TensorType, home: Home) -> Result<BufferId> {
        let (bytes, most) = (ty.bytes(), self.target.capabilities.max_allocation_bytes);
        ensure!(
            ty.count() <= MAX_ELEMENTS,
            ResourceExhausted,
            "{ty} is over the limit of {MAX_ELEMENTS} elements"
        );
        ensure!(
            bytes <= most,
            ResourceExhausted,
            "{ty} takes {bytes} bytes, and the device allocates at most {most} at once"
        );
        self.all.push(Buffer { bytes, home });
        Ok(BufferId(self.all.len() - 1))
    }
}

/// Schedules a graph whose results go to `destinations`. Of its parameters it may overwrite only those.
fn run_into<'g>(
    graph: &'g Graph,
    buffers: &mut Buffers<'_>,
    parameters: &[BufferId],
    destinations: &[BufferId],
) -> Result<Vec<Item<'g>>> {
    let mut run = Run::new(graph, buffers, parameters, destinations)?;
    let mut moves: Vec<_> =
        graph.results().iter().map(|&result| run.buffer(result)).zip(destinations.iter().copied()).collect();
    moves.retain(|(from, to)| from != to);
    // The moves happen at once, so a source that is also a destination is set aside first.
    let overwritten: FxHashSet<_> = moves.iter().map(|&(_, to)| to).collect();
    for (from, _) in moves.iter_mut().filter(|(from, _)| overwritten.contains(from)) {
        run.buffers.all.push(Buffer { bytes: run.buffers.all[from.0].bytes, home: Home::Temporary });
        let aside = BufferId(run.buffers.all.len() - 1);
        run.copy(std::mem::replace(from, aside), aside);
    }
    moves.into_iter().for_each(|(from, to)| run.copy(from, to));
    Ok(run.items)
}

/// The buffers that the step being scheduled uses already.
type Busy = FxHashSet<BufferId>;

/// One graph being scheduled. Values here are the ones that own their [`storage`].
struct Run<'g, 'r, 't> {
    graph: &'g Graph,
    buffers: &'r mut Buffers<'t>,
    items: Vec<Item<'g>>,
    assigned: FxHashMap<Value, BufferId>,
    last_use: FxHashMap<Value, NodeId>,
    /// The buffers that may be overwritten, each with the node after which it is free.
    owned: FxHashMap<BufferId, Option<NodeId>>,
    /// Where a value should be computed, because it or its last update is a result.
    wishes: FxHashMap<Value, BufferId>,
}

impl<'g, 'r, 't> Run<'g, 'r, 't> {
    fn new(
        graph: &'g Graph,
        buffers: &'r mut Buffers<'t>,
        parameters: &[BufferId],
        destinations: &[BufferId],
    ) -> Result<Self> {
        let (groups, constants) = fuse(graph, buffers.target);
        let owned = destinations.iter().map(|&buffer| (buffer, None)).collect();
        let mut run = Self {
            graph,
            buffers,
            items: Vec::new(),
            assigned: FxHashMap::default(),
            last_use: FxHashMap::default(),
            owned,
            wishes: FxHashMap::default(),
        };
        run.look_ahead(&groups, destinations);
        for (id, node) in graph.nodes() {
            let literal = match &node.op {
                Op::Parameter(index) => {
                    run.assign(id.result(0), parameters[*index]);
                    continue;
                }
                Op::Constant(literal) => literal.clone(),
                Op::Splat(bits) if constants.contains(&id.result(0)) => {
                    let ty = &node.types[0];
                    Literal::new(Bytes::from(bits.to_le_bytes()[..ty.element.bytes()].repeat(ty.count())))
                }
                _ => continue,
            };
            let buffer = run.buffers.add(&node.types[0], Home::Constant(literal))?;
            run.assign(id.result(0), buffer);
        }
        let mut groups = groups.into_iter().peekable();
        for (id, node) in graph.nodes() {
            let scheduled = match groups.next_if(|group| group.root == id) {
                Some(group) => run.kernel(group),
                None => run.control(id, node),
            };
            scheduled.map_err(|error| {
                node.location.iter().fold(error, |error, location| error.context(location))
            })?;
        }
        Ok(run)
    }

    fn look_ahead(&mut self, groups: &[Group], destinations: &[BufferId]) {
        let graph = self.graph;
        let loads = groups.iter().flat_map(|group| group.inputs.keys().map(|&input| (input, group.root)));
        let whole = graph.nodes().flat_map(|(id, node)| {
            let control = matches!(node.op, Op::While { .. } | Op::Case { .. } | Op::Send { .. });
            (if control { &node.operands[..] } else { targets(node) })
                .iter()
                .map(move |&operand| (operand, id))
        });
        for (value, reader) in
            loads.chain(whole).chain(graph.results().iter().map(|&result| (result, NodeId(u32::MAX))))
        {
            let last = self.last_use.entry(storage(graph, value)).or_insert(reader);
            *last = reader.max(*last);
        }
        self.wishes.extend(
            graph.results().iter().map(|&result| storage(graph, result)).zip(destinations.iter().copied()),
        );
        let mut groups = groups.iter().rev().peekable();
        for (id, node) in graph.nodes().rev() {
            groups.next_if(|group| group.root == id).inspect(|group| self.wish_to_overwrite(group));
            let taken_over = if matches!(node.op, Op::While { .. }) {
                &node.operands[..node.types.len()]
            } else {
                targets(node)
            };
            for (result, target) in taken_over.iter().map(|&target| storage(graph, target)).enumerate() {
                if let Some(&wish) =
                    self.wishes.get(&id.result(result)).filter(|_| self.last_use[&target] == id)
                {
                    self.wishes.insert(target, wish);
                }
            }
        }
    }

    /// Passes the wish of a kernel's large output on to an input that the kernel can write it over.
    fn wish_to_overwrite(&mut self, group: &Group) {
        let (graph, output) = (self.graph, group.outputs[0]);
        let bytes = graph.ty(output).bytes();
        let Some(&wish) = self.wishes.get(&output).filter(|_| bytes >= LEAST_TO_OVERWRITE) else { return };
        let inputs = group.inputs.keys().filter(|input| group.reads_in_step(input));
        let spent = inputs.map(|&input| storage(graph, input)).filter(|input| {
            self.last_use[input] == group.root
                && graph.ty(*input).bytes() == bytes
                && !matches!(graph.op(*input), Op::Parameter(_) | Op::Constant(_))
        });
        if let Some(input) = spent.min() {
            self.wishes.entry(input).or_insert(wish);
        }
    }

    fn kernel(&mut self, group: Group) -> Result<()> {
        let (id, node) = (group.root, self.graph.node(group.root));
        let inputs: FxHashMap<_, _> = group.inputs.keys().map(|&input| (input, self.buffer(input))).collect();
        let outputs = match targets(node) {
            [] => {
                let mut busy: Busy = inputs
                    .iter()
                    .filter(|(input, _)| !group.reads_in_step(input))
                    .map(|(_, &buffer)| buffer)
                    .collect();
                let mut sources: Vec<_> = inputs.values().copied().collect();
                sources.sort_unstable();
                let allocate = |&output: &Value| {
                    let bytes = self.graph.ty(output).bytes();
                    let spent = |&source: &BufferId| {
                        let Buffer { bytes: own, home } = &self.buffers.all[source.0];
                        matches!(home, Home::Temporary) && *own == bytes && self.is_free(source, id, &busy)
                    };
                    if bytes >= LEAST_TO_OVERWRITE
                        && let Some(source) = sources.iter().copied().find(spent)
                    {
                        self.wishes.entry(output).or_insert(source);
                    }
                    self.allocate(output, id, &mut busy)
                };
                group.outputs.iter().map(allocate).collect::<Result<Vec<_>>>()?
            }
            targets => self.take_over(
                id,
                targets.iter().copied().enumerate().collect(),
                inputs.values().copied().collect(),
            )?,
        };
        let outputs = group.outputs.into_iter().zip(outputs).collect();
        let windows = group.inputs.into_iter().map(|(input, reads)| {
            (input, Window::around(inputs[&input], self.graph.ty(input), reads.positions))
        });
        let inputs = windows.collect();
        self.items.push(Item::Kernel(
            Task {
                graph: self.graph,
                form: group.form,
                placement: group.placement,
                inputs,
                outputs,
                flops: group.flops,
            },
            node.location.clone(),
        ));
        Ok(())
    }

    fn control(&mut self, id: NodeId, node: &'g Node) -> Result<()> {
        let operands = || node.operands.iter().map(|&operand| self.buffer(operand)).collect::<Vec<_>>();
        let item = match &node.op {
            Op::While { condition, body } => {
                let mut state = operands();
                let (fixed, changing): (Vec<_>, Vec<_>) = node
                    .operands
                    .iter()
                    .copied()
                    .enumerate()
                    .partition(|(index, _)| body.passes_through(*index));
                let taken = self.take_over(
                    id,
                    changing.clone(),
                    fixed.iter().map(|(index, _)| state[*index]).collect(),
                )?;
                changing.iter().zip(taken).for_each(|((index, _), buffer)| state[*index] = buffer);
                let test = Run::new(condition, self.buffers, &state, &[])?;
                let (predicate, condition_items) = (test.buffer(condition.results()[0]), test.items);
                Item::Loop {
                    trips: trip_count(self.graph, node, condition, body),
                    condition: condition_items,
                    predicate,
                    body: run_into(body, self.buffers, &state, &state[..node.types.len()])?,
                    location: node.location.clone(),
                }
            }
            Op::Case { branches } => {
                let operands = operands();
                let mut busy = operands.iter().copied().collect();
                let results = (0..node.types.len())
                    .map(|result| self.allocate(id.result(result), id, &mut busy))
                    .collect::<Result<Vec<_>>>()?;
                let branches =
                    branches.iter().map(|branch| run_into(branch, self.buffers, &operands[1..], &results));
                Item::Case { index: operands[0], branches: branches.collect::<Result<_>>()? }
            }
            &Op::Send { channel } => Item::Send { channel, data: operands()[0] },
            &Op::Receive { channel } => {
                Item::Receive { channel, data: self.allocate(id.result(0), id, &mut Busy::default())? }
            }
            _ => return Ok(()),
        };
        self.items.push(item);
        Ok(())
    }

    /// Gives each of these results a buffer that holds its operand: the operand's own, or else a copy.
    fn take_over(
        &mut self,
        id: NodeId,
        results: Vec<(usize, Value)>,
        mut busy: Busy,
    ) -> Result<Vec<BufferId>> {
        let sources: Vec<_> = results.iter().map(|&(_, operand)| self.buffer(operand)).collect();
        let mut barred_to_copies: Busy = busy.iter().chain(&sources).copied().collect();
        let take = |(&(result, _), &source): (&(usize, Value), &BufferId)| {
            if self.is_free(source, id, &busy) {
                busy.insert(source);
                self.assign(id.result(result), source);
                return Ok(source);
            }
            let copy = self.allocate(id.result(result), id, &mut barred_to_copies)?;
            busy.insert(copy);
            self.copy(source, copy);
            Ok(copy)
        };
        results.iter().zip(&sources).map(take).collect()
    }

    /// A buffer for a value that `node` writes, other than the `busy` ones, which it joins.
    fn allocate(&mut self, value: Value, node: NodeId, busy: &mut Busy) -> Result<BufferId> {
        let buffer = match self.wishes.get(&value) {
            Some(&wish) if self.is_free(wish, node, busy) => wish,
            _ => self.buffers.add(self.graph.ty(value), Home::Temporary)?,
        };
        self.owned.insert(buffer, None);
        self.assign(value, buffer);
        busy.insert(buffer);
        Ok(buffer)
    }

    fn is_free(&self, buffer: BufferId, node: NodeId, busy: &Busy) -> bool {
        self.owned.get(&buffer).is_some_and(|last| *last <= Some(node)) && !busy.contains(&buffer)
    }

    fn assign(&mut self, value: Value, buffer: BufferId) {
        self.assigned.insert(value, buffer);
        // Two parameters can be one buffer, which then lives as long as either.
        let last = self.last_use.get(&value).copied();
        self.owned.entry(buffer).and_modify(|until| *until = last.max(*until));
    }

    fn buffer(&self, value: Value) -> BufferId {
        self.assigned.get(&value).copied().unwrap_or_else(|| self.assigned[&storage(self.graph, value)])
    }

    fn copy(&mut self, from: BufferId, to: BufferId) {
        if self.buffers.all[to.0].bytes > 0 {
            self.items.push(Item::Copy { from, to });
        }
    }
}
