//! Teams: threads that share out one job, and pool their results by shuffles and shared memory.
//!
//! A team of 64 in subgroups of 32 pools a sum with five shuffles, and then one exchange in shared memory.

use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashSet;

use super::emitter::Emitter;
use crate::index::{Index, Variation, Within};
use crate::ir::TensorType;
use crate::spirv::{self, Scalar};

/// The most values that a team exchanges through shared memory at once.
const MAX_EXCHANGED: usize = 4;

/// Threads that work on one job. A workgroup holds several teams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Team {
    /// A power of two.
    pub size: usize,
    /// Whether neighbouring threads are in one team, rather than on neighbouring jobs.
    pub adjacent: bool,
}

/// One thread's place in its team.
pub(super) struct Member<'t, 'c> {
    /// Spare teams repeat some job, so that they reach every barrier, and store nothing.
    pub job: Index<'t>,
    /// The test that the team is not spare, or `None` if no team is.
    pub has_job: Option<Within<'t>>,
    pub rank: Index<'t>,
    size: usize,
    /// How many threads apart the members are.
    spacing: usize,
    /// The thread's number in its workgroup.
    local: spirv::Value<'c>,
}

/// The most shared memory that pooling takes, for `count` tuples at a time of each of these types.
pub fn pooling_bytes<'a>(
    workgroup_size: usize,
    tuples: impl Iterator<Item = &'a [TensorType]>,
    count: usize,
) -> usize {
    let arrays = tuples.flat_map(|types| {
        let at_once = count.min(tuples_at_once(types.len())) * types.len();
        types.iter().map(|ty| ty.element).cycle().take(at_once).enumerate()
    });
    let arrays: FxHashSet<_> = arrays.collect();
    arrays.iter().map(|(_, element)| element.bytes().max(4) * workgroup_size).sum()
}

fn tuples_at_once(width: usize) -> usize {
    (MAX_EXCHANGED / width).max(1)
}

impl<'t> Member<'t, '_> {
    /// Splits a team of neighbours into smaller ones. Gives the number of its own, and its place there.
    pub fn in_teams_of(&self, size: usize) -> (Index<'t>, Self) {
        let (team, rank) = self.rank.divide(size);
        (team, Self { rank, size, ..*self })
    }

    /// Its place among every `spacing`th member of a team of neighbours.
    pub fn among_every(&self, spacing: usize) -> Self {
        Self { rank: self.rank.divide(spacing).0, size: self.size / spacing, spacing, ..*self }
    }
}

impl Team {
    pub const SOLO: Self = Self { size: 1, adjacent: true };
}

impl Display for Team {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match (self.size, self.adjacent) {
            (1, _) => Ok(()),
            (size, true) => write!(f, ", teams of {size}"),
            (size, false) => write!(f, ", interleaved teams of {size}"),
        }
    }
}

impl<'t, 'c> Emitter<'t, 'c> {
    pub(super) fn teams(&self, jobs: usize, team: Team, body: impl FnOnce(&Member<'t, 'c>)) {
        if team.size == 1 {
            let (rank, local) = (self.indices.constant(0), self.code.u32(0));
            return self
                .threads(jobs, |job| body(&Member { job, has_job: None, rank, size: 1, spacing: 1, local }));
        }
        let size = self.shader.workgroup_size;
        let teams = size / team.size;
        let count = jobs.div_ceil(teams);
        let in_workgroup = |workgroup: Index<'t>| {
            let local = self.subgroup_ordered_number();
            let (high, low) = self.index(local, size).divide(if team.adjacent { team.size } else { teams });
            let (slot, rank, spacing) = if team.adjacent { (high, low, 1) } else { (low, high, teams) };
            let (job, has_job) = (workgroup * teams + slot).confine(jobs);
            body(&Member { job, has_job, rank, size: team.size, spacing, local });
        };
        match self.sizes_vary() && teams > 1 {
            true => {
                self.numbered_workgroups(count, |it| in_workgroup(self.tile_index(it, count, Variation::Any)))
            }
            false => self.workgroups(count, in_workgroup),
        }
    }

    /// Gives every member the combination of all members' tuples, for each tuple in the list.
    /// With `ordered`, those of lower rank are always on the left.
    pub(super) fn pool(
        &self,
        member: &Member<'t, 'c>,
        tuples: &mut [Vec<Scalar<'c>>],
        ordered: bool,
        combine: impl Fn(&[Scalar<'c>], &[Scalar<'c>]) -> Vec<Scalar<'c>>,
    ) {
        let lanes = self.subgroup_size();
        let (mut distance, end) = (member.spacing as u32, (member.spacing * member.size) as u32);
        while distance < end.min(lanes.unwrap_or(1)) {
            for tuple in tuples.iter_mut() {
                let others: Vec<_> = tuple.iter().map(|own| own.shuffle_xor(distance)).collect();
                *tuple = combine(tuple, &others);
            }
            distance *= 2;
        }
        let shuffled_bits = distance - member.spacing as u32;
        if ordered && shuffled_bits != 0 {
            // Only the first member in the subgroup has had the lower rank on the left every time.
            let first = self.code.subgroup_lane() & !shuffled_bits;
            tuples.iter_mut().flatten().for_each(|scalar| *scalar = scalar.shuffle(first));
        }
        let width = tuples[0].len();
        while distance < end {
            let partners = (end / distance).min(8);
            let first = member.local & !((partners - 1) * distance);
            for batch in tuples.chunks_mut(tuples_at_once(width)) {
                let scalars = batch.iter().flatten().enumerate();
                let arrays: Vec<_> = scalars
                    .map(|(number, scalar)| (self.shader.exchange(scalar.element(), number), *scalar))
                    .collect();
                arrays.iter().for_each(|(array, scalar)| array.store(member.local, *scalar));
                self.code.barrier();
                for (tuple, arrays) in batch.iter_mut().zip(arrays.chunks(width)) {
                    let of = |partner: u32| {
                        arrays
                            .iter()
                            .map(|(array, _)| array.load(first + partner * distance))
                            .collect::<Vec<_>>()
                    };
                    *tuple = (1..partners).fold(of(0), |pooled, partner| combine(&pooled, &of(partner)));
                }
                self.code.barrier();
            }
            distance *= partners;
        }
    }

    /// Whether this is the one member that stores the team's result.
    pub(super) fn leads(&self, member: &Member<'t, 'c>) -> spirv::Value<'c> {
        self.all_hold(member.has_job.into_iter().chain(member.rank.confine(1).1))
    }
}
