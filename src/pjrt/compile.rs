//! Compiling and deserializing, and the part of XLA's compile options that says which device to use.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::abi::{In, InSlice, OutBytes, calls, structs};
use super::client::{Client, ensure_one_device};
use super::executable::{Executable, LoadedExecutable};
use crate::boundary::give;
use crate::error::{Result, ensure, error};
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
        let replica_device_ids = vec![executable.get()?.device.core.id() as i64];
        let computation_devices = vec![ComputationDevice { replica_device_ids }];
        let assignment = DeviceAssignment { replica_count: 1, computation_count: 1, computation_devices };
        serialized_bytes.give(assignment.encode_to_vec().into());
    }
);

fn device_id(options: &[u8]) -> Result<i64> {
    let options = XlaCompileOptions::decode(options).map_err(|cause| {
        error!(InvalidArgument, "the compile options are not a CompileOptionsProto: {cause}")
    })?;
    ensure!(!options.parameter_is_tupled_arguments, Unimplemented, "tupled arguments are not supported");
    let build = options.executable_build_options.unwrap_or_default();
    ensure_one_device(build.num_replicas, build.num_partitions)?;
    let computations = build.device_assignment.unwrap_or_default().computation_devices;
    let assigned = computations.first().and_then(|computation| computation.replica_device_ids.first());
    Ok(assigned.copied().unwrap_or(build.device_ordinal.max(0)))
}

/// The fields that we read of `xla.CompileOptionsProto`.
#[derive(Message)]
struct XlaCompileOptions {
    #[prost(bool, tag = "2")]
    parameter_is_tupled_arguments: bool,
    #[prost(message, optional, tag = "3")]
    executable_build_options: Option<BuildOptions>,
}

#[derive(Message)]
struct BuildOptions {
    /// -1 when it is not set.
    #[prost(int64, tag = "1")]
    device_ordinal: i64,
    #[prost(int64, tag = "4")]
    num_replicas: i64,
    #[prost(int64, tag = "5")]
    num_partitions: i64,
    #[prost(message, optional, tag = "9")]
    device_assignment: Option<DeviceAssignment>,
}

#[derive(Message)]
struct DeviceAssignment {
    #[prost(int32, tag = "1")]
    replica_count: i32,
    #[prost(int32, tag = "2")]
    computation_count: i32,
    #[prost(message, repeated, tag = "3")]
    computation_devices: Vec<ComputationDevice>,
}

#[derive(Message)]
struct ComputationDevice {
    #[prost(int64, repeated, tag = "1")]
    replica_device_ids: Vec<i64>,
}
