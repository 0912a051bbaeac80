//! `PJRT_Executable`: what a host may ask about a compiled program.

use bytes::Bytes;

use super::abi::{In, OutBytes, OutSlice, Shown, calls};
use super::layout::{RowMajor, port_layouts};
use super::loaded_executable::LoadedExecutable;
use super::named_value::NamedValue;
use crate::boundary::{array_mut, element, required, signed_dims};
use crate::error::{Result, ensure};
use crate::ir::Port;
use crate::runtime::{self, Parts};

/// It owns the answers, which the host only borrows.
pub struct Executable {
    core: runtime::LoadedExecutable,
    pub(super) host_options: Bytes,
    pub(super) parameters: Ports,
    pub(super) results: Ports,
    costs: [NamedValue; 5],
}

/// Parameters or results, as the parallel arrays that PJRT asks for.
pub struct Ports {
    elements: Vec<u32>,
    ranks: Vec<usize>,
    /// Those of all the ports, one after another.
    dims: Vec<i64>,
    memory_kinds: Vec<Shown<u8>>,
    memory_kind_sizes: Vec<usize>,
    pub(super) layouts: Box<[Box<RowMajor>]>,
}

impl Executable {
    pub(super) fn new(loaded: &LoadedExecutable) -> Result<Self> {
        let core = loaded.core()?;
        let work = core.footprint().work;
        Ok(Self {
            host_options: loaded.host_options.clone(),
            parameters: Ports::new(&core.signature().parameters)?,
            results: Ports::new(&core.signature().results)?,
            costs: [
                NamedValue::float("flops", work.flops.total as f32),
                NamedValue::float("dispatches", work.dispatches.total as f32),
                NamedValue::float("data_dependent_loops", work.data_dependent_loops as f32),
                NamedValue::float("flops_per_trip", work.flops.per_trip as f32),
                NamedValue::float("dispatches_per_trip", work.dispatches.per_trip as f32),
            ],
            core,
        })
    }
}

impl Ports {
    fn new(ports: &[Port]) -> Result<Self> {
        Ok(Self {
            elements: ports.iter().map(|port| element::code(port.ty.element)).collect::<Result<_>>()?,
            ranks: ports.iter().map(|port| port.ty.dims.len()).collect(),
            dims: ports.iter().flat_map(|port| signed_dims(&port.ty)).collect(),
            memory_kinds: ports.iter().map(|port| Shown(port.memory.name().as_ptr())).collect(),
            memory_kind_sizes: ports.iter().map(|port| port.memory.name().len()).collect(),
            layouts: port_layouts(ports),
        })
    }

    fn show_memory_kinds(&self) -> (usize, *const Shown<u8>, *const usize) {
        (self.memory_kinds.len(), self.memory_kinds.as_ptr(), self.memory_kind_sizes.as_ptr())
    }
}

/// `PJRT_Program`, as we fill it in.
#[repr(C)]
pub struct ProgramOut {
    _header: [usize; 2],
    code: *mut u8,
    code_size: usize,
    format: OutSlice<u8>,
}

calls!(
    fn Executable_Destroy(executable: Option<Box<Executable>>) {
        executable.take();
    }

    fn Executable_Name(executable: In<Executable>, executable_name: OutSlice<u8>) {
        executable_name.show(executable.get()?.core.name());
    }

    fn Executable_Fingerprint(executable: In<Executable>, executable_fingerprint: OutSlice<u8>) {
        executable_fingerprint.show(executable.get()?.core.fingerprint_hex());
    }

    fn Executable_Serialize(executable: In<Executable>, serialized_bytes: OutBytes) {
        serialized_bytes.give(executable.get()?.core.serialize(Parts::ALL)?.bytes().clone());
    }

    fn Executable_NumReplicas(_executable: In<Executable>, num_replicas: usize) {
        *num_replicas = 1;
    }

    fn Executable_NumPartitions(_executable: In<Executable>, num_partitions: usize) {
        *num_partitions = 1;
    }

    fn Executable_NumOutputs(executable: In<Executable>, num_outputs: usize) {
        *num_outputs = executable.get()?.results.ranks.len();
    }

    fn Executable_OutputElementTypes(executable: In<Executable>, output_types: OutSlice<u32>) {
        output_types.show(&executable.get()?.results.elements);
    }

    fn Executable_OutputDimensions(
        executable: In<Executable>,
        num_outputs: usize,
        dims: *const i64,
        dim_sizes: *const usize,
    ) {
        let results = &executable.get()?.results;
        (*num_outputs, *dims, *dim_sizes) =
            (results.ranks.len(), results.dims.as_ptr(), results.ranks.as_ptr());
    }

    fn Executable_ParameterMemoryKinds(
        executable: In<Executable>,
        num_parameters: usize,
        memory_kinds: *const Shown<u8>,
        memory_kind_sizes: *const usize,
    ) {
        (*num_parameters, *memory_kinds, *memory_kind_sizes) =
            executable.get()?.parameters.show_memory_kinds();
    }

    fn Executable_OutputMemoryKinds(
        executable: In<Executable>,
        num_outputs: usize,
        memory_kinds: *const Shown<u8>,
        memory_kind_sizes: *const usize,
    ) {
        (*num_outputs, *memory_kinds, *memory_kind_sizes) = executable.get()?.results.show_memory_kinds();
    }

    // With no answer to these two, JAX fetches and parses the whole program several times per compilation.
    fn Shardings_PJRT_Executable_ParameterShardings(
        _executable: In<Executable>,
        num_parameters: usize,
        shardings: *const *const u8,
        sharding_sizes: *const usize,
    ) {
        (*num_parameters, *shardings, *sharding_sizes) = UNSHARDED;
    }

    fn Shardings_PJRT_Executable_OutputShardings(
        _executable: In<Executable>,
        num_outputs: usize,
        shardings: *const *const u8,
        sharding_sizes: *const usize,
    ) {
        (*num_outputs, *shardings, *sharding_sizes) = UNSHARDED;
    }

    // Hosts parse the answer as StableHLO, so it cannot be our own IR.
    fn Executable_OptimizedProgram(executable: In<Executable>, program: Option<&'static mut ProgramOut>) {
        let (core, program) = (&executable.get()?.core, required(program.as_deref_mut(), "program")?);
        let code = match core.source() {
            Some(source) => source.clone(),
            None => core.program_text()?.into(),
        };
        program.format.show("mlir");
        if !program.code.is_null() {
            let (room, size) = (program.code_size, code.len());
            ensure!(
                room >= size,
                InvalidArgument,
                "the program needs {size} bytes, but `code_size` is {room}"
            );
            // SAFETY: the host has `code_size` bytes at `code`.
            unsafe { array_mut(program.code, size, "code") }?.copy_from_slice(&code);
        }
        program.code_size = code.len();
    }

    fn Executable_SizeOfGeneratedCodeInBytes(executable: In<Executable>, size_in_bytes: u64) {
        *size_in_bytes = executable.get()?.core.footprint().code_bytes;
    }

    fn Executable_GetCostAnalysis(
        executable: In<Executable>,
        num_properties: usize,
        properties: *const NamedValue,
    ) {
        let costs = &executable.get()?.costs;
        (*num_properties, *properties) = (costs.len(), costs.as_ptr());
    }

    fn Executable_GetCompiledMemoryStats(
        executable: In<Executable>,
        generated_code_size_in_bytes: u64,
        argument_size_in_bytes: u64,
        output_size_in_bytes: u64,
        alias_size_in_bytes: u64,
        temp_size_in_bytes: u64,
        host_generated_code_size_in_bytes: [u64; 5],
        peak_memory_in_bytes: u64,
        total_size_in_bytes: u64,
        total_allocation_bytes: u64,
        indefinite_allocations: u64,
        peak_unpadded_heap_bytes: u64,
    ) {
        let sizes = executable.get()?.core.footprint();
        let lasting = sizes.argument_bytes + sizes.result_bytes - sizes.donated_bytes + sizes.constant_bytes;
        let total = lasting + sizes.temporary_bytes;
        *generated_code_size_in_bytes = sizes.code_bytes;
        *argument_size_in_bytes = sizes.argument_bytes;
        *output_size_in_bytes = sizes.result_bytes;
        *alias_size_in_bytes = sizes.donated_bytes;
        (*temp_size_in_bytes, *peak_unpadded_heap_bytes) = (sizes.temporary_bytes, sizes.temporary_bytes);
        // The same five for the host. Every memory kind is Vulkan memory, and is counted above.
        *host_generated_code_size_in_bytes = [0; 5];
        (*peak_memory_in_bytes, *total_size_in_bytes, *total_allocation_bytes) = (total, total, total);
        *indefinite_allocations = lasting;
    }
);

const UNSHARDED: (usize, *const *const u8, *const usize) = (0, std::ptr::null(), std::ptr::null());
