//! What a caller needs in order to time kernel variants on a device, and so fill in `Target::tuned`.

use super::legalize::legalize;
use crate::error::Result;
use crate::ir::{Builder, Element, Graph, MatmulShape, MemoryKind, Op, Port, Program, Signature, TensorType};
use crate::kernels::{is_tiled, variant_count};
use crate::plan::Plan;
use crate::target::Target;

/// The work below which all variants take about as long, and the memory that a trial may use.
const LEAST_MULTIPLICATIONS: usize = 1 << 24;
const MOST_BYTES: u64 = 1 << 28;

/// The shapes of the program's matrix products that are worth timing, each once.
pub fn tunable_shapes(program: &Program, target: &Target) -> Result<Vec<MatmulShape>> {
    let mut shapes = Vec::new();
    collect(&legalize(&program.graph, target)?, &mut shapes);
    Ok(shapes)
}

/// A plan for each variant, in order. All have one signature, and any arguments will do.
pub fn trial_plans(shape: MatmulShape, target: &Target) -> Result<Vec<Plan>> {
    let ([left, right, result], builder) = (types(shape), Builder::default());
    let operands = [builder.parameter(0, left.clone())?, builder.parameter(1, right.clone())?];
    let product = builder.node(Op::Matmul(shape), &operands, vec![result.clone()])?;
    let port = |ty| Port { ty, memory: MemoryKind::Device };
    let signature = Signature {
        parameters: vec![port(left), port(right)],
        results: vec![port(result)],
        donations: Vec::new(),
    };
    let graph = builder.finish(&product)?;
    let plan = |variant| {
        super::plan(&graph, &signature, &Target { tuned: vec![(shape, variant)], ..target.clone() })
    };
    (0..variant_count(target)).map(plan).collect()
}

fn collect(graph: &Graph, shapes: &mut Vec<MatmulShape>) {
    for (_, node) in graph.nodes() {
        if let Op::Matmul(shape) = node.op
            && node.types[0].element == Element::F32
            && is_tiled(shape)
            && node.types[0].count().saturating_mul(shape.depth) >= LEAST_MULTIPLICATIONS
            && types(shape).iter().all(|ty| ty.bytes() <= MOST_BYTES)
            && !shapes.contains(&shape)
        {
            shapes.push(shape);
        }
        node.op.graphs().iter().for_each(|graph| collect(graph, shapes));
    }
}

fn types(MatmulShape { batch, rows, columns, depth }: MatmulShape) -> [TensorType; 3] {
    [[batch, rows, depth], [batch, depth, columns], [batch, rows, columns]]
        .map(|dims| TensorType::new(Element::F32, &dims))
}
