//! One device's side of an exchange.
//!
//! It goes in rounds, each with the next part of every piece. The device copies its parts to a parcel in host memory,
//! and those that it wants out of the others' parcels. It fills the next round's parcel while it waits for theirs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::parcel::{Label, Parcel};
use super::rendezvous::{Participant, Reader};
use crate::error::Result;
use crate::ir::{Piece, Routes, digest_of, little_endian};
use crate::plan::Range;
use crate::runtime::execution::Run;
use crate::runtime::queue::Job;
use crate::vulkan::{Block, Class, Commands, QueueKind, Recorder};

const MOST_PARCEL_BYTES: u64 = 8 << 20;

pub struct Exchange {
    routes: Arc<Routes>,
    from: Range,
    to: Range,
    /// Equal on every device, whatever its plan.
    pub tag: u64,
}

/// The command buffers of a run's exchanges.
#[derive(Default)]
pub struct Copier {
    spare: Vec<Commands>,
    submitted: Vec<Submitted>,
}

/// Copies under way, with the parcels and the staging block that they use.
type Submitted = (Commands, Vec<Arc<Parcel>>, Option<Arc<Block>>);

/// The part of each piece that one round moves.
#[derive(Clone, Copy)]
struct Round {
    offset: u64,
    label: Label,
}

impl Exchange {
    pub fn new(routes: &Arc<Routes>, from: Range, to: Range) -> Self {
        Self { routes: routes.clone(), from, to, tag: little_endian(&digest_of((routes, from.size))[..8]) }
    }

    /// It comes after what the job has submitted, and returns with its last copies submitted too.
    pub fn perform(&self, job: &mut Job, run: &Run, copier: &mut Copier) -> Result<()> {
        let participant = run.participant()?;
        let (offered, readers) = self.demand(participant);
        let size = self.piece_bytes();
        let step =
            (MOST_PARCEL_BYTES / self.routes.pieces.max(self.routes.taken()) as u64).next_power_of_two();
        let round =
            |offset| Round { offset, label: Label { tag: self.tag, length: step.min(size - offset) } };

        let mut parcel = self.fill(job, run, copier, round(0), &offered)?;
        for offset in (0..size).step_by(step as usize) {
            job.wait()?;
            copier.recycle();
            for (parcel, &reader) in
                parcel.iter().flat_map(|parcel| readers.iter().map(move |it| (parcel, it)))
            {
                participant.post(participant.number, reader, parcel, &|| run.check_cancellation(job))?;
            }
            if offset + step < size {
                parcel = self.fill(job, run, copier, round(offset + step), &offered)?;
            }
            if let Some(bridge) = &participant.rendezvous.bridge
                && participant.number == participant.rendezvous.local[0]
            {
                bridge
                    .carry(participant, &self.routes, round(offset).label, &|| run.check_cancellation(job))?;
            }
            self.collect(job, run, copier, round(offset))?;
        }
        Ok(())
    }

    fn piece_bytes(&self) -> u64 {
        self.from.size / self.routes.pieces as u64
    }

    /// The pieces that other devices want of this one, and who takes its parcels.
    fn demand(&self, Participant { number, rendezvous }: &Participant) -> (Vec<usize>, Vec<Reader>) {
        let (mut offered, mut readers) = (Vec::new(), Vec::new());
        for (device, sources) in self.routes.sources.iter().enumerate().filter(|(device, _)| device != number)
        {
            let reader =
                if rendezvous.local.contains(&device) { Reader::Device(device) } else { Reader::Bridge };
            for piece in sources.iter().filter(|piece| piece.device == *number) {
                offered.push(piece.index);
                readers.extend((!readers.contains(&reader)).then_some(reader));
            }
        }
        offered.sort();
        offered.dedup();
        (offered, readers)
    }

    /// Submits the copies into a round's parcel, if anybody wants one.
    fn fill(
        &self,
        job: &mut Job,
        run: &Run,
        copier: &mut Copier,
        round: Round,
        offered: &[usize],
    ) -> Result<Option<Arc<Parcel>>> {
        if offered.is_empty() {
            return Ok(None);
        }
        let (parcel, block) =
            Parcel::new(round.label, offered.to_vec(), job.scheduler, &run.participant()?.rendezvous.pages)?;
        let (parcel, from, length) =
            (Arc::new(parcel), run.memory.region(self.from).at(round.offset), round.label.length);
        copier.submit(job, vec![parcel.clone()], None, |recorder| {
            for (position, &index) in (0..).zip(offered) {
                recorder.copy(
                    from.at(index as u64 * self.piece_bytes()),
                    block.writable().at(position * length),
                    length,
                );
            }
            Ok(())
        })?;
        Ok(Some(parcel))
    }

    /// Waits for a round's parcels, and submits the copies out of them.
    fn collect(
        &self,
        job: &mut Job,
        run: &Run,
        copier: &mut Copier,
        Round { offset, label }: Round,
    ) -> Result<()> {
        let (participant, scheduler) = (run.participant()?, job.scheduler);
        let (own, sources) = (participant.number, &self.routes.sources[participant.number]);
        let mut parcels = BTreeMap::new();
        for Piece { device, .. } in sources {
            if *device != own && !parcels.contains_key(device) {
                let parcel =
                    participant.take(*device, Reader::Device(own), &|| run.check_cancellation(job))?;
                parcels.insert(*device, (parcel.on(scheduler), parcel));
            }
        }
        let needs_staging = parcels.values().any(|(direct, _)| direct.is_none());
        let staging = needs_staging
            .then(|| scheduler.allocate(Class::Host, sources.len() as u64 * label.length))
            .transpose()?;
        let (size, to) = (self.piece_bytes(), run.memory.writable(self.to)?.at(offset));
        let held = parcels.values().map(|(_, parcel)| parcel.clone()).collect();
        copier.submit(job, held, staging.clone(), |recorder| {
            for (position, &Piece { device, index }) in (0..).zip(sources) {
                let from = match (parcels.get(&device), &staging) {
                    (Some((Some(direct), parcel)), _) => direct.region().at(parcel.offset(label, index)?),
                    (Some((None, parcel)), Some(staging)) => {
                        let place = position * label.length;
                        let stage = |bytes: &[u8]| {
                            staging.write(|all| all[place as usize..][..bytes.len()].copy_from_slice(bytes))
                        };
                        parcel.read(label, index, stage)??;
                        staging.region().at(place)
                    }
                    _ => run.memory.region(self.from).at(index as u64 * size + offset),
                };
                recorder.copy(from, to.at(position * size), label.length);
            }
            Ok(())
        })
    }
}

impl Copier {
    /// Call it only when the device has finished all that was submitted.
    pub fn recycle(&mut self) {
        self.spare.extend(self.submitted.drain(..).map(|(commands, ..)| commands));
    }

    fn submit(
        &mut self,
        job: &mut Job,
        parcels: Vec<Arc<Parcel>>,
        staging: Option<Arc<Block>>,
        record: impl FnOnce(&mut Recorder) -> Result<()>,
    ) -> Result<()> {
        let mut commands =
            self.spare.pop().map_or_else(|| Commands::new(&job.scheduler.device, QueueKind::Compute), Ok)?;
        commands.record(false, record)?;
        job.submit([&commands])?;
        self.submitted.push((commands, parcels, staging));
        Ok(())
    }
}
