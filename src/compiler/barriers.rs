//! Puts a barrier before each step that conflicts with one since the last barrier, and nowhere else.

use std::collections::BTreeMap;

use crate::plan::{Binding, Range, Space, Step};

pub fn with_barriers(steps: Vec<Step>) -> Vec<Step> {
    let (mut read, mut written) = (Coverage::default(), Coverage::default());
    let mut ordered = Vec::with_capacity(2 * steps.len());
    for step in steps {
        let bindings = match &step {
            Step::Dispatch(dispatch) => &dispatch.bindings[..],
            &Step::Copy { from, to } => {
                &[Binding { range: from, written: false }, Binding { range: to, written: true }]
            }
            _ => &[],
        };
        let conflicts = bindings.iter().any(|binding| {
            written.overlaps(binding.range) || (binding.written && read.overlaps(binding.range))
        });
        if conflicts {
            ordered.push(Step::Barrier);
        }
        // The other kinds of step are barriers themselves.
        if conflicts || !matches!(step, Step::Dispatch(_) | Step::Copy { .. }) {
            (read, written) = Default::default();
        }
        bindings
            .iter()
            .for_each(|binding| if binding.written { &mut written } else { &mut read }.add(binding.range));
        ordered.push(step);
    }
    ordered
}

/// The ends of ranges by their starts. Live buffers are equal or apart, and reuse brings a barrier.
#[derive(Default)]
struct Coverage(BTreeMap<(Space, u64), u64>);

impl Coverage {
    fn overlaps(&self, range: Range) -> bool {
        let mut before_its_end = self.0.range((range.space, 0)..(range.space, range.offset + range.size));
        before_its_end.next_back().is_some_and(|(_, &end)| end > range.offset)
    }

    fn add(&mut self, range: Range) {
        self.0.insert((range.space, range.offset), range.offset + range.size);
    }
}
