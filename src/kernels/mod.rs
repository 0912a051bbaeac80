//! Kernel generators: a template for the group's central operation, with fused loads and stores.
//!
//! A template decides which thread computes which elements. It asks the [`emitter`] for operand elements
//! by symbolic position, and the emitter computes them from whatever is in memory. Templates write scalar
//! code for several neighbours at once; loads that fall in one aligned group of four become one vector.

pub mod access;
mod elementwise;
mod emitter;
pub mod index;
mod matmul;
mod merge;
mod placement;
mod reduce;
mod resident;
mod runs;
mod scan;
mod scatter;
mod shader;
mod teams;
mod threads;
mod window;

use rustc_hash::FxHashMap;

pub use matmul::{Oriented, is_tiled, suits_attention, variant_count};
pub use placement::Placement;
pub use resident::{ResidentLoop, Stage, generate_resident};
pub use shader::{Bound, Generated};
pub use window::Window;

use crate::error::Result;
use crate::ir::{Graph, NodeId, Op, Value};
use crate::spirv::Builder;
use crate::target::Target;
use emitter::Emitter;
use index::Indices;
use shader::{Mode, Shader};

/// The compiler's name for a piece of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub usize);

/// How the threads of a kernel are organised.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    /// Each element of the outputs is computed by itself.
    Loop,
    /// The outputs are an elementwise function of this matrix product.
    Matmul(NodeId),
    /// The outputs are an elementwise function of a softmax times a matrix.
    Attention(Attention),
    /// Reductions over the rows of `[rows, columns]`, in order. The outputs have an element for each row,
    /// or one for each row and column.
    Rows { rows: usize, columns: usize, reductions: Vec<NodeId> },
    /// An update, scatter, scan or merge, whose results are the outputs.
    Single(NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attention {
    /// The product of the softmax, `[queries, keys]`, and the values.
    pub output: Oriented,
    /// What the softmax is of, as `[batch, queries, keys]`.
    pub logits: Value,
    /// The product of queries and keys, when the logits are computed from it in the kernel.
    pub scores: Option<Oriented>,
}

/// The work of one kernel. Whatever lies between its inputs and its outputs is computed inside.
pub struct Task<'g> {
    pub graph: &'g Graph,
    pub form: Form,
    /// Where the outputs have each element of the form's product.
    pub placement: Placement,
    pub inputs: FxHashMap<Value, Window>,
    pub outputs: Vec<(Value, BufferId)>,
    /// Arithmetic operations, roughly.
    pub flops: u64,
}

impl Task<'_> {
    pub fn read_buffers(&self) -> impl Iterator<Item = BufferId> {
        self.inputs.values().map(|window| window.buffer)
    }

    /// The longest loop that one thread makes, when no team shares it.
    pub fn serial_steps(&self) -> usize {
        match &self.form {
            Form::Rows { columns, reductions, .. } => columns * (reductions.len() + 1),
            Form::Matmul(node) | Form::Single(node) => match self.graph.node(*node).op {
                Op::Matmul(shape) => shape.depth,
                Op::Scan { length, .. } => length,
                _ => 1,
            },
            _ => 1,
        }
    }

    /// How many elements its threads go through.
    pub fn elements(&self) -> usize {
        let output = self.outputs[0].0;
        let node = self.graph.node(output.node);
        match (&self.form, &node.op) {
            (Form::Rows { rows, columns, .. }, _) => rows * columns,
            (_, Op::Update(_) | Op::Scatter { .. }) => self.graph.ty(node.operands[node.types.len()]).count(),
            _ => self.graph.ty(output).count(),
        }
    }
}

pub fn generate(task: &Task<'_>, target: &Target) -> Result<Generated> {
    let attempt = |mode| {
        let code = Builder::new(target);
        let shader = Shader::new(&code, task.outputs.iter().map(|output| output.1).collect(), mode);
        emit(task, &shader);
        (target.quirks.iteration_limit.is_none_or(|limit| code.iterations() <= limit.into()), shader.finish())
    };
    match attempt(Mode::Fastest) {
        (true, generated) => generated,
        (false, _) => attempt(Mode::FewestTrips).1,
    }
}

fn emit<'c>(task: &Task<'_>, shader: &Shader<'c>) {
    let indices = Indices::default();
    let emitter = Emitter::new(task, shader, &indices);
    match &task.form {
        Form::Loop => elementwise::map(&emitter),
        Form::Matmul(node) => matmul::emit(&emitter, *node),
        Form::Attention(attention) => matmul::attention::emit(&emitter, attention),
        Form::Rows { rows, columns, reductions } => reduce::emit(&emitter, *rows, *columns, reductions),
        Form::Single(id) => {
            let node = task.graph.node(*id);
            match &node.op {
                Op::Update(view) => elementwise::update(&emitter, node, view),
                Op::Scatter { collisions, combiner } => scatter::emit(&emitter, node, *collisions, combiner),
                Op::Scan { length, inner, combiner } => scan::emit(&emitter, node, *length, *inner, combiner),
                Op::Merge { length, tile, comparator } => {
                    merge::emit(&emitter, node, *length, *tile, comparator)
                }
                op => unreachable!("{} has no kernel", op.name()),
            }
        }
    }
}
