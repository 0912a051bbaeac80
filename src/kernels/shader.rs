//! What belongs to a whole kernel rather than to one task in it: bindings, scratch and launch size.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

use super::BufferId;
use crate::error::{Error, Result};
use crate::ir::{Element, TensorType};
use crate::plan::Kernel;
use crate::spirv::{Access, Buffer, Builder, Shared};

pub struct Generated {
    pub kernel: Kernel,
    /// Each binding's memory, and whether the kernel writes through it.
    pub bindings: Vec<(BufferId, bool)>,
    pub workgroups: [u32; 3],
}

pub struct Shader<'c> {
    pub code: &'c Builder,
    /// The size of the one workgroup that runs every task in turn, in a resident loop.
    pub resident: Option<usize>,
    written: Vec<BufferId>,
    bindings: RefCell<Vec<(BufferId, bool)>>,
    buffers: RefCell<FxHashMap<(BufferId, Element, Access), Buffer<'c>>>,
    scratch: RefCell<FxHashMap<(Element, usize), Shared<'c>>>,
    launch: Cell<([u32; 3], usize)>,
    failure: RefCell<Option<Error>>,
}

impl<'c> Shader<'c> {
    pub fn new(code: &'c Builder, written: Vec<BufferId>, resident: Option<usize>) -> Self {
        Self {
            code,
            resident,
            written,
            bindings: RefCell::default(),
            buffers: RefCell::default(),
            scratch: RefCell::default(),
            launch: Cell::new(([1; 3], resident.unwrap_or(1))),
            failure: RefCell::default(),
        }
    }

    pub fn finish(self) -> Result<Generated> {
        self.failure.into_inner().map_or(Ok(()), Err)?;
        let (workgroups, size) = self.launch.get();
        Ok(Generated {
            kernel: self.code.finish(size as u32)?,
            bindings: self.bindings.into_inner(),
            workgroups,
        })
    }

    pub fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    pub fn launch(&self, workgroups: [u32; 3], size: usize) {
        self.launch.set((workgroups, size));
    }

    pub fn workgroup_size(&self) -> usize {
        self.launch.get().1
    }

    pub fn buffer(&self, id: BufferId, ty: &TensorType, writing: bool) -> Buffer<'c> {
        let access = match (self.written.contains(&id), self.resident, writing) {
            (false, ..) => Access::Read,
            (true, Some(_), _) => Access::Coherent,
            (true, None, true) => Access::Write,
            (true, None, false) => Access::ReadInPlace,
        };
        *self.buffers.borrow_mut().entry((id, ty.element, access)).or_insert_with(|| {
            self.bindings.borrow_mut().push((id, matches!(access, Access::Write | Access::Coherent)));
            self.code.buffer(ty.element, ty.count(), access)
        })
    }

    /// Shared memory with an element for each thread. Those who ask with the same number take turns.
    pub fn scratch(&self, element: Element, number: usize) -> Shared<'c> {
        let threads = self.workgroup_size() as u32;
        *self
            .scratch
            .borrow_mut()
            .entry((element, number))
            .or_insert_with(|| self.code.shared(element, threads))
    }
}
