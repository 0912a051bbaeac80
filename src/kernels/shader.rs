//! What belongs to a whole kernel rather than to one task in it: bindings, shared memory and launch size.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::sizes::{Sizes, Use};
use super::{BufferId, Subrange};
use crate::error::{Error, Result};
use crate::ir::{Element, TensorType};
use crate::plan::Kernel;
use crate::spirv::{Access, Buffer, Builder, Shared, Value};

pub struct Generated {
    pub kernel: Kernel,
    pub bindings: Vec<Bound>,
    pub workgroups: [u32; 3],
    pub sizes: Vec<u32>,
}

/// The bytes of a buffer that one binding reaches.
pub struct Bound {
    pub buffer: BufferId,
    pub offset: u64,
    pub size: u64,
    pub written: bool,
}

/// A buffer that holds a copy of another for each workgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Copies {
    pub buffer: BufferId,
    pub bytes: u64,
    pub stride: u32,
}

pub struct Shader<'c> {
    pub code: &'c Builder,
    pub workgroup_size: usize,
    pub sizes: Sizes<'c>,
    /// Whether one workgroup does several tasks in turn.
    pub is_persistent: bool,
    /// How many stages it has begun.
    stage: Cell<u32>,
    /// Whether several tasks share out the workgroups, and how many they have taken.
    pub is_bundle: bool,
    bundled_workgroups: Cell<u32>,
    /// The buffers of which each workgroup has its own.
    pub copies: BTreeMap<BufferId, Copies>,
    written: FxHashSet<BufferId>,
    in_shared_memory: RefCell<FxHashMap<BufferId, (Shared<'c>, usize)>>,
    bindings: RefCell<Vec<Bound>>,
    buffers: RefCell<FxHashMap<(Subrange, Element, Access), Buffer<'c>>>,
    exchanges: RefCell<FxHashMap<(Element, usize), Shared<'c>>>,
    workgroups: Cell<[u32; 3]>,
    failure: RefCell<Option<Error>>,
}

impl<'c> Shader<'c> {
    pub fn new(code: &'c Builder, written: FxHashSet<BufferId>, workgroup_size: usize) -> Self {
        Self {
            code,
            workgroup_size,
            sizes: Sizes::new(code),
            is_persistent: false,
            stage: Cell::new(0),
            is_bundle: false,
            bundled_workgroups: Cell::new(0),
            copies: BTreeMap::new(),
            written,
            in_shared_memory: RefCell::default(),
            bindings: RefCell::default(),
            buffers: RefCell::default(),
            exchanges: RefCell::default(),
            workgroups: Cell::new([1; 3]),
            failure: RefCell::default(),
        }
    }

    pub fn finish(self) -> Result<Generated> {
        self.failure.into_inner().map_or(Ok(()), Err)?;
        let (kernel, sizes) = self.code.finish_with_sizes(self.workgroup_size as u32)?;
        Ok(Generated {
            kernel,
            bindings: self.bindings.into_inner(),
            workgroups: self.workgroups.get(),
            sizes,
        })
    }

    pub fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    pub fn launch(&self, workgroups: [u32; 3]) {
        self.workgroups.set(workgroups);
    }

    /// In a bundle, launches this many more workgroups. Gives a number that is below `count` only in those.
    pub fn next_workgroups(&self, count: usize) -> Value<'c> {
        let (code, first) = (self.code, self.bundled_workgroups.get());
        let (all, width) =
            (first + count as u32, code.target().capabilities.max_workgroup_count.min(1 << 16));
        self.bundled_workgroups.set(all);
        self.launch([all.min(width), all.div_ceil(width), 1]);
        code.workgroup_id(1) * width + code.workgroup_id(0) - self.sizes.get(Use::First, first as usize)
    }

    pub fn begin_stage(&self) {
        self.stage.update(|count| count + 1);
        self.code.begin_stage();
    }

    /// `thread < count`, with the stage's number added to both sides. The stages' tests then differ, so a
    /// driver does not keep one's in a register for the next.
    pub fn is_below(&self, thread: Value<'c>, count: usize) -> Value<'c> {
        (thread + self.stage.get()).lt(count as u32 + self.stage.get())
    }

    /// From now on, the buffer is these words of shared memory.
    pub fn keep_in(&self, buffer: BufferId, memory: Shared<'c>, first_word: usize) {
        self.in_shared_memory.borrow_mut().insert(buffer, (memory, first_word));
    }

    pub fn writes(&self, id: BufferId) -> bool {
        self.written.contains(&id)
    }

    pub fn buffer(&self, id: BufferId, ty: &TensorType, writing: bool) -> Buffer<'c> {
        self.bind(Subrange::whole(id, ty), ty.element, writing)
    }

    pub fn bind(&self, subrange: Subrange, element: Element, writing: bool) -> Buffer<'c> {
        let access = match (self.writes(subrange.buffer), self.is_persistent, writing) {
            (false, ..) => Access::Read,
            (true, true, true) => Access::Coherent,
            (true, true, false) => Access::ReadInStage,
            (true, _, true) => Access::Write,
            (true, _, false) => Access::ReadInPlace,
        };
        self.bind_as(subrange, element, access)
    }

    /// An output in which the workgroup's threads read what the others wrote.
    pub fn coherent(&self, id: BufferId, ty: &TensorType) -> Buffer<'c> {
        self.bind_as(Subrange::whole(id, ty), ty.element, Access::Coherent)
    }

    fn bind_as(&self, subrange: Subrange, element: Element, access: Access) -> Buffer<'c> {
        if let Some(&(memory, first_word)) = self.in_shared_memory.borrow().get(&subrange.buffer) {
            let start = first_word as u64 + element.device_bytes(subrange.start) / 4;
            return memory.as_buffer(start as u32, element, subrange.count);
        }
        *self.buffers.borrow_mut().entry((subrange, element, access)).or_insert_with(|| {
            let [offset, size] = [subrange.start, subrange.count].map(|count| element.device_bytes(count));
            let written = matches!(access, Access::Write | Access::Coherent);
            let (buffer, size, stride) = match self.copies.get(&subrange.buffer) {
                Some(copies) => (copies.buffer, copies.bytes - offset, copies.stride),
                None => (subrange.buffer, size, 0),
            };
            self.bindings.borrow_mut().push(Bound { buffer, offset, size, written });
            self.code.buffer_of_each_workgroup(element, size, stride, access)
        })
    }

    /// Shared memory with an element for each thread. Those who ask with the same number take turns.
    pub fn exchange(&self, element: Element, number: usize) -> Shared<'c> {
        let threads = self.workgroup_size as u32;
        *self
            .exchanges
            .borrow_mut()
            .entry((element, number))
            .or_insert_with(|| self.code.shared(element, threads))
    }
}
