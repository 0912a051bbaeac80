//! Compiling and deserializing.

use std::sync::Arc;

use bytes::Bytes;

use super::abi::{In, InSlice, OutBytes, calls, structs};
use super::client::Client;
use super::compile_options::{assignment_to, device_id};
use super::executable::Executable;
use super::loaded_executable::LoadedExecutable;
use crate::boundary::give;
use crate::error::ensure;
use crate::runtime::{Blob, CompileOptions, LoadOptions};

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
        let (client, program) = (client.get()?, program.get()?);
        let format = program.format.text("format")?;
        ensure!(
            format == "mlir",
            Unimplemented,
            "programs must be StableHLO (format `mlir`), not `{format}`; for torch_xla, set XLA_STABLEHLO_COMPILE=1"
        );
        let host_options = Bytes::copy_from_slice(compile_options.get("compile_options")?);
        let device = client.device(device_id(&host_options)?)?;
        let source = Bytes::copy_from_slice(program.code.get("code")?);
        let options = CompileOptions { host_options: host_options.clone(), ..CompileOptions::default() };
        let core = client.core.compile(&device.core, source, &options)?;
        *executable = give(LoadedExecutable::new(core, Arc::clone(device), host_options));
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
        let host_options = match overridden_serialized_compile_options.get("compile_options")? {
            [] => Bytes::copy_from_slice(blob.host_options()),
            overridden => Bytes::copy_from_slice(overridden),
        };
        let device = client.device(device_id(&host_options)?)?;
        let core = client.core.deserialize(&device.core, &blob, &LoadOptions::default())?;
        *loaded_executable = give(LoadedExecutable::new(core, Arc::clone(device), host_options));
    }

    fn Executable_GetCompileOptions(executable: In<Executable>, serialized_bytes: OutBytes) {
        serialized_bytes.give(executable.get()?.host_options.clone());
    }

    fn LoadedExecutable_GetDeviceAssignment(executable: In<LoadedExecutable>, serialized_bytes: OutBytes) {
        serialized_bytes.give(assignment_to(executable.get()?.device.core.id() as i64).into());
    }
);
