//! Reads bindings as texel buffers of four words, which lavapipe loads twice as fast as through an address.

use rspirv::spirv::{Capability, Decoration, Dim, ImageFormat, Op as Core, StorageClass, Word};

use super::Emitter;
use super::writer::{IdRef, Literal};
use crate::spirv::Access;
use crate::spirv::code::{Id, Type};

impl Emitter<'_> {
    pub(super) fn suits_texels(&self, binding: u32) -> bool {
        let binding = self.bindings[binding as usize];
        self.dialect.cpu_idioms
            && binding.access == Access::Read
            && !binding.needs_wide_offsets()
            // A skewed buffer reaches into one more texel.
            && binding.bytes.div_ceil(16) < self.target.capabilities.max_texels.into()
    }

    pub(super) fn open_texels(&mut self, binding: u32) {
        self.writer.require(Capability::SampledBuffer);
        let word = self.writer.value_type(Type::U32, 1);
        let [no, sampled] = [Literal(0), Literal(1)];
        let shape = [
            IdRef(word),
            Dim::DimBuffer.into(),
            no.clone(),
            no.clone(),
            no,
            sampled,
            ImageFormat::Unknown.into(),
        ];
        let image_type = self.writer.declare(Core::TypeImage, shape);
        let variable = self.writer.variable(StorageClass::UniformConstant, image_type);
        self.writer.decorate(variable, Decoration::DescriptorSet, Some(Literal(0)));
        self.writer.decorate(
            variable,
            Decoration::Binding,
            Some(Literal(self.buffers.texel_bindings.len() as u32)),
        );
        self.buffers.texel_bindings.push(binding);
        self.buffers.images.insert(binding, self.writer.compute(Core::Load, image_type, &[variable]));
    }

    pub(super) fn fetch(&mut self, image: Word, address: Id, offset: u32) -> Word {
        let (word, texel) = (self.writer.value_type(Type::U32, 1), self.writer.value_type(Type::U32, 4));
        let (bytes, four) = (self.result(self.code[address].operands[0]), self.writer.u32(4));
        let mut index = self.writer.compute(Core::ShiftRightLogical, word, &[bytes, four]);
        if offset != 0 {
            let texels = self.writer.u32(offset / 16);
            index = self.writer.compute(Core::IAdd, word, &[index, texels]);
        }
        self.writer.compute(Core::ImageFetch, texel, &[image, index])
    }
}
