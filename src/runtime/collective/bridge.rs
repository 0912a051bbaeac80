//! Carries one run's parcels to and from the devices of other processes.
//!
//! In each round, two processes swap once: all the pieces that either's devices want of the other's, each once, in
//! order of device and index. Both know the routes, so the bytes need no description.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::parcel::{DIFFERENT_COLLECTIVES, Label, Parcel};
use super::processes::Processes;
use super::rendezvous::{Interrupt, Participant, Reader};
use crate::error::{Error, Result, ensure};
use crate::ir::{Digest, Piece, Routes};
use crate::runtime::Event;

pub struct Bridge {
    processes: Arc<Processes>,
    /// For each device of the grid.
    process_of: Vec<usize>,
    /// Identifies the program's collectives.
    program: Digest,
    /// The processes that have been found to run that program too.
    greeted: Mutex<BTreeSet<usize>>,
    /// Runs swap one after another, in the order of their launches.
    previous: Event,
    finished: Event,
}

#[derive(Default)]
struct Traffic {
    sent: BTreeSet<Piece>,
    received: BTreeSet<Piece>,
}

impl Bridge {
    pub fn new(processes: &Arc<Processes>, process_of: &[usize], program: Digest) -> Result<Self> {
        processes.check()?;
        let finished = Event::pending();
        let previous = std::mem::replace(&mut *processes.latest.lock(), finished.clone());
        Ok(Self {
            processes: processes.clone(),
            process_of: process_of.to_vec(),
            program,
            greeted: Mutex::default(),
            previous,
            finished,
        })
    }

    pub fn fail(&self, cause: &Error) {
        self.processes.fail(cause);
        self.finished.resolve(Ok(()));
    }

    pub fn finish(&self) {
        let finished = self.finished.clone();
        self.previous.on_ready(move |_| finished.resolve(Ok(())));
    }

    /// Does one round, and posts what arrives as if its senders were here.
    pub fn carry(
        &self,
        participant: &Participant,
        routes: &Routes,
        label: Label,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let traffic = self.traffic(routes);
        let senders: BTreeSet<_> =
            traffic.iter().flat_map(|(_, it)| &it.sent).map(|piece| piece.device).collect();
        let take = |sender| Ok((sender, participant.take(sender, Reader::Bridge, interrupt)?));
        let parcels: BTreeMap<_, _> = senders.into_iter().map(take).collect::<Result<_>>()?;
        for (process, Traffic { sent, received }) in traffic {
            self.greet(process, interrupt)?;
            let (tag, length) = (label.tag.to_le_bytes(), label.length as usize);
            let mut message = tag.to_vec();
            for piece in sent {
                parcels[&piece.device].read(label, piece.index, |bytes| message.extend_from_slice(bytes))?;
            }
            let size = tag.len() + received.len() * length;
            let mut answer = Bytes::from(self.processes.swap(process, message, size, interrupt)?);
            ensure!(answer.split_to(tag.len()) == tag[..], Aborted, "{DIFFERENT_COLLECTIVES}");

            for pieces in Vec::from_iter(received).chunk_by(|one, next| one.device == next.device) {
                let (sender, indices) = (pieces[0].device, pieces.iter().map(|piece| piece.index).collect());
                let parcel =
                    Arc::new(Parcel::received(label, indices, answer.split_to(pieces.len() * length)));
                let reads =
                    |&&reader: &&usize| routes.sources[reader].iter().any(|piece| piece.device == sender);
                for &reader in participant.rendezvous.local.iter().filter(reads) {
                    participant.post(sender, Reader::Device(reader), &parcel, interrupt)?;
                }
            }
        }
        Ok(())
    }

    /// For each process that this one swaps with. In this order the pairs that swap at once are disjoint.
    fn traffic(&self, routes: &Routes) -> Vec<(usize, Traffic)> {
        let (here, mut traffic) = (self.processes.link.index, BTreeMap::<_, Traffic>::new());
        for (sources, &to) in routes.sources.iter().zip(&self.process_of) {
            for &piece in sources {
                match self.process_of[piece.device] {
                    from if from == here && to != here => traffic.entry(to).or_default().sent.insert(piece),
                    from if from != here && to == here => {
                        traffic.entry(from).or_default().received.insert(piece)
                    }
                    _ => false,
                };
            }
        }
        let mut traffic = Vec::from_iter(traffic);
        traffic.sort_by_key(|(process, _)| process ^ here);
        traffic
    }

    /// A swap of one size, so that processes which launch different programs get an error and not each other's data.
    fn greet(&self, process: usize, interrupt: Interrupt<'_>) -> Result<()> {
        if self.greeted.lock().insert(process) {
            self.previous.wait()?;
            let theirs =
                self.processes.swap(process, self.program.to_vec(), self.program.len(), interrupt)?;
            ensure!(
                theirs == self.program,
                Aborted,
                "process {process} is running another program: all must launch the same ones in the same order"
            );
        }
        Ok(())
    }
}
