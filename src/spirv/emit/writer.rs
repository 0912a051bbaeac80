//! Owns a module's ids, capabilities, types and constants, each of which is declared once.

use std::mem::{replace, take};

use rspirv::binary::Assemble;
use rspirv::dr::{Instruction, Module, ModuleHeader, Operand};
use rspirv::spirv::{
    AddressingModel, Capability, CooperativeMatrixUse, Decoration, ExecutionMode, ExecutionModel, FPEncoding,
    FunctionControl, GlslStd450Op, MemoryModel, Op, Scope, StorageClass, Word,
};
use rustc_hash::FxHashMap;

use crate::ir::Element;
use crate::spirv::code::{MatrixType, Type};

pub use Operand::{IdRef, LiteralBit32 as Literal};

const MAIN: Word = 1;
const GLSL: Word = 2;
const FIRST_BLOCK: Word = 3;

pub struct Writer {
    /// The module up to its execution modes. The later sections are long, and so are kept as words.
    module: Module,
    annotations: Section,
    declarations: Section,
    /// The finished functions. They follow `main`, since RADV was seen to take the first for the entry point.
    /// `test_scores_stay_in_registers_without_spills` in tests/test_gpu_code.py gives it such a module.
    functions: Section,
    /// The variables and the code of the function that is being written.
    locals: Section,
    body: Section,
    minor_version: u8,
    next_id: Word,
    declared: FxHashMap<(Op, Option<Word>, Vec<Operand>), Word>,
    /// A short cut into `declared` for the types that nearly every instruction has.
    value_types: FxHashMap<(Type, u8), Word>,
    globals: Vec<Word>,
}

#[derive(Default)]
struct Section(Vec<Word>);

/// A function that is being written, with what there is so far of its caller.
pub struct Function {
    id: Word,
    locals: Section,
    body: Section,
}

impl Section {
    /// `results` is the result's type and then its id, as far as the instruction has them.
    fn push(&mut self, op: Op, results: &[Word], operands: impl IntoIterator<Item = Operand>) {
        let start = self.0.len();
        self.0.push(op as Word);
        self.0.extend_from_slice(results);
        operands.into_iter().for_each(|operand| operand.assemble_into(&mut self.0));
        self.0[start] |= ((self.0.len() - start) as Word) << 16;
    }
}

impl Writer {
    pub fn new() -> Self {
        let mut writer = Self {
            module: Module::new(),
            annotations: Section::default(),
            declarations: Section::default(),
            functions: Section::default(),
            locals: Section::default(),
            body: Section::default(),
            minor_version: 5,
            next_id: FIRST_BLOCK + 1,
            declared: FxHashMap::default(),
            value_types: FxHashMap::default(),
            globals: Vec::new(),
        };
        writer.require(Capability::Shader);
        writer.require(Capability::PhysicalStorageBufferAddresses);

        writer
    }

    pub fn finish(mut self) -> Vec<u32> {
        let memory_model =
            if self.has(Capability::VulkanMemoryModel) { MemoryModel::Vulkan } else { MemoryModel::GLSL450 };
        self.statement(Op::Return, []);
        let void = self.declare(Op::TypeVoid, []);
        let signature = self.declare(Op::TypeFunction, [IdRef(void)]);
        self.declarations.push(Op::Function, &[void, MAIN], [FunctionControl::NONE.into(), IdRef(signature)]);
        self.declarations.push(Op::Label, &[FIRST_BLOCK], []);
        self.statement(Op::FunctionEnd, []);
        let mut module = self.module;
        let import = Instruction::new(Op::ExtInstImport, None, Some(GLSL), vec!["GLSL.std.450".into()]);
        module.ext_inst_imports.push(import);
        let models = [AddressingModel::PhysicalStorageBuffer64.into(), memory_model.into()];
        module.memory_model = Some(plain(Op::MemoryModel, models));
        let entry = [ExecutionModel::GLCompute.into(), IdRef(MAIN), "main".into()];
        module
            .entry_points
            .push(plain(Op::EntryPoint, entry.into_iter().chain(self.globals.into_iter().map(IdRef))));
        let mut header = ModuleHeader::new(self.next_id);
        header.set_version(1, self.minor_version);
        module.header = Some(header);
        let sections = [self.annotations, self.declarations, self.locals, self.body, self.functions];
        [module.assemble(), sections.map(|section| section.0).concat()].concat()
    }

    /// Gives its parameters too. Instructions go into it until [`Writer::end_function`].
    pub fn begin_function(&mut self, result_type: Word, parameter_types: &[Word]) -> (Function, Vec<Word>) {
        let types: Vec<_> = [result_type].iter().chain(parameter_types).copied().map(IdRef).collect();
        let (signature, id, label) = (self.declare(Op::TypeFunction, types), self.id(), self.id());
        let function = Function { id, locals: take(&mut self.locals), body: take(&mut self.body) };
        self.body.push(Op::Function, &[result_type, id], [FunctionControl::NONE.into(), IdRef(signature)]);
        let parameters =
            parameter_types.iter().map(|&it| self.compute(Op::FunctionParameter, it, &[])).collect();
        self.begin_block(label);
        self.locals = take(&mut self.body);
        (function, parameters)
    }

    pub fn end_function(&mut self, function: Function, result: Word) -> Word {
        self.statement(Op::ReturnValue, [IdRef(result)]);
        self.statement(Op::FunctionEnd, []);
        self.functions.0.extend(replace(&mut self.locals, function.locals).0);
        self.functions.0.extend(replace(&mut self.body, function.body).0);
        function.id
    }

    pub fn require_version(&mut self, minor: u8) {
        self.minor_version = self.minor_version.max(minor);
    }

    pub fn id(&mut self) -> Word {
        self.next_id += 1;
        self.next_id - 1
    }

    pub fn require(&mut self, capability: Capability) {
        if !self.has(capability) {
            self.module.capabilities.push(plain(Op::Capability, [capability.into()]));
        }
    }

    pub fn has(&self, capability: Capability) -> bool {
        self.module.capabilities.iter().any(|declared| declared.operands == [capability.into()])
    }

    pub fn extension(&mut self, name: &str) {
        let extension = plain(Op::Extension, [name.into()]);
        if !self.module.extensions.contains(&extension) {
            self.module.extensions.push(extension);
        }
    }

    pub fn execution_mode(&mut self, mode: ExecutionMode, literals: &[u32]) {
        let operands = [IdRef(MAIN), mode.into()].into_iter().chain(literals.iter().copied().map(Literal));
        self.module.execution_modes.push(plain(Op::ExecutionMode, operands));
    }

    pub fn execution_mode_of_ids(&mut self, mode: ExecutionMode, ids: &[Word]) {
        let operands = [IdRef(MAIN), mode.into()].into_iter().chain(ids.iter().copied().map(IdRef));
        self.module.execution_modes.push(plain(Op::ExecutionModeId, operands));
    }

    pub fn decorate(&mut self, id: Word, decoration: Decoration, argument: Option<Operand>) {
        let operands = [IdRef(id), decoration.into()].into_iter().chain(argument);
        self.annotations.push(Op::Decorate, &[], operands);
    }

    /// A new block type with one member.
    pub fn block_type(&mut self, member: Word, decoration: Option<Decoration>) -> Word {
        let block = self.block_of(&[(member, 0)]);
        if let Some(decoration) = decoration {
            self.annotations.push(Op::MemberDecorate, &[], [IdRef(block), Literal(0), decoration.into()]);
        }
        block
    }

    /// A block whose members have these types and offsets.
    pub fn block_of(&mut self, members: &[(Word, u32)]) -> Word {
        let block =
            self.declare_distinct(Op::TypeStruct, None, members.iter().map(|it| IdRef(it.0)).collect());
        self.decorate(block, Decoration::Block, None);
        for (number, &(_, offset)) in (0..).zip(members) {
            let operands = [IdRef(block), Literal(number), Decoration::Offset.into(), Literal(offset)];
            self.annotations.push(Op::MemberDecorate, &[], operands);
        }
        block
    }

    /// Finds or declares a type.
    pub fn declare(&mut self, op: Op, operands: impl Into<Vec<Operand>>) -> Word {
        self.intern(op, None, operands.into())
    }

    pub fn declare_distinct(&mut self, op: Op, result_type: Option<Word>, operands: Vec<Operand>) -> Word {
        let id = self.id();
        self.declarations.push(op, &[result_type.as_slice(), &[id]].concat(), operands);
        id
    }

    pub fn value_type(&mut self, kind: Type, lanes: u8) -> Word {
        if let Some(&id) = self.value_types.get(&(kind, lanes)) {
            return id;
        }
        let scalar = match kind {
            Type::Bool => self.declare(Op::TypeBool, []),
            Type::U32 => self.unsigned(32),
            Type::F32 => self.declare(Op::TypeFloat, [Literal(32)]),
            Type::F64 => {
                self.require(Capability::Float64);
                self.declare(Op::TypeFloat, [Literal(64)])
            }
            Type::Matrix(matrix) => self.matrix_type(matrix),
        };
        let id = if lanes == 1 { scalar } else { self.vector(scalar, lanes.into()) };
        self.value_types.insert((kind, lanes), id);
        id
    }

    pub fn unsigned(&mut self, bits: u32) -> Word {
        if bits == 64 {
            self.require(Capability::Int64);
        }
        self.declare(Op::TypeInt, [Literal(bits), Literal(0)])
    }

    pub fn f16(&mut self) -> Word {
        self.require(Capability::Float16);
        self.declare(Op::TypeFloat, [Literal(16)])
    }

    pub fn f16_zero(&mut self) -> Word {
        let half = self.f16();
        self.intern(Op::Constant, Some(half), vec![Literal(0)])
    }

    pub fn vector(&mut self, scalar: Word, lanes: u32) -> Word {
        self.declare(Op::TypeVector, [IdRef(scalar), Literal(lanes)])
    }

    pub fn pointer(&mut self, class: StorageClass, to: Word) -> Word {
        self.declare(Op::TypePointer, [class.into(), IdRef(to)])
    }

    pub fn constant(&mut self, kind: Type, bits: u64) -> Word {
        let result_type = Some(self.value_type(kind, 1));
        match kind {
            Type::Bool if bits == 0 => self.intern(Op::ConstantFalse, result_type, Vec::new()),
            Type::Bool => self.intern(Op::ConstantTrue, result_type, Vec::new()),
            Type::U32 | Type::F32 => self.intern(Op::Constant, result_type, vec![Literal(bits as u32)]),
            Type::F64 => self.intern(Op::Constant, result_type, vec![Operand::LiteralBit64(bits)]),
            // `OpConstantNull` would do, but GLSL compilers write this, so drivers are tested on it.
            Type::Matrix(matrix) => {
                let component = Some(self.component_type(matrix));
                let filling = self.intern(Op::Constant, component, vec![Literal(bits as u32)]);
                self.intern(Op::ConstantComposite, result_type, vec![IdRef(filling)])
            }
        }
    }

    pub fn u32(&mut self, value: u32) -> Word {
        self.constant(Type::U32, value.into())
    }

    pub fn variable(&mut self, class: StorageClass, content: Word) -> Word {
        let pointer = self.pointer(class, content);
        if class == StorageClass::Function {
            let id = self.id();
            self.locals.push(Op::Variable, &[pointer, id], [class.into()]);
            return id;
        }
        let id = self.declare_distinct(Op::Variable, Some(pointer), vec![class.into()]);
        self.globals.push(id);
        id
    }

    pub fn begin_block(&mut self, label: Word) {
        self.body.push(Op::Label, &[label], []);
    }

    /// An instruction that takes only ids.
    pub fn compute(&mut self, op: Op, result_type: Word, operands: &[Word]) -> Word {
        self.instruction(op, result_type, operands.iter().copied().map(IdRef))
    }

    pub fn glsl(&mut self, op: GlslStd450Op, result_type: Word, operands: &[Word]) -> Word {
        let name = [IdRef(GLSL), Operand::LiteralExtInstInteger(op as u32)];
        self.instruction(
            Op::ExtInst,
            result_type,
            name.into_iter().chain(operands.iter().copied().map(IdRef)),
        )
    }

    pub fn component(&mut self, kind: Type, vector: Word, lane: u32) -> Word {
        let result_type = self.value_type(kind, 1);
        self.instruction(Op::CompositeExtract, result_type, [IdRef(vector), Literal(lane)])
    }

    pub fn instruction(
        &mut self,
        op: Op,
        result_type: Word,
        operands: impl IntoIterator<Item = Operand>,
    ) -> Word {
        let id = self.id();
        self.body.push(op, &[result_type, id], operands);
        id
    }

    pub fn statement(&mut self, op: Op, operands: impl IntoIterator<Item = Operand>) {
        self.body.push(op, &[], operands);
    }

    fn matrix_type(&mut self, matrix: MatrixType) -> Word {
        self.require(Capability::GroupNonUniform);
        self.require(Capability::VulkanMemoryModel);
        self.require(Capability::CooperativeMatrixKHR);
        self.extension("SPV_KHR_cooperative_matrix");
        let (component, MatrixType { role, rows, columns, .. }) = (self.component_type(matrix), matrix);
        let [scope, rows, columns, role] =
            [Scope::Subgroup as u32, rows.into(), columns.into(), role as u32].map(|x| self.u32(x));
        self.declare(Op::TypeCooperativeMatrixKHR, [component, scope, rows, columns, role].map(IdRef))
    }

    fn component_type(&mut self, MatrixType { input, role, .. }: MatrixType) -> Word {
        let signed = Literal(1);
        match input {
            _ if role == CooperativeMatrixUse::MatrixAccumulatorKHR && input.is_float() => {
                self.value_type(Type::F32, 1)
            }
            _ if role == CooperativeMatrixUse::MatrixAccumulatorKHR => {
                self.declare(Op::TypeInt, [Literal(32), signed])
            }
            Element::F16 => self.f16(),
            Element::BF16 => {
                self.require(Capability::BFloat16TypeKHR);
                self.require(Capability::BFloat16CooperativeMatrixKHR);
                self.extension("SPV_KHR_bfloat16");
                self.declare(Op::TypeFloat, [Literal(16), FPEncoding::BFloat16KHR.into()])
            }
            _ => {
                self.require(Capability::Int8);
                self.declare(Op::TypeInt, [Literal(8), signed])
            }
        }
    }

    fn intern(&mut self, op: Op, result_type: Option<Word>, operands: Vec<Operand>) -> Word {
        let key = (op, result_type, operands);
        if let Some(&id) = self.declared.get(&key) {
            return id;
        }
        let id = self.declare_distinct(op, result_type, key.2.clone());
        self.declared.insert(key, id);
        id
    }
}

fn plain(op: Op, operands: impl IntoIterator<Item = Operand>) -> Instruction {
    Instruction::new(op, None, None, operands.into_iter().collect())
}
