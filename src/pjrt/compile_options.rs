//! The part of XLA's compile options that says which device to use.

use prost::Message;

use super::client::ensure_one_device;
use crate::error::{Result, ensure, error};

/// An encoded `xla.DeviceAssignmentProto` for one device.
pub fn assignment_to(device_id: i64) -> Vec<u8> {
    let computation_devices = vec![ComputationDevice { replica_device_ids: vec![device_id] }];
    DeviceAssignment { replica_count: 1, computation_count: 1, computation_devices }.encode_to_vec()
}

pub fn device_id(options: &[u8]) -> Result<i64> {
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
