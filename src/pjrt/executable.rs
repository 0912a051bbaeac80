//! `PJRT_Executable`: what a host may ask about a compiled program.

use bytes::Bytes;

use super::abi::{In, OutBytes, OutSlice, Shown, calls};
use super::layout::{RowMajor, port_layouts};
use super::loaded_executable::LoadedExecutable;
use super::named_value::NamedValue;
use super::shardings::Shardings;
use crate::boundary::{array_mut, element, required, signed_dims};
use crate::error::{Result, ensure};
use crate::ir::{Grid, Port, Tiling};
use crate::runtime::{self, Blob, Footprint, Parts, Unloaded};
use crate::stablehlo::Interface;
use crate::store::hex;

/// It owns the answers, which the host only borrows.
pub struct Executable {
    origin: Origin,
    name: String,
    fingerprint: String,
    grid: Grid,
    /// Like the ports and the costs, it is one device's.
    footprint: Footprint,
    pub(super) host_options: Bytes,
    pub(super) parameters: Ports,
    pub(super) results: Ports,
    costs: [NamedValue; 6],
}

enum Origin {
    Loaded(runtime::LoadedExecutable),
    Unloaded { blob: Blob, source: Bytes },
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
    pub(super) shardings: Shardings,
}

impl Executable {
    pub(super) fn of(loaded: &LoadedExecutable) -> Result<Self> {
        let core = loaded.cores()?[0].clone();
        let (fingerprint, footprint) = (core.fingerprint_hex().into(), core.footprint());
        Self::new(
            &core.interface().clone(),
            fingerprint,
            footprint,
            loaded.host_options.clone(),
            Origin::Loaded(core),
        )
    }

    pub(super) fn unloaded(unloaded: Unloaded, source: Bytes, host_options: Bytes) -> Result<Self> {
        let Unloaded { blob, interface, footprint } = unloaded;
        Self::new(
            &interface,
            hex(&blob.fingerprint()?),
            footprint,
            host_options,
            Origin::Unloaded { blob, source },
        )
    }

    fn new(
        interface: &Interface,
        fingerprint: String,
        footprint: Footprint,
        host_options: Bytes,
        origin: Origin,
    ) -> Result<Self> {
        let (signature, work) = (&interface.signature, footprint.work);
        let partitioned = signature.distribution.as_ref().filter(|it| it.grid.partitions > 1);
        Ok(Self {
            name: interface.name.clone(),
            grid: signature.grid(),
            parameters: Ports::new(&signature.parameters, partitioned.map_or(&[], |it| &it.parameters))?,
            results: Ports::new(&signature.results, partitioned.map_or(&[], |it| &it.results))?,
            costs: [
                NamedValue::float("flops", work.flops.total as f32),
                NamedValue::float("dispatches", work.dispatches.total as f32),
                NamedValue::float("data_dependent_loops", work.data_dependent_loops as f32),
                NamedValue::float("flops_per_trip", work.flops.per_trip as f32),
                NamedValue::float("dispatches_per_trip", work.dispatches.per_trip as f32),
                NamedValue::float("bytes_received", work.received_bytes.total as f32),
            ],
            fingerprint,
            footprint,
            host_options,
            origin,
        })
    }

    pub(super) fn serialize(&self) -> Result<Blob> {
        match &self.origin {
            Origin::Loaded(core) => core.serialize(Parts::ALL),
            Origin::Unloaded { blob, .. } => Ok(blob.clone()),
        }
    }

    fn program(&self) -> Result<Bytes> {
        // XLA would convert it to HLO, and fail on Shardy's operations.
        ensure!(
            self.grid.partitions == 1,
            Unimplemented,
            "a partitioned program has no StableHLO: the setting `dump_dir` shows what each device runs"
        );
        match &self.origin {
            Origin::Loaded(core) => {
                core.source().cloned().map_or_else(|| Ok(core.program_text()?.into()), Ok)
            }
            Origin::Unloaded { source, .. } => Ok(source.clone()),
        }
    }
}

impl Ports {
    fn new(ports: &[Port], tilings: &[Tiling]) -> Result<Self> {
        Ok(Self {
            elements: ports.iter().map(|port| element::code(port.ty.element)).collect::<Result<_>>()?,
            ranks: ports.iter().map(|port| port.ty.dims.len()).collect(),
            dims: ports.iter().flat_map(|port| signed_dims(&port.ty)).collect(),
            memory_kinds: ports.iter().map(|port| Shown(port.memory.name().as_ptr())).collect(),
            memory_kind_sizes: ports.iter().map(|port| port.memory.name().len()).collect(),
            layouts: port_layouts(ports),
            shardings: Shardings::new(tilings),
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
        executable_name.show(&executable.get()?.name);
    }

    fn Executable_Fingerprint(executable: In<Executable>, executable_fingerprint: OutSlice<u8>) {
        executable_fingerprint.show(&executable.get()?.fingerprint);
    }

    fn Executable_Serialize(executable: In<Executable>, serialized_bytes: OutBytes) {
        serialized_bytes.give(executable.get()?.serialize()?.bytes().clone());
    }

    fn Executable_NumReplicas(executable: In<Executable>, num_replicas: usize) {
        *num_replicas = executable.get()?.grid.replicas;
    }

    fn Executable_NumPartitions(executable: In<Executable>, num_partitions: usize) {
        *num_partitions = executable.get()?.grid.partitions;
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

    // Hosts parse the answer as StableHLO, so it cannot be our own IR.
    fn Executable_OptimizedProgram(executable: In<Executable>, program: Option<&'static mut ProgramOut>) {
        let (code, program) = (executable.get()?.program()?, required(program.as_deref_mut(), "program")?);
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
        *size_in_bytes = executable.get()?.footprint.code_bytes;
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
        let sizes = executable.get()?.footprint;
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
