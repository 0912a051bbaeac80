//! How work is handed to threads: singly, or in whole workgroups.

use super::emitter::Emitter;
use super::sizes::Use;
use crate::index::Index;
use crate::spirv;

impl<'t, 'c> Emitter<'t, 'c> {
    /// Calls `body` for each of `0..count`, on threads that do not cooperate.
    pub fn threads(&self, count: usize, body: impl FnOnce(Index<'t>)) {
        let size = self.shader.workgroup_size;
        if self.sizes_vary() {
            return self.numbered_workgroups(count.div_ceil(size), |batch| {
                let thread = batch * size as u32 + self.code.local_index();
                self.when(thread.lt(self.size(true, Use::Threads, count)), || {
                    body(self.varying_index(thread, count))
                });
            });
        }
        let guarded = |batch: Index<'t>| {
            let thread = self.number(batch) * size as u32 + self.code.local_index();
            let inside = if count.is_multiple_of(size) {
                self.code.bool(true)
            } else {
                self.shader.is_below(thread, count)
            };
            self.when(inside, || body(self.index(thread, count)));
        };
        self.workgroups(count.div_ceil(size), guarded);
    }

    /// Gives each thread `vector` neighbouring positions of `0..count`, or one of those left over.
    pub fn vectors(&self, count: usize, vector: usize, body: impl Fn(&[Index<'t>])) {
        let (wholes, singles) = (count / vector, count % vector);
        let whole = |thread: Index<'t>| body(&(0..vector).map(|at| thread * vector + at).collect::<Vec<_>>());
        self.threads(wholes + singles, |thread| match (wholes, singles) {
            (0, _) => body(&[thread]),
            (_, 0) => whole(thread),
            _ if self.sizes_vary() => {
                let (number, limit) = (self.number(thread), self.size(true, Use::Limit, wholes));
                self.when(number.lt(limit), || whole(self.varying_index(number, wholes)));
                let single = number + limit * (vector as u32 - 1);
                self.when(number.ge(limit), || body(&[self.varying_index(single, count)]));
            }
            _ => {
                let number = self.number(thread);
                self.when(number.lt(wholes as u32), || whole(self.index(number, wholes)));
                self.when(number.ge(wholes as u32), || {
                    body(&[self.index(number - wholes as u32, singles) + vector * wholes])
                });
            }
        });
    }

    /// Calls `body` on `count` workgroups. A persistent kernel has one, which does the work of each in turn.
    pub fn workgroups(&self, count: usize, body: impl FnOnce(Index<'t>)) {
        if self.shader.is_persistent {
            return self.repeat(count, body);
        }
        self.numbered_workgroups(count, |number| body(self.varying_index(number, count)));
    }

    /// The same outside a persistent kernel, with a number in place of an index.
    pub fn numbered_workgroups(&self, count: usize, body: impl FnOnce(spirv::Value<'c>)) {
        let sizes = &self.shader.sizes;
        let (number, has_spare) = if self.shader.is_bundle {
            (self.shader.next_workgroups(count), true)
        } else {
            let rows = count.div_ceil(self.code.target().capabilities.max_workgroup_count as usize);
            let width = count.div_ceil(rows);
            self.shader.launch([width as u32, rows as u32, 1]);
            let start = if rows > 1 {
                self.code.workgroup_id(1) * sizes.get(Use::Factor, width)
            } else {
                self.code.u32(0)
            };
            (start + self.code.workgroup_id(0), rows * width != count || (rows > 1 && sizes.vary))
        };
        if !has_spare {
            return body(number);
        }
        // The number is kept in range for the reason that `when_below` gives.
        let limit = sizes.get(Use::Workgroups, count);
        self.when(number.lt(limit), || body(number.min(limit - 1)));
    }

    /// Within a workgroup, calls `body` for each of `0..count` on one of its threads.
    pub fn share_out(&self, count: usize, body: impl FnOnce(Index<'t>)) {
        let size = self.shader.workgroup_size;
        self.repeat(count.div_ceil(size), |turn| {
            let item = turn * size + self.index(self.code.local_index(), size);
            if count.is_multiple_of(size) {
                body(item)
            } else {
                self.when_below(self.number(item), count, body)
            }
        });
    }

    /// Ends a workgroup's use of shared memory, which in a persistent kernel the next one's work writes over.
    pub fn release_shared_memory(&self) {
        if self.shader.is_persistent {
            self.code.barrier();
        }
    }

    /// The size of the subgroups that the workgroup is made of, if the kernel may use them.
    pub fn subgroup_size(&self) -> Option<u32> {
        let size = self.code.dialect().subgroup_size;
        size.filter(|&size| self.shader.workgroup_size.is_multiple_of(size as usize))
    }

    /// The thread's number in its workgroup, such that each subgroup's numbers are consecutive.
    pub fn subgroup_ordered_number(&self) -> spirv::Value<'c> {
        match self.subgroup_size() {
            Some(size) if size as usize == self.shader.workgroup_size => self.code.subgroup_lane(),
            Some(size) => self.code.subgroup_id() * size + self.code.subgroup_lane(),
            None => self.code.local_index(),
        }
    }
}
