//! The part of XLA's compile options that says which devices to use.

use prost::Message;

use crate::error::{Result, ensure, error};
use crate::ir::{Grid, MAX_DEVICES};

/// The devices that a program runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub grid: Grid,
    /// By number in the grid.
    pub device_ids: Vec<i64>,
}

impl Assignment {
    /// Options that name no devices get the first ones.
    pub fn of(options: &[u8]) -> Result<Self> {
        let options = XlaCompileOptions::decode(options).map_err(|cause| {
            error!(InvalidArgument, "the compile options are not a CompileOptionsProto: {cause}")
        })?;
        ensure!(!options.parameter_is_tupled_arguments, Unimplemented, "tupled arguments are not supported");
        let build = options.executable_build_options.unwrap_or_default();
        let grid = Grid {
            replicas: build.num_replicas.max(1) as usize,
            partitions: build.num_partitions.max(1) as usize,
        };
        let devices = grid.devices();
        ensure!(
            devices <= MAX_DEVICES,
            Unimplemented,
            "the options are for {devices} devices, and the limit is {MAX_DEVICES}"
        );
        let partitions = build.device_assignment.unwrap_or_default().computation_devices;
        let id = |number: usize| {
            let assigned = partitions
                .get(number % grid.partitions)
                .and_then(|it| it.replica_device_ids.get(number / grid.partitions));
            let is_default = partitions.is_empty() || devices == 1;
            assigned
                .copied()
                .or(is_default.then(|| build.device_ordinal.max(0).saturating_add(number as i64)))
        };
        let device_ids: Option<Vec<_>> = (0..devices).map(id).collect();
        let device_ids = device_ids.ok_or_else(|| {
            error!(InvalidArgument, "the device assignment does not have {devices} devices")
        })?;
        let is_repeated = (1..devices).any(|number| device_ids[..number].contains(&device_ids[number]));
        ensure!(!is_repeated, InvalidArgument, "the device assignment {device_ids:?} names a device twice");
        Ok(Self { grid, device_ids })
    }

    /// As an `xla.DeviceAssignmentProto`.
    pub fn encode(&self) -> Vec<u8> {
        let Grid { replicas, partitions } = self.grid;
        let of_partition = |partition| ComputationDevice {
            replica_device_ids: self.device_ids.iter().copied().skip(partition).step_by(partitions).collect(),
        };
        let computation_devices = (0..partitions).map(of_partition).collect();
        DeviceAssignment {
            replica_count: replicas as i32,
            computation_count: partitions as i32,
            computation_devices,
        }
        .encode_to_vec()
    }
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
