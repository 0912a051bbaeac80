//! Host memory that several devices copy to and from, so that data passes between them with no copy by the host.

use std::slice;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::import::ImportedPages;
use super::{Block, Device, Region};
use crate::error::{Result, error};
use crate::os::{Pages, map_pages};

pub struct SharedPages {
    blocks: Mutex<Vec<Import>>,
    mapping: Arc<Pages>,
}

/// It has no block if the device refused the pages.
type Import = (Weak<Device>, Option<Arc<Block>>);

/// The pages as one device sees them. The fields are dropped in this order.
pub(super) struct PagesOnDevice {
    imported: ImportedPages,
    _mapping: Arc<Pages>,
}

impl SharedPages {
    /// The size is a multiple of the page's.
    pub fn new(size: u64) -> Result<Self> {
        let mapping = map_pages(size as usize).map_err(|cause| {
            error!(ResourceExhausted, "cannot allocate {size} bytes on the host: {cause}")
        })?;
        Ok(Self { blocks: Mutex::default(), mapping: Arc::new(mapping) })
    }

    pub fn size(&self) -> u64 {
        self.mapping.len() as u64
    }

    /// `None` if the device cannot import them.
    pub fn on(&self, device: &Arc<Device>) -> Option<Arc<Block>> {
        let mut blocks = self.blocks.lock();
        if let Some((_, known)) = blocks.iter().find(|(own, _)| own.as_ptr() == Arc::as_ptr(device)) {
            return known.clone();
        }
        // SAFETY: the mapping is whole pages, and is kept beside the import.
        let imported =
            unsafe { ImportedPages::new(device, self.mapping.as_mut_ptr().cast(), self.size()) }.ok();
        let pages = imported.map(|imported| PagesOnDevice { imported, _mapping: self.mapping.clone() });
        let block = pages.map(|pages| Arc::new(Block::over(pages, self.size())));
        blocks.push((Arc::downgrade(device), block.clone()));
        block
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the host never writes them, and the module's rules keep it away while a device does.
        unsafe { slice::from_raw_parts(self.mapping.as_ptr(), self.mapping.len()) }
    }
}

impl PagesOnDevice {
    pub fn region(&self) -> Region<'_> {
        Region { buffer: &self.imported.buffer, offset: 0 }
    }
}
