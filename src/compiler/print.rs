//! The text of each pass's result, for dumps and file tests.

use std::fmt::{self, Display, Formatter};

use super::memory::Allocation;
use super::nest::Nest;
use super::order::{Block, Step};
use super::schedule::{Item, Role, Schedule};
use super::select::Selection;
use crate::ir::Commas;
use crate::kernels::BufferId;

fn write_inner(f: &mut Formatter<'_>, inner: &dyn Display) -> fmt::Result {
    let text = inner.to_string();
    let mut lines = text.lines().enumerate();
    lines.try_for_each(|(number, line)| writeln!(f, "  {} {line}", if number == 0 { '-' } else { ' ' }))
}

impl<G: Display> Display for Nest<'_, G> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.groups.iter().try_for_each(|group| writeln!(f, "{group}"))?;
        for (id, inner) in &self.control {
            writeln!(f, "{} = {}", id.result(0), self.graph.node(*id).op.name())?;
            inner.iter().try_for_each(|nest| write_inner(f, nest))?;
        }
        Ok(())
    }
}

impl Display for Selection<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.group)?;
        self.candidate.kernels.iter().try_for_each(|(config, _)| write!(f, "\n    {config}"))
    }
}

impl Display for Block<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for step in &self.steps {
            match step {
                Step::Compute(selection) => writeln!(f, "{}", selection.group)?,
                Step::Control(id, blocks) => {
                    writeln!(f, "{} = {}", id.result(0), self.graph.node(*id).op.name())?;
                    blocks.iter().try_for_each(|block| write_inner(f, block))?;
                }
            }
        }
        Ok(())
    }
}

impl Display for Schedule<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (number, buffer) in self.buffers.iter().enumerate() {
            write!(f, "{}: {} bytes, ", BufferId(number), buffer.bytes)?;
            match buffer.role {
                Role::Argument(index) => writeln!(f, "argument {index}"),
                Role::Result { index, .. } => writeln!(f, "result {index}"),
                Role::Temporary => writeln!(f, "temporary"),
                Role::Constant(..) => writeln!(f, "constant"),
            }?;
        }
        Items(&self.items).fmt(f)
    }
}

struct Items<'a>(&'a [Item<'a>]);

impl Display for Items<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|item| match item {
            Item::Kernel(task, cost) => {
                let (mut read, written) =
                    (task.read().collect::<Vec<_>>(), task.written().collect::<Vec<_>>());
                read.sort_unstable();
                let (config, time) = (task.config, cost.nanoseconds());
                writeln!(f, "{} <- {}: {config}; about {time} ns", Commas(&written), Commas(&read))
            }
            Item::Copy { from, to } => writeln!(f, "{to} <- {from}: copy"),
            Item::Bundle(members, config) => {
                writeln!(f, "bundle of {} threads", config.workgroup_size)?;
                write_inner(f, &Items(members))
            }
            Item::Loop(it) => {
                write!(f, "{} {}", if it.is_parallel { "parallel" } else { "while" }, it.predicate)?;
                it.persistent.iter().try_for_each(|it| write!(f, ": {}", it.config))?;
                writeln!(f)?;
                [&it.condition, &it.body].into_iter().try_for_each(|items| write_inner(f, &Items(items)))
            }
            Item::Case { index, branches } => {
                writeln!(f, "case {index}")?;
                branches.iter().try_for_each(|items| write_inner(f, &Items(items)))
            }
            Item::Send { channel, data } => writeln!(f, "send {data} on {channel}"),
            Item::Exchange { from, to, .. } => writeln!(f, "{to} <- {from}: exchange"),
            Item::Receive { channel, data } => writeln!(f, "receive {data} on {channel}"),
        })
    }
}

impl Display for Allocation<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.ranges
            .iter()
            .enumerate()
            .try_for_each(|(number, range)| writeln!(f, "{}: {range}", BufferId(number)))
    }
}
