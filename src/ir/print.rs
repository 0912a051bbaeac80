//! The text form of graphs, for dumps and for the verifier's messages. Nothing reads it back.

use std::fmt::{self, Display, Formatter};

use super::{Graph, MatmulShape, Node, Op, Program, Value};

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "program {}\n{}", self.name, self.graph)
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (id, node) in self.nodes() {
            writeln!(f, "%{} = {node}", id.0)?;
            for graph in node.op.graphs() {
                for (number, line) in graph.to_string().lines().enumerate() {
                    writeln!(f, "  {} {line}", if number == 0 { '-' } else { ' ' })?;
                }
            }
        }
        writeln!(f, "return {}", Commas(self.results()))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.op {
            Op::Map(op) => write!(f, "{op:?}")?,
            Op::Splat(bits) => write!(f, "Splat({bits:#x})")?,
            Op::View(view) => write!(f, "{view:?}")?,
            op => write!(f, "{op:?}")?,
        }
        write!(f, " ({}) : {}", Commas(&self.operands), Commas(&self.types))?;
        self.location.iter().try_for_each(|location| write!(f, "  // {location}"))
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.node.0)?;
        if self.result > 0 { write!(f, "#{}", self.result) } else { Ok(()) }
    }
}

impl Display for MatmulShape {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}x{}", self.batch, self.rows, self.columns, self.depth)
    }
}

/// Displays items with commas between them.
pub struct Commas<'a, T>(pub &'a [T]);

impl<T: Display> Display for Commas<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, item) in self.0.iter().enumerate() {
            write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
        }
        Ok(())
    }
}
