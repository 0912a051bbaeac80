//! Compiling and deserializing.

use bytes::Bytes;

use super::abi::{In, InSlice, OutBytes, calls, structs};
use super::client::Client;
use super::compile_options::Assignment;
use super::executable::Executable;
use super::loaded_executable::LoadedExecutable;
use super::topology::Topology;
use crate::boundary::give;
use crate::error::{Result, ensure};
use crate::ir::Grid;
use crate::runtime::{Blob, CompileOptions, LoadOptions, Unloaded};

structs!(
    struct Program {
        _struct_size: usize,
        _extension_start: *const (),
        code: InSlice<u8>,
        format: InSlice<u8>,
    }
);

calls!(
    fn Client_Compile(
        client: In<Client>,
        program: In<Program>,
        compile_options: InSlice<u8>,
        executable: *mut LoadedExecutable,
    ) {
        let (client, (source, options)) = (client.get()?, read(program.get()?, compile_options)?);
        *executable = give(LoadedExecutable::new(client, options.host_options.clone(), |devices| {
            client.core.compile_on(devices, source, &options)
        })?);
    }

    fn Compile(
        topology: In<Topology>,
        program: In<Program>,
        compile_options: InSlice<u8>,
        _client: In<Client>,
        executable: *mut Executable,
    ) {
        let (topology, (source, options)) = (topology.get()?, read(program.get()?, compile_options)?);
        let unloaded = Unloaded::compile(source.clone(), &options, &topology.target)?;
        let (needed, count) = (unloaded.interface.signature.grid().devices(), topology.descriptions.len());
        ensure!(
            needed <= count,
            InvalidArgument,
            "the program is for {needed} devices, and the topology has {count}"
        );
        *executable = give(Executable::unloaded(unloaded, source, options.host_options)?);
    }

    fn Client_Load(
        client: In<Client>,
        executable: In<Executable>,
        compile_options: InSlice<u8>,
        loaded_executable: *mut LoadedExecutable,
    ) {
        *loaded_executable = give(load(client.get()?, &executable.get()?.serialize()?, compile_options)?);
    }

    fn Executable_DeserializeAndLoad(
        client: In<Client>,
        serialized_executable: InSlice<u8>,
        loaded_executable: *mut LoadedExecutable,
        overridden_serialized_compile_options: InSlice<u8>,
        _load_options: *const (),
    ) {
        let client = client.get()?;
        let blob =
            Blob::from_bytes(Bytes::copy_from_slice(serialized_executable.get("serialized_executable")?))?;
        *loaded_executable = give(load(client, &blob, overridden_serialized_compile_options)?);
    }

    fn Executable_GetCompileOptions(executable: In<Executable>, serialized_bytes: OutBytes) {
        serialized_bytes.give(executable.get()?.host_options.clone());
    }

    fn LoadedExecutable_GetDeviceAssignment(executable: In<LoadedExecutable>, serialized_bytes: OutBytes) {
        serialized_bytes.give(executable.get()?.assignment.encode().into());
    }
);

fn read(program: &Program, options: &InSlice<u8>) -> Result<(Bytes, CompileOptions)> {
    let format = program.format.text("format")?;
    ensure!(
        format == "mlir",
        Unimplemented,
        "programs must be StableHLO (format `mlir`), not `{format}`; for torch_xla, set XLA_STABLEHLO_COMPILE=1"
    );
    let host_options = Bytes::copy_from_slice(options.get("compile_options")?);
    let grid = Some(Assignment::of(&host_options)?.grid).filter(|&grid| grid != Grid::ONE_DEVICE);
    let source = Bytes::copy_from_slice(program.code.get("code")?);
    Ok((source, CompileOptions { host_options, grid, ..CompileOptions::default() }))
}

/// Empty options are the blob's own.
fn load(client: &Client, blob: &Blob, options: &InSlice<u8>) -> Result<LoadedExecutable> {
    let host_options = match options.get("compile_options")? {
        [] => Bytes::copy_from_slice(blob.host_options()),
        overridden => Bytes::copy_from_slice(overridden),
    };
    LoadedExecutable::new(client, host_options, |devices| {
        devices.iter().map(|device| client.core.deserialize(device, blob, &LoadOptions::default())).collect()
    })
}
