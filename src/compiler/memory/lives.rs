//! When each buffer is alive.

use crate::compiler::schedule::{Item, Loop, Persistent, Schedule};
use crate::kernels::BufferId;

/// The first and the last moment at which a buffer is used.
pub type Span = (usize, usize);

/// By buffer; `None` for one that is never used.
pub fn spans(schedule: &Schedule<'_>) -> Vec<Option<Span>> {
    let mut lives = Lives { spans: vec![None; schedule.buffers.len()], clock: 0 };
    lives.visit(&schedule.items);
    lives.spans
}

struct Lives {
    spans: Vec<Option<Span>>,
    clock: usize,
}

impl Lives {
    /// Gives the buffers that the items use.
    fn visit(&mut self, items: &[Item<'_>]) -> Vec<BufferId> {
        let mut all = Vec::new();
        for item in items {
            self.clock += 1;
            let start = self.clock;
            let used = match item {
                Item::Kernel(..) | Item::Copy { .. } | Item::Bundle(..) => {
                    item.accesses().unwrap_or_default().concat()
                }
                Item::Send { data, .. } | Item::Receive { data, .. } => vec![*data],
                Item::Exchange { from, to, .. } => vec![*from, *to],
                Item::Case { index, branches } => {
                    self.touch(*index);
                    all.push(*index);
                    all.extend(branches.iter().flat_map(|branch| self.visit(branch)));
                    Vec::new()
                }
                Item::Loop(Loop { condition, predicate, body, persistent, .. }) => {
                    let own = persistent.iter().flat_map(Persistent::own_buffers);
                    own.clone().for_each(|buffer| self.touch(buffer));
                    let mut inside = self.visit(condition);
                    self.touch(*predicate);
                    inside.extend(self.visit(body));
                    // What comes from before the loop is needed again on the next trip.
                    inside.retain(|buffer| self.spans[buffer.0].is_some_and(|(first, _)| first < start));
                    inside.extend(own.chain([*predicate]));
                    inside
                }
            };
            used.iter().for_each(|&buffer| self.touch(buffer));
            all.extend(used);
        }
        all
    }

    fn touch(&mut self, buffer: BufferId) {
        self.spans[buffer.0].get_or_insert((self.clock, self.clock)).1 = self.clock;
    }
}
