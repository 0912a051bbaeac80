//! Counts what one run does, for `cost_analysis`.
//!
//! In `y = f(x); while c(y) { y = g(y) }` the total is `f + c + g`, and each further trip adds `c + g`.

use super::schedule::Item;
use crate::plan::{Step, Tally, Work};

/// `steps` are the items as they are before gating, which repeats conditions and inner loops.
pub fn count(items: &[Item<'_>], steps: &[Step]) -> Work {
    let mut work = Work::default();
    count_arithmetic(items, Times::ONCE, &mut work);
    count_steps(steps, Times::ONCE, &mut work);
    work
}

/// How often something runs.
#[derive(Clone, Copy)]
struct Times {
    count: u64,
    is_data_dependent: bool,
}

impl Times {
    const ONCE: Self = Self { count: 1, is_data_dependent: false };

    fn in_loop(self, trips: Option<u64>) -> Self {
        let is_data_dependent = self.is_data_dependent || trips.is_none();
        Self { count: self.count.saturating_mul(trips.unwrap_or(1)), is_data_dependent }
    }

    fn add(self, amount: u64, tally: &mut Tally) {
        let amount = amount.saturating_mul(self.count);
        tally.total = tally.total.saturating_add(amount);
        if self.is_data_dependent {
            tally.per_trip = tally.per_trip.saturating_add(amount);
        }
    }
}

/// Counts from the items, since a persistent kernel does not show its loops in the plan.
fn count_arithmetic(items: &[Item<'_>], times: Times, work: &mut Work) {
    for item in items {
        match item {
            Item::Kernel(task, _) => times.add(task.flops(), &mut work.flops),
            Item::Bundle(members, _) => count_arithmetic(members, times, work),
            Item::Loop(it) => {
                if it.trips.is_none() {
                    work.data_dependent_loops += 1;
                    count_arithmetic(&it.condition, times.in_loop(None), work);
                }
                count_arithmetic(&it.body, times.in_loop(it.trips), work);
            }
            Item::Case { branches, .. } => branches.iter().for_each(|it| count_arithmetic(it, times, work)),
            Item::Copy { .. } | Item::Send { .. } | Item::Receive { .. } | Item::Exchange { .. } => {}
        }
    }
}

fn count_steps(steps: &[Step], times: Times, work: &mut Work) {
    for step in steps {
        let inside = match *step {
            Step::Repeat { count, .. } => times.in_loop(Some(count)),
            Step::While { .. } if !step.is_persistent_loop() => times.in_loop(None),
            _ => times,
        };
        times.add(matches!(step, Step::Dispatch(_)).into(), &mut work.dispatches);
        if let Step::Exchange { routes, from, .. } = step {
            let piece_bytes = from.size / routes.pieces as u64;
            times.add(piece_bytes * routes.most_received() as u64, &mut work.received_bytes);
        }
        step.blocks().into_iter().for_each(|block| count_steps(block, inside, work));
    }
}
