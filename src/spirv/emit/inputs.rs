//! Reads an invocation's built-in inputs.

use rspirv::spirv::{BuiltIn, Capability, Decoration, Op as Core, StorageClass, Word};

use super::Emitter;
use crate::spirv::code::{Input, Type};

impl Emitter<'_> {
    pub(super) fn input(&mut self, input: Input) -> Word {
        match input {
            Input::WorkgroupId(axis) => {
                let id = self.built_in(BuiltIn::WorkgroupId, 3);
                self.writer.component(Type::U32, id, axis)
            }
            Input::LocalIndex => self.local_index(),
            Input::SubgroupId => self.subgroup_input(BuiltIn::SubgroupId),
            Input::SubgroupLane => self.subgroup_input(BuiltIn::SubgroupLocalInvocationId),
            Input::Size { value, .. } => self.read_size(value),
            Input::HiddenZero => {
                // The table is aligned, so its address is even.
                let (word, one) = (self.writer.value_type(Type::U32, 1), self.writer.u32(1));
                let low = self.writer.component(Type::U32, self.buffers.table, 0);
                self.writer.compute(Core::BitwiseAnd, word, &[low, one])
            }
        }
    }

    fn local_index(&mut self) -> Word {
        match self.dialect.subgroup_size {
            // Lavapipe spends a division per lane on the built-in index.
            Some(size) if self.dialect.cpu_idioms && self.workgroup_size.is_multiple_of(size) => {
                let lane = self.input(Input::SubgroupLane);
                if self.workgroup_size == size {
                    return lane;
                }
                let (word, size) = (self.writer.value_type(Type::U32, 1), self.writer.u32(size));
                let subgroup = self.input(Input::SubgroupId);
                let first = self.writer.compute(Core::IMul, word, &[subgroup, size]);
                self.writer.compute(Core::IAdd, word, &[first, lane])
            }
            _ => self.built_in(BuiltIn::LocalInvocationIndex, 1),
        }
    }

    fn subgroup_input(&mut self, name: BuiltIn) -> Word {
        self.writer.require(Capability::GroupNonUniform);
        self.built_in(name, 1)
    }

    /// Inputs are all in the outermost block, so the first load serves every later use.
    fn built_in(&mut self, name: BuiltIn, lanes: u8) -> Word {
        if let Some(&(_, value)) = self.built_ins.iter().find(|(loaded, _)| *loaded == name) {
            return value;
        }
        let content = self.writer.value_type(Type::U32, lanes);
        let variable = self.writer.variable(StorageClass::Input, content);
        self.writer.decorate(variable, Decoration::BuiltIn, Some(name.into()));
        let value = self.writer.compute(Core::Load, content, &[variable]);
        self.built_ins.push((name, value));
        value
    }
}
