//! Anonymous memory in huge pages, where the system offers them.

use std::io;

use memmap2::{Advice, MmapMut, MmapRaw};

pub struct HugePages(MmapRaw);

impl HugePages {
    pub const SIZE: u64 = 2 << 20;

    pub fn new(bytes: u64) -> io::Result<Self> {
        let mapping = MmapMut::map_anon((bytes + Self::SIZE) as usize)?;
        // Without them, small pages serve as well, only more slowly.
        _ = mapping.advise(Advice::HugePage);
        Ok(Self(mapping.into()))
    }

    /// Aligned to a huge page, with at least the bytes that were asked for.
    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr().map_addr(|address| address.next_multiple_of(Self::SIZE as usize))
    }
}
