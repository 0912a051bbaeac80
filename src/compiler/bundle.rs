//! Gives small kernels that do not depend on each other one dispatch.
//!
//! A decoder's query, key and value products become one, and so do the updates of its two caches. Each
//! small item moves up to the earliest bundle that it can join without passing anything that it conflicts with.
//! One that finds none, as the gradient of a bias may not, moves down instead.

use super::labels::bundle_label;
use super::schedule::{Buffer, Item, Schedule, as_stages};
use super::select::{Feedback, fits};
use crate::kernels::gemm::Tiling;
use crate::kernels::{BufferId, Template, bundle};
use crate::spirv::Dialect;
use crate::target::{Cost, Target};

const MOST_MEMBERS: usize = 6;
/// How many places an item may move. Further would keep its buffers alive for longer.
const REACH: usize = 12;
/// The same for a copy. That of an argument conflicts with nothing before it, so with a longer reach several
/// layers' caches would be copied, and alive, at once.
const COPY_REACH: usize = 4;
/// An item is small if it takes no longer than starting this many dispatches.
const MOST_DISPATCHES: f64 = 16.0;

pub fn bundle<'g>(mut schedule: Schedule<'g>, target: &Target, feedback: &Feedback) -> Schedule<'g> {
    Bundler { buffers: &schedule.buffers, target, feedback }.visit(&mut schedule.items);
    schedule
}

struct Bundler<'a> {
    buffers: &'a [Buffer],
    target: &'a Target,
    feedback: &'a Feedback,
}

impl Bundler<'_> {
    fn visit(&self, items: &mut Vec<Item<'_>>) {
        for item in items.iter_mut() {
            match item {
                Item::Case { branches, .. } => branches.iter_mut().for_each(|branch| self.visit(branch)),
                Item::Loop(it) if it.persistent.is_none() => {
                    [&mut it.condition, &mut it.body].into_iter().for_each(|items| self.visit(items))
                }
                _ => {}
            }
        }
        let moved_up = self.gather(items.drain(..).map(|item| vec![item]));
        for members in self.gather(moved_up.into_iter().rev()).into_iter().rev() {
            match self.configure(&members) {
                Some(config) => items.push(Item::Bundle(members, config)),
                None => items.extend(members),
            }
        }
    }

    /// Moves each small item that is alone towards the start, as far as the last place that it can join.
    fn gather<'g>(&self, given: impl Iterator<Item = Vec<Item<'g>>>) -> Vec<Vec<Item<'g>>> {
        let mut places: Vec<Vec<Item<'g>>> = Vec::new();
        for members in given {
            let (item, moves) = (&members[0], members.len() == 1 && self.is_small(&members[0]));
            let reach = if matches!(item, Item::Copy { .. }) { COPY_REACH } else { REACH };
            let passed = places.iter_mut().rev().take(reach);
            let passed =
                passed.take_while(|others| moves && others.iter().all(|other| are_independent(other, item)));
            match passed.filter(|others| self.can_join(others, item)).last() {
                Some(others) => others.extend(members),
                None => places.push(members),
            }
        }
        places
    }

    /// Tiles need a workgroup of just their size. The other templates take any that is large enough.
    fn is_small(&self, item: &Item<'_>) -> bool {
        let takes_any_workgroup = |template| match template {
            Template::LinearAlgebra(config) => config.crew == 1,
            Template::Gemm(config) => matches!(config.tiling, Tiling::Gemv(_)),
            // Shared memory would be taken from every member's workgroups.
            Template::Fft(config) => config.lines.is_none(),
            Template::Sort(config) => config.blocks.is_none(),
            Template::Attention(_) | Template::Scatter(_) => false,
            _ => true,
        };
        let cost = match item {
            Item::Kernel(task, cost) if takes_any_workgroup(task.config.template) => *cost,
            Item::Copy { to, .. } => self.target.costs.bytes(2 * self.buffers[to.0].bytes),
            _ => Cost(f64::INFINITY),
        };
        cost <= self.target.costs.dispatch() * MOST_DISPATCHES
    }

    fn can_join(&self, others: &[Item<'_>], item: &Item<'_>) -> bool {
        let agrees =
            |other: &Item<'_>| dialect(other).zip(dialect(item)).is_none_or(|(theirs, own)| theirs == own);
        others.len() < MOST_MEMBERS && self.is_small(&others[0]) && others.iter().all(agrees)
    }

    /// `None` where the members are better off apart. Copies alone need no kernel.
    fn configure(&self, members: &[Item<'_>]) -> Option<bundle::Config> {
        let sizes = members.iter().filter_map(|member| Some(member.task()?.config.workgroup_size));
        let config = bundle::Config {
            workgroup_size: sizes.max().filter(|_| members.len() > 1)?,
            dialect: members.iter().find_map(dialect).unwrap_or(Dialect::usual(self.target)),
        };
        let stages = as_stages(members, self.buffers)?;
        let subgroup_size =
            config.dialect.subgroup_size.filter(|_| members.iter().any(|it| dialect(it).is_some()));
        let usage = || bundle::measure(&stages, config, self.target);
        let is_refused = self.feedback.refused.contains(&bundle_label(members));
        (!is_refused && fits(self.target, config.workgroup_size, subgroup_size, usage)).then_some(config)
    }
}

/// The dialect of a kernel that uses subgroups. Any other member can take the bundle's.
fn dialect(item: &Item<'_>) -> Option<Dialect> {
    item.task().filter(|task| task.config.template.uses_subgroups()).map(|task| task.config.dialect)
}

fn are_independent(earlier: &Item<'_>, later: &Item<'_>) -> bool {
    let writes_to = |written: &[BufferId], others: &[BufferId]| written.iter().any(|it| others.contains(it));
    earlier.accesses().zip(later.accesses()).is_some_and(|([read, written], [later_read, later_written])| {
        !writes_to(&written, &later_read)
            && !writes_to(&written, &later_written)
            && !writes_to(&later_written, &read)
    })
}
