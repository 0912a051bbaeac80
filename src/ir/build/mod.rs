//! Builds graphs from checked, StableHLO-shaped operations.
//!
//! Structural operations return a `Result`. Elementwise ones do not, so that formulas read as formulas:
//! a bad one is remembered, and [`Builder::check`] and [`Builder::finish`] report it.

mod checks;
mod constants;
mod contraction;
mod control;
mod convolution;
mod elementwise;
mod function;
mod holes;
mod indexing;
mod known;
mod movement;
mod ragged;
mod reduction;
mod scatter;
mod simplify;
mod sliding;
mod vectorize;
mod window;

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub use contraction::DotDimensions;
pub use convolution::{Convolution, ConvolutionDimensions};
pub use elementwise::Operand;
pub use function::Function;
pub use indexing::IndexDimensions;
pub use movement::Padding;
pub use ragged::RaggedDimensions;
pub use window::WindowAxis;

use super::{
    Commas, Element, Graph, Location, Node, NodeId, Op, Precision, Program, Signature, TensorType, Value,
    verify,
};
use crate::error::{Error, Result, ensure, error};
use checks::{check_axes, check_length, check_positions, check_size, common_dims};

const MAX_NODES: usize = 4_000_000;

pub struct Builder(RefCell<State>);

/// A value under construction. One from an outer graph may be used in an inner one, which captures it.
#[derive(Clone, Copy)]
pub struct Tensor<'b> {
    builder: &'b Builder,
    depth: usize,
    value: Value,
}

#[derive(Default)]
struct State {
    /// The graphs being built, innermost last.
    frames: Vec<Frame>,
    location: Location,
    precision: Precision,
    failure: Option<Error>,
    nodes_made: usize,
}

#[derive(Default)]
struct Frame {
    nodes: Vec<Node>,
    /// The nodes that an equal one may stand for, with their hashes.
    shared: HashTable<(u64, NodeId)>,
    /// Values of the enclosing graph, which become the parameters after the `declared` ones.
    captures: Captures,
    declared: usize,
}

#[derive(Default)]
struct Captures {
    values: Vec<Value>,
    positions: FxHashMap<Value, usize>,
}

impl Default for Builder {
    fn default() -> Self {
        Self(RefCell::new(State { frames: vec![Frame::default()], ..State::default() }))
    }
}

impl Builder {
    /// Sets the source location of the nodes made from now on, and gives the previous one.
    pub fn locate(&self, location: Location) -> Location {
        std::mem::replace(&mut self.0.borrow_mut().location, location)
    }

    /// Gives this source location to the nodes that `build` makes.
    pub fn with_location<T>(&self, location: &Location, build: impl FnOnce() -> T) -> T {
        let outer = self.locate(location.clone());
        let built = build();
        self.locate(outer);
        built
    }

    /// The same operation on other operands of the same types, with the same precision.
    pub fn copy_of<'b>(&'b self, node: &Node, operands: &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>> {
        self.with_precision(node.precision, || self.node(node.op.clone(), operands, node.types.clone()))
    }

    /// Gives this precision to the products that `build` makes.
    pub fn with_precision<T>(&self, precision: Precision, build: impl FnOnce() -> T) -> T {
        let outer = std::mem::replace(&mut self.0.borrow_mut().precision, precision);
        let built = build();
        self.0.borrow_mut().precision = outer;
        built
    }

    /// Reports the first bad elementwise operation, or a program that has grown too large.
    pub fn check(&self) -> Result<()> {
        self.check_room(&[])?;
        self.0.borrow().failure.clone().map_or(Ok(()), Err)
    }

    /// Using a value of an outer graph takes a node in each graph on the way.
    fn check_room(&self, used: &[Tensor<'_>]) -> Result<()> {
        let state = self.0.borrow();
        let captures: usize = used.iter().map(|tensor| state.frames.len() - 1 - tensor.depth).sum();
        ensure!(
            state.nodes_made + captures <= MAX_NODES,
            ResourceExhausted,
            "the program expands to more than the limit of {MAX_NODES} operations"
        );
        Ok(())
    }

    pub fn finish(&self, results: &[Tensor<'_>]) -> Result<Graph> {
        self.check()?;
        self.check_room(results)?;
        let results = results.iter().map(|tensor| tensor.import()).collect();
        let frame = self.0.borrow_mut().frames.last_mut().map(|frame| {
            frame.shared.clear();
            std::mem::take(&mut frame.nodes)
        });
        Ok(Graph::new(frame.unwrap_or_default(), results))
    }

    pub fn finish_program(
        &self,
        name: String,
        signature: Signature,
        results: &[Tensor<'_>],
    ) -> Result<Program> {
        let graph = self.finish(results)?;
        let sized = |ports: &[super::Port], index: usize, ty: &TensorType| {
            ports.get(index).is_some_and(|port| port.ty.bytes() == ty.bytes())
        };
        let parameters_fit = graph.nodes().all(|(_, node)| match node.op {
            Op::Parameter(index) => sized(&signature.parameters, index, &node.types[0]),
            _ => true,
        });
        let results_fit = results.len() == signature.results.len()
            && graph
                .results()
                .iter()
                .enumerate()
                .all(|(index, &value)| sized(&signature.results, index, graph.ty(value)));
        ensure!(parameters_fit && results_fit, InvalidArgument, "the program does not match its signature");
        Ok(Program { name, signature, graph, is_specialization: false, warnings: Vec::new() })
    }

    pub fn parameter(&self, index: usize, ty: TensorType) -> Result<Tensor<'_>> {
        self.single(Op::Parameter(index), &[], ty)
    }

    /// Adds a node of the graph's own operation set, once the verifier has accepted it.
    pub fn node<'b>(
        &'b self,
        op: Op,
        operands: &[Tensor<'b>],
        types: Vec<TensorType>,
    ) -> Result<Vec<Tensor<'b>>> {
        self.check_room(operands)?;
        for ty in &types {
            check_size(&ty.dims)?;
            let real = !matches!(ty.element, Element::Complex(_) | Element::Token);
            ensure!(real, InvalidArgument, "{ty} is not a real tensor");
        }
        if !op.is_control() && types.iter().all(|ty| ty.count() == 0) {
            return Ok(types.into_iter().map(|ty| self.add(Op::Splat(0), &[], vec![ty])[0]).collect());
        }
        let given: Vec<_> = operands.iter().map(|operand| operand.ty()).collect();
        verify::check(&op, &given.iter().collect::<Vec<_>>(), &types).map_err(|rule| {
            let name = if let Op::Map(op) = op { format!("{op:?}") } else { op.name().to_owned() };
            error!(
                InvalidArgument,
                "{name} cannot take ({}) and give ({}): {rule}",
                Commas(&given),
                Commas(&types)
            )
        })?;
        Ok(match &op {
            Op::While { body, .. } | Op::Parallel { body, .. } => {
                self.add_loop(op.clone(), body, operands, types)
            }
            _ => self.add(op, operands, types),
        })
    }

    fn single<'b>(&'b self, op: Op, operands: &[Tensor<'b>], ty: TensorType) -> Result<Tensor<'b>> {
        Ok(self.node(op, operands, vec![ty])?[0])
    }

    fn add<'b>(&'b self, op: Op, operands: &[Tensor<'b>], types: Vec<TensorType>) -> Vec<Tensor<'b>> {
        let operands = operands.iter().map(|operand| operand.import()).collect();
        let mut state = self.0.borrow_mut();
        let (depth, count) = (state.frames.len() - 1, types.len());
        let node = state.intern(depth, op, operands, types);
        (0..count).map(|result| Tensor { builder: self, depth, value: node.result(result) }).collect()
    }

    /// Builds an inner graph over `parameters`, and adds what it captures to `captures`.
    fn inner_graph<'b>(
        &'b self,
        parameters: &[TensorType],
        captures: &mut Captures,
        build: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Arc<Graph>> {
        let frame =
            Frame { captures: std::mem::take(captures), declared: parameters.len(), ..Frame::default() };
        self.0.borrow_mut().frames.push(frame);
        let graph = (|| {
            let parameters =
                parameters.iter().enumerate().map(|(index, ty)| self.parameter(index, ty.clone()));
            self.finish(&build(&parameters.collect::<Result<Vec<_>>>()?)?)
        })();
        *captures = self.0.borrow_mut().frames.pop().unwrap_or_default().captures;
        graph.map(Arc::new)
    }

    fn captured(&self, captures: &Captures) -> Vec<Tensor<'_>> {
        let depth = self.0.borrow().frames.len() - 1;
        captures.values.iter().map(|&value| Tensor { builder: self, depth, value }).collect()
    }
}

impl State {
    /// Adds a node to the graph at this depth, or finds an equal one there.
    fn intern(&mut self, depth: usize, op: Op, operands: Vec<Value>, types: Vec<TensorType>) -> NodeId {
        self.nodes_made += 1;
        let Frame { nodes, shared, .. } = &mut self.frames[depth];
        let fresh = NodeId(nodes.len() as u32);
        let is_f32 =
            |value: &Value| nodes[value.node.index()].types[value.result as usize].element == Element::F32;
        let is_f32_product = matches!(op, Op::Matmul(_) | Op::Convolution(_))
            && types[0].element == Element::F32
            && operands.iter().any(is_f32);
        let precision = if is_f32_product { self.precision } else { Precision::Full };
        if !op.has_effects() {
            let hash = FxBuildHasher.hash_one((&op, &operands, &types));
            let is_equal = |node: &Node| {
                (&node.op, &node.operands, &node.types, node.precision) == (&op, &operands, &types, precision)
            };
            if let Some(&(_, equal)) = shared.find(hash, |(_, id)| is_equal(&nodes[id.index()])) {
                return equal;
            }
            shared.insert_unique(hash, (hash, fresh), |&(hash, _)| hash);
        }
        nodes.push(Node { op, operands, types, location: self.location.clone(), precision });
        fresh
    }
}

impl<'b> Tensor<'b> {
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    pub fn ty(self) -> TensorType {
        self.inspect(|_, ty| ty.clone())
    }

    pub fn element(self) -> Element {
        self.inspect(|_, ty| ty.element)
    }

    pub fn dims(self) -> Vec<usize> {
        self.inspect(|_, ty| ty.dims.clone())
    }

    pub fn rank(self) -> usize {
        self.inspect(|_, ty| ty.dims.len())
    }

    pub fn count(self) -> usize {
        self.inspect(|_, ty| ty.count())
    }

    fn inspect<T>(self, look: impl FnOnce(&Node, &TensorType) -> T) -> T {
        let state = self.builder.0.borrow();
        let node = &state.frames[self.depth].nodes[self.value.node.index()];
        look(node, &node.types[self.value.result as usize])
    }

    /// The operation that made it, and that operation's operands. Copying them is slow for a wide node.
    fn definition_if(self, is_wanted: impl FnOnce(&Node) -> bool) -> Option<(Op, Vec<Self>)> {
        self.inspect(|node, _| {
            let operands = node.operands.iter().map(|&value| Self { value, ..self });
            is_wanted(node).then(|| (node.op.clone(), operands.collect()))
        })
    }

    /// Its value in the innermost graph. Constants are made again there, and the rest is captured.
    fn import(self) -> Value {
        let innermost = self.builder.0.borrow().frames.len() - 1;
        if self.depth == innermost {
            return self.value;
        }
        let constant =
            self.definition_if(|node| matches!(node.op, Op::Splat(_) | Op::Constant(_) | Op::Iota));
        let ty = self.ty();
        let mut state = self.builder.0.borrow_mut();
        if let Some((op, _)) = constant {
            return state.intern(innermost, op, Vec::new(), vec![ty]).result(0);
        }
        (self.depth + 1..=innermost).fold(self.value, |outer, depth| {
            let Frame { captures: Captures { values, positions }, declared, .. } = &mut state.frames[depth];
            let position = *positions.entry(outer).or_insert_with(|| {
                values.push(outer);
                values.len() - 1
            });
            let parameter = Op::Parameter(*declared + position);
            state.intern(depth, parameter, Vec::new(), vec![ty.clone()]).result(0)
        })
    }
}

pub fn types_of(tensors: &[Tensor<'_>]) -> Vec<TensorType> {
    tensors.iter().map(|tensor| tensor.ty()).collect()
}

pub fn elements_of(tensors: &[Tensor<'_>]) -> Vec<Element> {
    tensors.iter().map(|tensor| tensor.element()).collect()
}

pub fn map_all<'b>(
    tensors: &[Tensor<'b>],
    change: impl Fn(Tensor<'b>) -> Result<Tensor<'b>>,
) -> Result<Vec<Tensor<'b>>> {
    tensors.iter().copied().map(change).collect()
}

pub fn other_axes(rank: usize, axes: &[usize]) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

pub fn pick<T: Copy>(items: &[T], axes: &[usize]) -> Vec<T> {
    axes.iter().map(|&axis| items[axis]).collect()
}
