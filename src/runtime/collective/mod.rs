//! Runs one program on several devices, and carries its exchanges between them.
//!
//! `launch` queues a run on each of this process's devices, in one order on all of them. Those runs share a
//! `rendezvous`, where each leaves a `parcel` of its pieces for the others in every round of an `exchange`.
//! For the devices of other `processes`, the first run here is also the `bridge`.

mod bridge;
mod exchange;
mod launch;
mod parcel;
mod processes;
mod rendezvous;

pub use launch::{Launch, execute_together};
pub use processes::{ProcessLink, Transport};

pub(super) use exchange::{Copier, Exchange};
pub(super) use launch::Collectives;
pub(super) use rendezvous::Participant;
