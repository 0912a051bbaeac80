//! The scalar program: nodes in nested blocks.
//!
//! Equal pure nodes are one node. Each sits in the outermost block that has its operands, so it leaves
//! loops, but it never leaves a block that may not run: a condition may be what makes a load safe.

use std::hash::BuildHasher;
use std::ops::Index;

use hashbrown::HashTable;
use rspirv::spirv::{CooperativeMatrixUse, GlslStd450Op, Op as Core};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::{Layout, Line, fold};
use crate::ir::Element;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId(pub u32);

pub const ROOT: BlockId = BlockId(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Bool,
    U32,
    F32,
    F64,
    Matrix(MatrixType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixType {
    /// The operands' type. Floats are summed in f32, and integers in i32.
    pub input: Element,
    pub role: CooperativeMatrixUse,
    pub rows: u8,
    pub columns: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    WorkgroupId(u32),
    LocalIndex,
    SubgroupId,
    SubgroupLane,
    /// A zero that the driver cannot see through.
    HiddenZero,
    /// A number that the dispatch passes. Each has a serial number, so equal ones are not one node.
    Size {
        serial: u32,
        value: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(u64),
    Input(Input),
    /// The SPIR-V instruction, with the node's operands.
    Core(Core),
    Glsl(GlslStd450Op),
    /// The same, across the subgroup.
    Subgroup(Core),
    Component(u32),
    /// The high word of an unsigned product.
    MultiplyHigh,
    /// The bits of the f16 that is nearest to an `F32`, by the device's own conversion.
    NarrowToF16,
    /// Unsigned division of two-word vectors.
    Divide64,
    /// A binding's address plus a byte offset, given as its low and high words.
    Address(u32),
    /// Words from this many bytes past an address.
    Load(u32),
    /// One or two bytes, as the low ones of a word.
    LoadNarrow {
        offset: u32,
        bytes: u32,
    },
    /// Takes an address and the words to write; fewer than four `bytes` are the low ones of a word.
    Store {
        offset: u32,
        bytes: u32,
    },
    /// Takes an address, then the instruction's values.
    Atomic(Core),
    /// A place that belongs to one invocation.
    Variable,
    /// A place that the workgroup shares: an array of values, or else of arrays of four.
    Shared {
        length: u32,
        of_quads: bool,
    },
    /// Takes a place, then indices.
    Read,
    /// Takes a place, the value, then indices.
    Write,
    /// Takes a shared array of words, an index, then the instruction's values.
    SharedAtomic(Core),
    /// No instruction: a write that was overwritten before anything read it, or the start of a stage.
    Removed,
    /// Takes a shared array, an index and a stride.
    MatrixLoad(Layout),
    /// Takes the same, then the matrix.
    MatrixStore(Layout),
    MatrixMultiplyAdd,
    /// Takes matrices, then the result of the block, which is called for each element.
    MatrixMap(BlockId),
    /// Takes a matrix, then the result of the block, which combines two elements.
    MatrixReduce(BlockId, Line),
    /// Rounds sums to an operand.
    MatrixConvert,
    /// A parameter of a block that is called. They are its first nodes.
    Parameter,
    Barrier {
        buffers: bool,
    },
    /// Takes the condition.
    If(BlockId, BlockId),
    /// Runs the first block, leaves unless the operand is true, runs the second and starts over.
    Loop(BlockId, BlockId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub kind: Type,
    /// More than one makes it a vector.
    pub lanes: u8,
    pub operands: SmallVec<[Id; 4]>,
}

impl Node {
    pub fn new(op: Op, kind: Type, operands: &[Id]) -> Self {
        Self { op, kind, lanes: 1, operands: SmallVec::from_slice(operands) }
    }

    /// A node that has no result.
    pub fn statement(op: Op, operands: &[Id]) -> Self {
        Self::new(op, Type::Bool, operands)
    }

    pub fn with_lanes(self, lanes: usize) -> Self {
        Self { lanes: lanes as u8, ..self }
    }
}

pub struct Block {
    pub nodes: Vec<Id>,
    /// The node that runs it.
    pub owner: Option<Id>,
    /// Its place among the open blocks, while it is one.
    depth: Option<usize>,
    /// The depth of the outermost block to which its pure nodes may move.
    floor: usize,
}

pub struct Code {
    pub nodes: Vec<Node>,
    /// The block of each node.
    pub homes: Vec<BlockId>,
    pub blocks: Vec<Block>,
    open: Vec<BlockId>,
    pure: HashTable<Id>,
    /// What variables are known to hold since a block last opened or closed, and the write that put it there.
    contents: FxHashMap<Id, (Id, Option<Id>)>,
}

impl Index<Id> for Code {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl Index<BlockId> for Code {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.0 as usize]
    }
}

impl Code {
    pub fn new() -> Self {
        Self {
            nodes: Vec::new(),
            homes: Vec::new(),
            blocks: vec![Block { nodes: Vec::new(), owner: None, depth: Some(0), floor: 0 }],
            open: vec![ROOT],
            pure: HashTable::new(),
            contents: FxHashMap::default(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Node)> {
        (0..).map(Id).zip(&self.nodes)
    }

    /// Adds a node whose result depends only on its operands, or finds one that has the same result.
    pub fn pure(&mut self, mut node: Node) -> Id {
        if let Some(simpler) = fold::simplify(self, &mut node) {
            return simpler;
        }
        let hash = FxBuildHasher.hash_one(&node);
        if let Ok(equal) = self.pure.find_entry(hash, |id| self.nodes[id.0 as usize] == node) {
            let id = *equal.get();
            if self.blocks[self.homes[id.0 as usize].0 as usize].depth.is_some() {
                return id;
            }
            equal.remove();
        }
        let floor = match node.op {
            Op::Constant(_) | Op::Input(_) => 0,
            _ => self[self.current()].floor,
        };
        let depth = node.operands.iter().filter_map(|&id| self.depth(id)).fold(floor, usize::max);
        let id = self.place(node, self.open[depth]);
        self.pure.insert_unique(hash, id, |id| FxBuildHasher.hash_one(&self.nodes[id.0 as usize]));
        id
    }

    /// Adds a node that stays where it is.
    pub fn ordered(&mut self, node: Node) -> Id {
        self.place(node, self.current())
    }

    /// Adds a node that all later code may use, whichever block is open.
    pub fn global(&mut self, node: Node) -> Id {
        self.place(node, ROOT)
    }

    pub fn constant(&mut self, kind: Type, bits: u64) -> Id {
        self.pure(Node::new(Op::Constant(bits), kind, &[]))
    }

    pub fn as_constant(&self, id: Id) -> Option<u64> {
        match self[id].op {
            Op::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    pub fn get(&mut self, variable: Id) -> Id {
        if let Some(&(value, _)) = self.contents.get(&variable) {
            return value;
        }
        let value = self.ordered(Node::new(Op::Read, self[variable].kind, &[variable]));
        self.contents.insert(variable, (value, None));
        value
    }

    pub fn set(&mut self, variable: Id, value: Id) {
        debug_assert_eq!(self[variable].kind, self[value].kind);
        let write = self.ordered(Node::statement(Op::Write, &[variable, value]));
        if let Some((_, Some(earlier))) = self.contents.insert(variable, (value, Some(write))) {
            self.nodes[earlier.0 as usize].op = Op::Removed;
        }
    }

    /// Starts a block inside the current one. A `conditional` block may not run at all.
    pub fn open(&mut self, conditional: bool) -> BlockId {
        let (id, depth) = (BlockId(self.blocks.len() as u32), self.open.len());
        let floor = if conditional { depth } else { self[self.current()].floor };
        self.blocks.push(Block { nodes: Vec::new(), owner: None, depth: Some(depth), floor });
        self.open.push(id);
        self.contents.clear();
        id
    }

    pub fn close(&mut self) {
        let block = self.current();
        self.blocks[block.0 as usize].depth = None;
        self.open.pop();
        self.contents.clear();
    }

    /// Adds the `If` or `Loop` that runs two closed blocks.
    pub fn control(&mut self, op: fn(BlockId, BlockId) -> Op, blocks: [BlockId; 2], condition: Id) {
        let id = self.ordered(Node::statement(op(blocks[0], blocks[1]), &[]));
        self.adopt(id, &blocks, condition);
    }

    /// Makes a node the owner of closed blocks, and gives it a last operand that the first of them may make.
    pub fn adopt(&mut self, id: Id, blocks: &[BlockId], operand: Id) {
        debug_assert!(self.depth(operand).is_some() || self.homes[operand.0 as usize] == blocks[0]);
        self.nodes[id.0 as usize].operands.push(operand);
        for block in blocks {
            self.blocks[block.0 as usize].owner = Some(id);
        }
    }

    fn current(&self) -> BlockId {
        self.open.last().copied().unwrap_or(ROOT)
    }

    fn depth(&self, id: Id) -> Option<usize> {
        self[self.homes[id.0 as usize]].depth
    }

    fn place(&mut self, node: Node, block: BlockId) -> Id {
        debug_assert!(
            node.operands.iter().all(|&id| self.depth(id).is_some()),
            "{node:?} uses a value outside its scope"
        );
        let id = Id(self.nodes.len() as u32);
        self.nodes.push(node);
        self.homes.push(block);
        self.blocks[block.0 as usize].nodes.push(id);
        id
    }
}
