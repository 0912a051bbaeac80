//! The header's enums. They mirror the core's, so that a change there cannot change the ABI unnoticed.

use crate::error::{self, Result, error};
use crate::ir::MemoryKind;
use crate::runtime;

#[derive(Default)]
#[repr(u32)]
pub enum Code {
    /// The code of a NULL error.
    #[default]
    Ok = 0,
    Cancelled = 1,
    Unknown = 2,
    InvalidArgument = 3,
    NotFound = 5,
    PermissionDenied = 7,
    /// Out of memory, or of disk space.
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    /// The devices of one run did not reach the same collectives.
    Aborted = 10,
    /// The request is valid, but vkpjrt or this device cannot do it.
    Unimplemented = 12,
    /// A bug in vkpjrt or in the driver.
    Internal = 13,
    /// There is no device, or it was lost.
    Unavailable = 14,
    /// A file or a blob is damaged.
    DataLoss = 15,
}

#[repr(u32)]
pub enum LogLevel {
    Warning = 1,
    Info = 2,
    Debug = 3,
}

#[derive(Default)]
#[repr(u32)]
pub enum Kind {
    #[default]
    Other = 0,
    IntegratedGpu = 1,
    DiscreteGpu = 2,
    VirtualGpu = 3,
    Cpu = 4,
}

/// Where on its device a buffer lives.
#[derive(Default)]
#[repr(u32)]
pub enum Memory {
    #[default]
    Device = 0,
    PinnedHost = 1,
    UnpinnedHost = 2,
}

/// Whose memory a buffer uses.
#[derive(Default)]
#[repr(u32)]
pub enum Backing {
    #[default]
    Owned = 0,
    /// The mapped or borrowed memory itself.
    Imported = 1,
    /// A copy of mapped or borrowed memory that the device could not use in place.
    Copied = 2,
    /// Part of your VkBuffer.
    Vulkan = 3,
}

macro_rules! mirror {
    ($core:ty => $header:ty: $($variant:ident),* $(; $($other:ident)|+ => $instead:ident)?) => {
        impl From<$core> for $header {
            fn from(value: $core) -> Self {
                type Core = $core;
                match value {
                    $(Core::$variant => Self::$variant,)*
                    $($(Core::$other)|+ => Self::$instead,)?
                }
            }
        }
    };
}

mirror!(error::Code => Code: Cancelled, Unknown, InvalidArgument, NotFound, PermissionDenied, ResourceExhausted,
    FailedPrecondition, Aborted, Unimplemented, Internal, Unavailable, DataLoss;
    DeadlineExceeded | AlreadyExists | OutOfRange | Unauthenticated => Unknown);
mirror!(runtime::LogLevel => LogLevel: Warning, Info, Debug);
mirror!(runtime::DeviceKind => Kind: Other, IntegratedGpu, DiscreteGpu, VirtualGpu, Cpu);
mirror!(MemoryKind => Memory: Device, PinnedHost, UnpinnedHost);
mirror!(runtime::Backing => Backing: Owned, Imported, Copied, Vulkan);

/// A [`Memory`] from C, which may hold any number.
pub type RawMemory = u32;

pub fn read_memory(memory: RawMemory) -> Result<MemoryKind> {
    let kind = MemoryKind::ALL.into_iter().find(|&kind| Memory::from(kind) as u32 == memory);
    kind.ok_or_else(|| error!(InvalidArgument, "{memory} is not a memory kind"))
}
