//! A shared library that is loaded in this process, and what identifies its code.

use std::fs::File;
use std::ops::Range;

pub struct Library {
    /// Where it is loaded. The first starts with the file's header.
    pub(super) segments: Vec<Range<usize>>,
    /// The linker's hash of its content: ELF's build id, or Mach-O's UUID.
    pub build_id: Option<Vec<u8>>,
}

impl Library {
    pub fn contains(&self, address: usize) -> bool {
        self.segments.iter().any(|segment| segment.contains(&address))
    }

    /// The file that it was loaded from, unless that may have been replaced since.
    pub fn file(&self) -> Option<File> {
        super::system::file_loaded_at(self.segments.first()?.start)
    }
}
