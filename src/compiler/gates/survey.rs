//! Which loops and branches the device decides. The others need the host, or cost less with a read-back.

use crate::plan::Step;
use crate::target::{Family, Target};

/// Beside a trip or a skipped branch of more dispatches than this, a read-back is cheap.
const MOST_DISPATCHES: u64 = 128;
/// How many dispatches a CPU driver starts in the time of a read-back.
const DISPATCHES_PER_READ_BACK: f64 = 2.25;

pub fn suits_a_region(step: &Step, target: &Target) -> bool {
    match step {
        // It seldom needs a second dispatch.
        _ if step.is_persistent_loop() => false,
        Step::While { .. } => Survey::of_step(step, target).is_some(),
        // The host must see a loop end in any case.
        Step::Case { .. } => Survey::of_step(step, target).is_some_and(|survey| survey.loops == Loops::None),
        _ => false,
    }
}

/// What steps amount to once they are gated.
#[derive(Clone, Copy, Default)]
struct Survey {
    dispatches: u64,
    loops: Loops,
    /// The time that a CPU driver loses, in read-backs. Its copy command is a memcpy, far quicker than a kernel.
    loss: f64,
}

/// The largest kind of data-dependent loop among some steps.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Loops {
    #[default]
    None,
    Persistent,
    Large,
}

impl Survey {
    /// `None` where the host must take part.
    fn of(steps: &[Step], target: &Target) -> Option<Self> {
        let mut total = Self::default();
        for (index, step) in steps.iter().enumerate() {
            total = total.then(Self::of_step(step, target)?);
            // Neighbouring copies share a kernel.
            if matches!(step, Step::Copy { .. }) && !matches!(steps[..index].last(), Some(Step::Copy { .. }))
            {
                total.loss += 1.0 / DISPATCHES_PER_READ_BACK;
            }
        }
        Some(total)
    }

    fn of_step(step: &Step, target: &Target) -> Option<Self> {
        let (one, costs) = (Self { dispatches: 1, ..Self::default() }, &target.costs);
        // Gating a decision saves one read-back.
        let pays = |loss: f64| target.family == Family::Gpu || loss <= 1.0;
        match step {
            Step::Dispatch(_) => Some(one),
            Step::Copy { to, .. } => Some(Self {
                loss: costs.bytes(2 * to.size).0 / costs.dispatch().0 / DISPATCHES_PER_READ_BACK,
                ..one
            }),
            &Step::Repeat { count, ref body } => {
                // Its trips are laid out one after another, so it cannot wait for a loop inside it.
                let trip = Self::of(body, target).filter(|trip| trip.loops == Loops::None)?;
                let dispatches = trip.dispatches.saturating_mul(count);
                Some(Self { dispatches, loss: trip.loss * count as f64, ..trip })
            }
            Step::While { condition, body, .. } => {
                let condition = Self::of(condition, target)?;
                let trip = Self::of(body, target)?.then(condition);
                // Each further pass of an inner loop skips the whole trip.
                let most =
                    if trip.loops == Loops::Large { target.skips_per_read_back() } else { MOST_DISPATCHES };
                let loops = if step.is_persistent_loop() { Loops::Persistent } else { Loops::Large };
                (trip.dispatches <= most && pays(trip.loss)).then_some(Self {
                    loops,
                    loss: 0.0,
                    ..condition.then(trip)
                })
            }
            Step::Case { branches, .. } => {
                let branches: Vec<_> =
                    branches.iter().map(|it| Self::of(it, target)).collect::<Option<_>>()?;
                let all = branches.iter().copied().fold(Self::default(), Self::then);
                let suits = |taken: &Self| {
                    let skipped = all.dispatches - taken.dispatches;
                    skipped <= MOST_DISPATCHES
                        && pays(taken.loss + skipped as f64 / target.skips_per_read_back() as f64)
                };
                (all.dispatches < u64::MAX && branches.iter().all(suits)).then_some(Self { loss: 0.0, ..all })
            }
            Step::Barrier
            | Step::Batches { .. }
            | Step::Send { .. }
            | Step::Receive { .. }
            | Step::Exchange { .. } => None,
        }
    }

    fn then(self, next: Self) -> Self {
        Self {
            dispatches: self.dispatches.saturating_add(next.dispatches),
            loops: self.loops.max(next.loops),
            loss: self.loss + next.loss,
        }
    }
}
