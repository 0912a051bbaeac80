//! Chooses a device's queues among its families: one for kernels and, if there is another, one for transfers.

use ash::vk::{self, QueueFlags as Flags};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    Compute,
    /// It may be able to do nothing but copy and fill.
    Transfer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Families {
    pub compute: u32,
    /// Of the compute queue in its family.
    index: u32,
    /// If it is the compute family, the transfer queue is that family's second.
    pub transfer: Option<u32>,
}

impl Families {
    /// `None` if no family can compute.
    pub fn choose(offered: &[vk::QueueFamilyProperties]) -> Option<Self> {
        let families = || (0..).zip(offered);
        // Long work on a queue that also draws would stall the desktop.
        let (compute, properties) = families()
            .filter(|(_, family)| family.queue_flags.contains(Flags::COMPUTE))
            .min_by_key(|(_, family)| family.queue_flags.contains(Flags::GRAPHICS))?;
        // Such a family is a copy engine, which works beside the compute units.
        let only_copies =
            |flags: Flags| flags & !(Flags::SPARSE_BINDING | Flags::PROTECTED) == Flags::TRANSFER;
        let copier = families().find(|(_, family)| only_copies(family.queue_flags)).map(|(index, _)| index);
        Some(Self { compute, index: 0, transfer: copier.or((properties.queue_count > 1).then_some(compute)) })
    }

    /// One queue for everything. `None` if its family cannot compute.
    pub fn only(offered: &[vk::QueueFamilyProperties], (compute, index): (u32, u32)) -> Option<Self> {
        let computes = offered.get(compute as usize)?.queue_flags.contains(Flags::COMPUTE);
        computes.then_some(Self { compute, index, transfer: None })
    }

    /// The family of the queue, and its index there. A device with one queue has that for both kinds.
    pub fn place(self, kind: QueueKind) -> (u32, u32) {
        match self.transfer.filter(|_| kind == QueueKind::Transfer) {
            Some(family) => (family, u32::from(family == self.compute)),
            None => (self.compute, self.index),
        }
    }

    /// Both families, if there are two.
    pub fn pair(self) -> Option<[u32; 2]> {
        self.transfer.filter(|&family| family != self.compute).map(|family| [self.compute, family])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transfers_get_a_copy_engine_or_else_a_second_queue() {
        let places = |offered: &[(Flags, u32)]| {
            let family = |&(queue_flags, queue_count)| vk::QueueFamilyProperties {
                queue_flags,
                queue_count,
                ..Default::default()
            };
            let families = Families::choose(&offered.iter().map(family).collect::<Vec<_>>());
            families
                .map(|families| [QueueKind::Compute, QueueKind::Transfer].map(|kind| families.place(kind)))
        };
        let copies = Flags::TRANSFER | Flags::SPARSE_BINDING;
        let (computes, video) = (copies | Flags::COMPUTE, copies | Flags::VIDEO_DECODE_KHR);
        let draws = computes | Flags::GRAPHICS;
        assert_eq!(places(&[(draws, 16), (video, 1), (copies, 2), (computes, 8)]), Some([(3, 0), (2, 0)]));
        assert_eq!(places(&[(draws, 1), (computes, 4), (video, 1)]), Some([(1, 0), (1, 1)]));
        assert_eq!(places(&[(draws, 1)]), Some([(0, 0), (0, 0)]));
        assert_eq!(places(&[(copies, 1)]), None);
    }
}
