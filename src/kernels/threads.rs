//! How work is handed to threads: singly, or in whole workgroups.

use super::emitter::Emitter;
use super::index::Index;
use crate::spirv;
use crate::target::{Family, Target};

pub fn widest_workgroup(target: &Target) -> usize {
    1 << target.capabilities.max_workgroup_size.min(256).ilog2()
}

/// The lanes that a CPU driver runs at once.
pub fn cpu_lanes(target: &Target) -> usize {
    target.capabilities.subgroup_size().map_or(8, |size| size as usize).min(widest_workgroup(target))
}

pub fn resident_size(target: &Target) -> usize {
    if target.family == Family::Cpu { cpu_lanes(target) } else { widest_workgroup(target) }
}

impl<'t, 'c> Emitter<'t, 'c> {
    /// Runs `body` for each of `0..count`, on threads that do not cooperate.
    pub fn threads(&self, count: usize, body: impl FnOnce(Index<'t>)) {
        let guarded = |first: spirv::Value<'c>, size: usize| {
            let thread = first * size as u32 + self.code.local_index();
            let inside =
                if count.is_multiple_of(size) { self.code.bool(true) } else { thread.lt(count as u32) };
            self.when(inside, || body(self.index(thread, count)));
        };
        if self.shader.is_resident() {
            let size = self.shader.workgroup_size();
            self.repeat(count.div_ceil(size), |turn| guarded(self.number(turn), size));
        } else {
            let size = self.workgroup_size(count);
            self.workgroups(count.div_ceil(size), size, |group| guarded(self.number(group), size));
        }
    }

    /// Runs `body` on `count` workgroups.
    pub fn workgroups(&self, count: usize, size: usize, body: impl FnOnce(Index<'t>)) {
        let rows = count.div_ceil(self.target.capabilities.max_workgroup_count as usize);
        let width = count.div_ceil(rows);
        self.shader.launch([width as u32, rows as u32, 1], size);
        let row = if rows > 1 { self.code.workgroup_id(1) } else { self.code.u32(0) };
        let group = row * width as u32 + self.code.workgroup_id(0);
        if rows * width == count {
            body(self.index(group, count))
        } else {
            self.when_below(group, count, body)
        }
    }

    /// The thread's number in its workgroup, such that each subgroup's numbers are consecutive.
    pub fn subgroup_ordered_number(&self, size: usize) -> spirv::Value<'c> {
        match self.target.capabilities.subgroup_size() {
            Some(lanes) if size == lanes as usize => self.code.subgroup_lane(),
            Some(lanes) if size.is_multiple_of(lanes as usize) => {
                self.code.subgroup_id() * lanes + self.code.subgroup_lane()
            }
            _ => self.code.local_index(),
        }
    }

    pub fn workgroup_size(&self, threads: usize) -> usize {
        let widest = widest_workgroup(self.target);
        match self.target.family {
            Family::Gpu => threads.next_power_of_two().clamp(64, widest),
            // Small workgroups let every core have some; large ones cost less to start.
            Family::Cpu => (threads / 64).next_power_of_two().clamp(cpu_lanes(self.target), widest),
        }
    }
}
