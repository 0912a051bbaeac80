//! The frame: a persistent kernel's small buffers, side by side in shared memory.
//!
//! The loop's state is copied in when a dispatch starts, and out when it ends. Temporaries never leave.

use std::collections::BTreeMap;

use super::words;
use crate::ir::Element;
use crate::kernels::BufferId;
use crate::kernels::shader::Shader;
use crate::spirv::{Buffer, Shared};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    slots: BTreeMap<BufferId, Slot>,
    words: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Slot {
    first_word: usize,
    words: usize,
    /// Whether it is used outside the loop.
    is_state: bool,
}

/// A frame in one kernel, with the bindings of its state.
pub(super) struct OpenFrame<'f, 'c> {
    frame: &'f Frame,
    memory: Shared<'c>,
    state: Vec<(Slot, Buffer<'c>)>,
}

impl Frame {
    /// Adds the buffer if the frame then has at most `room` bytes. Loads may reach to the end of its last quad.
    pub fn add(&mut self, buffer: BufferId, bytes: u64, is_state: bool, room: usize) {
        let slot = Slot { first_word: self.words, words: bytes.div_ceil(4) as usize, is_state };
        let end = slot.first_word + slot.words.next_multiple_of(4);
        if 4 * end <= room && slot.words > 0 {
            self.slots.insert(buffer, slot);
            self.words = end;
        }
    }

    pub fn words(&self) -> usize {
        self.words
    }

    pub fn holds(&self, buffer: BufferId) -> bool {
        self.slots.contains_key(&buffer)
    }

    pub(super) fn open<'c>(&self, shader: &Shader<'c>) -> OpenFrame<'_, 'c> {
        let state = self.slots.iter().filter(|(_, slot)| slot.is_state);
        OpenFrame {
            frame: self,
            memory: shader.code.shared(Element::U32, self.words as u32),
            state: state
                .map(|(&buffer, &slot)| (slot, shader.buffer(buffer, &words(slot.words), true)))
                .collect(),
        }
    }
}

impl<'c> OpenFrame<'_, 'c> {
    /// From now on, the stages find these buffers in the frame.
    pub fn take_over(&self, shader: &Shader<'c>) {
        self.frame
            .slots
            .iter()
            .for_each(|(&buffer, slot)| shader.keep_in(buffer, self.memory, slot.first_word));
    }

    pub fn load(&self, shader: &Shader<'c>, saved: Option<BufferId>) {
        if let Some(saved) = saved {
            copy(shader, self.saved(shader, saved), self.part(0, self.frame.words), self.frame.words);
            shader.code.barrier();
        }
        for &(slot, own) in &self.state {
            copy(shader, own, self.part(slot.first_word, slot.words), slot.words);
        }
    }

    pub fn save(&self, shader: &Shader<'c>, saved: Option<BufferId>) {
        if let Some(saved) = saved {
            copy(shader, self.part(0, self.frame.words), self.saved(shader, saved), self.frame.words);
        }
        for &(slot, own) in &self.state {
            copy(shader, self.part(slot.first_word, slot.words), own, slot.words);
        }
    }

    fn saved(&self, shader: &Shader<'c>, saved: BufferId) -> Buffer<'c> {
        shader.buffer(saved, &words(self.frame.words), true)
    }

    fn part(&self, first_word: usize, count: usize) -> Buffer<'c> {
        self.memory.as_buffer(first_word as u32, Element::U32, count)
    }
}

/// Copies words, which the whole workgroup shares out.
pub(super) fn copy<'c>(shader: &Shader<'c>, from: Buffer<'c>, to: Buffer<'c>, words: usize) {
    let (code, words, size) = (shader.code, words as u32, shader.workgroup_size as u32);
    code.repeat(words.div_ceil(size), |turn| {
        let word = turn * size + code.local_index();
        code.when(shader.is_below(word, words as usize), || to.store(word, 0, from.load(word, 0, false)));
    });
}
