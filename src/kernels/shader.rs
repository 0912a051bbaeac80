//! What belongs to a whole kernel rather than to one task in it: bindings, scratch and launch size.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

use super::threads::resident_size;
use super::{BufferId, Window};
use crate::error::{Error, Result};
use crate::ir::{Element, TensorType};
use crate::plan::Kernel;
use crate::spirv::{Access, Buffer, Builder, Shared};

pub struct Generated {
    pub kernel: Kernel,
    pub bindings: Vec<Bound>,
    pub workgroups: [u32; 3],
}

/// The bytes of a buffer that one binding reaches.
pub struct Bound {
    pub buffer: BufferId,
    pub offset: u64,
    pub size: u64,
    pub written: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Fastest,
    /// For a kernel whose fastest form loops more often than the driver allows.
    FewestTrips,
    /// One workgroup of [`resident_size`] runs every task in turn.
    Resident,
}

pub struct Shader<'c> {
    pub code: &'c Builder,
    pub mode: Mode,
    written: Vec<BufferId>,
    bindings: RefCell<Vec<Bound>>,
    buffers: RefCell<FxHashMap<(Window, Element, Access), Buffer<'c>>>,
    scratch: RefCell<FxHashMap<(Element, usize), Shared<'c>>>,
    launch: Cell<([u32; 3], usize)>,
    failure: RefCell<Option<Error>>,
}

impl<'c> Shader<'c> {
    pub fn new(code: &'c Builder, written: Vec<BufferId>, mode: Mode) -> Self {
        Self {
            code,
            mode,
            written,
            bindings: RefCell::default(),
            buffers: RefCell::default(),
            scratch: RefCell::default(),
            launch: Cell::new(([1; 3], resident_size(code.target()))),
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

    pub fn is_resident(&self) -> bool {
        self.mode == Mode::Resident
    }

    pub fn workgroup_size(&self) -> usize {
        self.launch.get().1
    }

    pub fn writes(&self, id: BufferId) -> bool {
        self.written.contains(&id)
    }

    pub fn buffer(&self, id: BufferId, ty: &TensorType, writing: bool) -> Buffer<'c> {
        self.bind(Window::whole(id, ty), ty.element, writing)
    }

    pub fn bind(&self, window: Window, element: Element, writing: bool) -> Buffer<'c> {
        let access = match (self.writes(window.buffer), self.mode, writing) {
            (false, ..) => Access::Read,
            (true, Mode::Resident, _) => Access::Coherent,
            (true, _, true) => Access::Write,
            (true, _, false) => Access::ReadInPlace,
        };
        *self.buffers.borrow_mut().entry((window, element, access)).or_insert_with(|| {
            let [offset, size] = [window.start, window.count].map(|count| (count * element.bytes()) as u64);
            let written = matches!(access, Access::Write | Access::Coherent);
            self.bindings.borrow_mut().push(Bound { buffer: window.buffer, offset, size, written });
            self.code.buffer(element, window.count, access)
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
