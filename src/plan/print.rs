//! The text form of a plan, for dumps.

use std::fmt::{self, Display, Formatter};

use super::{Plan, Range, Space, Step};

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} kernels, {} constants, arenas of {:?} bytes",
            self.kernels.len(),
            self.constants.len(),
            self.arenas
        )?;
        write_steps(f, &self.steps, 0)
    }
}

fn write_steps(f: &mut Formatter<'_>, steps: &[Step], indent: usize) -> fmt::Result {
    for step in steps {
        write!(f, "{:indent$}", "")?;
        match step {
            Step::Dispatch(dispatch) => {
                write!(f, "dispatch kernel{} {:?}", dispatch.kernel, dispatch.workgroups)?;
                if let Some(gate) = dispatch.gate {
                    write!(f, " if {gate}:")?;
                }
                for binding in &dispatch.bindings {
                    write!(f, " {}{}", if binding.written { "->" } else { "" }, binding.range)?;
                }
                if !dispatch.sizes.is_empty() {
                    write!(f, " sizes {:?}", dispatch.sizes)?;
                }
                writeln!(f, "  // {}", dispatch.label)?;
            }
            Step::Copy { from, to } => writeln!(f, "copy {from} ->{to}")?,
            Step::Barrier => writeln!(f, "barrier")?,
            Step::Repeat { count, .. } => writeln!(f, "repeat {count}")?,
            Step::While { predicate, .. } => writeln!(f, "while {predicate}")?,
            Step::Batches { running, .. } => writeln!(f, "batches while {running}")?,
            Step::Case { index, .. } => writeln!(f, "case {index}")?,
            Step::Send { channel, data } => writeln!(f, "send {channel} {data}")?,
            Step::Exchange { routes, from, to } => {
                writeln!(f, "exchange {} pieces for {} {from} ->{to}", routes.pieces, routes.taken())?
            }
            Step::Receive { channel, data } => writeln!(f, "receive {channel} ->{data}")?,
        }
        for block in step.blocks() {
            writeln!(f, "{:indent$}  -", "")?;
            write_steps(f, block, indent + 4)?;
        }
    }
    Ok(())
}

impl Display for Range {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (name, number) = match self.space {
            Space::Argument(number) => ("argument", number),
            Space::Result(number) => ("result", number),
            Space::Arena(number) => ("arena", number),
            Space::Constant(number) => ("constant", number),
            Space::Gates => return write!(f, "gates[{}+{}]", self.offset, self.size),
        };
        write!(f, "{name}{number}[{}+{}]", self.offset, self.size)
    }
}
