//! Finds the piece of each part of a loop's state that a cohort needs, and how the cohort knows when to stop.

use std::collections::BTreeMap;

use super::frozen::{frozen_parts, pending_instances};
use super::split::{Piece, Pieces, Search, Split, axes_of_size};
use crate::ir::{Node, Op, Value};

pub struct SplitLoop<'g> {
    /// The parts that are needed.
    pub state: BTreeMap<usize, Piece>,
    /// What it needs of the operands that it does not change.
    pub captured: Pieces,
    pub condition: Split<'g>,
    /// The cohort goes on while any element of this holds.
    pub test: (Value, Piece),
    pub body: Split<'g>,
}

impl<'g> SplitLoop<'g> {
    /// `state` has the parts that are asked for. `fixed` says of each operand whether it is the same on every
    /// trip of the loops around this one.
    pub fn of(
        node: &'g Node,
        fixed: &[bool],
        mut state: BTreeMap<usize, Piece>,
        instances: usize,
        search: &Search,
    ) -> Option<Self> {
        let Op::While { condition: whole_condition, body: whole_body } = &node.op else { return None };
        let fixed: Vec<_> =
            (0..fixed.len()).map(|index| fixed[index] && whole_body.passes_through(index)).collect();
        let pending = pending_instances(whole_condition).and_then(|pending| {
            Some((pending, axes_of_size(&whole_condition.ty(pending).dims, instances).next()?))
        });
        let test =
            pending.map_or((whole_condition.results()[0], None), |(pending, axis)| (pending, Some(axis)));
        let condition = Split::of(whole_condition, &fixed, [test], instances, search)?;

        loop {
            let wanted = state.iter().map(|(&part, &piece)| (whole_body.results()[part], piece));
            let body = Split::of(whole_body, &fixed, wanted, instances, search)?;
            let (known, mut captured) = (state.len(), Pieces::new());
            for &(index, piece) in condition.parameters.union(&body.parameters) {
                if whole_body.passes_through(index) {
                    captured.insert((index, piece));
                } else if *state.entry(index).or_insert(piece) != piece {
                    return None;
                }
            }
            if state.len() > known {
                continue;
            }
            // A cohort that stops early must miss nothing.
            let frozen = pending.map(|(pending, _)| frozen_parts(whole_condition, pending, whole_body));
            let may_stop = frozen.is_none_or(|frozen| {
                state.keys().all(|&part| frozen[part] || whole_body.passes_through(part))
            });
            return may_stop.then_some(Self { state, captured, condition, test, body });
        }
    }

    pub fn widest(&self) -> usize {
        self.condition.widest().max(self.body.widest())
    }
}
