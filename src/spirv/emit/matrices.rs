//! Writes the instructions of `SPV_KHR_cooperative_matrix`.

use rspirv::spirv::{
    CooperativeMatrixLayout, CooperativeMatrixOperands as Signs, MemoryAccess, Op as Core, Word,
};

use super::Emitter;
use super::writer::IdRef;
use crate::spirv::Layout;
use crate::spirv::code::{Node, Type};

impl Emitter<'_> {
    pub(super) fn load_matrix(&mut self, node: &Node, layout: Layout) -> Word {
        let result_type = self.writer.value_type(node.kind, 1);
        let operands =
            self.tile(node, layout).map(IdRef).into_iter().chain([MemoryAccess::NON_PRIVATE_POINTER.into()]);
        self.writer.instruction(Core::CooperativeMatrixLoadKHR, result_type, operands)
    }

    pub(super) fn store_matrix(&mut self, node: &Node, layout: Layout) {
        let [pointer, layout, stride] = self.tile(node, layout);
        let operands = [pointer, self.result(node.operands[3]), layout, stride].map(IdRef);
        let access = MemoryAccess::NON_PRIVATE_POINTER.into();
        self.writer.statement(Core::CooperativeMatrixStoreKHR, operands.into_iter().chain([access]));
    }

    pub(super) fn multiply_matrices(&mut self, kind: Type, operands: &[Word]) -> Word {
        let signed = Signs::MATRIX_A_SIGNED_COMPONENTS_KHR
            | Signs::MATRIX_B_SIGNED_COMPONENTS_KHR
            | Signs::MATRIX_C_SIGNED_COMPONENTS_KHR
            | Signs::MATRIX_RESULT_SIGNED_COMPONENTS_KHR;
        let signs = matches!(kind, Type::Matrix(matrix) if !matrix.input.is_float()).then(|| signed.into());
        let result_type = self.writer.value_type(kind, 1);
        self.writer.instruction(
            Core::CooperativeMatrixMulAddKHR,
            result_type,
            operands.iter().copied().map(IdRef).chain(signs),
        )
    }

    /// The pointer, layout and stride of a tile in a shared array.
    fn tile(&mut self, node: &Node, layout: Layout) -> [Word; 3] {
        let [array, index, stride] = [0, 1, 2].map(|operand| self.result(node.operands[operand]));
        let entry = &self.code[node.operands[0]];
        let content = self.writer.value_type(entry.kind, entry.lanes);
        let layout = match layout {
            Layout::RowMajor => CooperativeMatrixLayout::RowMajorKHR,
            Layout::ColumnMajor => CooperativeMatrixLayout::ColumnMajorKHR,
        };
        [self.element_pointer(content, array, &[index]), self.writer.u32(layout as u32), stride]
    }
}
