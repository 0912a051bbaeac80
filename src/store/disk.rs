//! A cache directory that many processes share. Anything wrong with it is a miss.
//!
//! An entry is a file named by its key: a digest of the key and the content, then the content. The
//! length of the file `usage` counts the pages written, so that a write need not list the directory.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::fingerprint::encode;
use super::{DriverCache, files, hex};
use crate::ir::Digest;
use crate::os;

const PAGE: u64 = 4096;
const USAGE: &str = "usage";

pub struct DiskCache {
    directory: PathBuf,
    limit: u64,
}

/// What is kept for one program on one device.
#[derive(Serialize, Deserialize)]
pub struct Entry<P> {
    pub plan: P,
    pub driver: Option<DriverCache>,
}

/// What came of marking an entry as being read, so that one which crashes a driver does so only once.
pub enum Reading {
    /// If this process dies now, the next one will know. `None` if the mark is another live process's.
    Marked(Option<Mark>),
    Unmarked,
    /// The last process to read the entry died, so the entry is gone.
    SetAside,
}

/// A locked file that is not empty. Only a death leaves it behind.
pub struct Mark {
    file: File,
    path: PathBuf,
}

impl Drop for Mark {
    fn drop(&mut self) {
        // Emptied first: another process may have opened it already.
        _ = self.file.set_len(0).and_then(|()| fs::remove_file(&self.path));
    }
}

impl DiskCache {
    /// Works in a subdirectory, so that eviction meets no file of the user's.
    pub fn open(root: &Path, limit: u64) -> io::Result<Self> {
        let directory = std::path::absolute(root)?.join("vkpjrt-programs");
        os::make_private_directory(&directory)?;
        Ok(Self { directory, limit })
    }

    /// Holds nothing but the cache, and may be removed at any time.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// An error says why it is a miss.
    pub fn read<T: DeserializeOwned>(&self, key: &Digest) -> Result<T, String> {
        let read = || {
            remove_if_special(&self.path(key))?;
            let (mut file, mut bytes) = (File::open(self.path(key))?, Vec::new());
            if !os::is_own(&file)? {
                return Err(io::Error::other("the entry belongs to another user"));
            }
            file.read_to_end(&mut bytes)?;
            // Eviction goes by this time; a read-only cache evicts nothing.
            _ = open_to_change(&self.path(key)).and_then(|file| file.set_modified(SystemTime::now()));
            io::Result::Ok(bytes)
        };
        let bytes = read().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => "the disk cache has no entry for this program and device".to_owned(),
            _ => format!("the disk cache cannot be read: {cause}"),
        })?;
        let intact = bytes
            .split_first_chunk()
            .filter(|(digest, content)| blake3::keyed_hash(key, content) == **digest);
        let value = intact.and_then(|(_, content)| postcard::from_bytes(content).ok());
        value.ok_or_else(|| "the disk cache's entry was damaged".to_owned())
    }

    pub fn write(&self, key: &Digest, value: &impl Serialize) -> io::Result<()> {
        let content = encode(value);
        let pages = ((size_of::<Digest>() + content.len()) as u64).div_ceil(PAGE);
        if pages * PAGE > self.limit {
            return Err(io::Error::other("the entry is larger than the setting cache_limit"));
        }
        // The user may have cleared the cache since it was opened.
        os::make_private_directory(&self.directory)?;
        // Counted first, so that what a killed writer leaves behind is counted too.
        let usage_path = self.directory.join(USAGE);
        remove_if_special(&usage_path)?;
        let mut usage = File::options().create(true).append(true).open(&usage_path)?;
        files::check_file_size((pages * PAGE).max(usage.metadata()?.len() + pages))?;
        usage.write_all(&vec![0; pages as usize])?;
        files::replace(&self.path(key), |file| {
            file.write_all(blake3::keyed_hash(key, &content).as_bytes())?;
            file.write_all(&content)
        })?;
        if usage.metadata()?.len() * PAGE > self.limit {
            open_to_change(&usage_path)?.set_len(self.evict()?)?;
        }
        Ok(())
    }

    /// Call it before a driver reads the entry, and keep the result until it has.
    pub fn mark_reading(&self, key: &Digest) -> Reading {
        let path = self.path(key).with_extension("reading");
        let ready = files::check_file_size(1).and_then(|()| remove_if_special(&path));
        let Ok(file) =
            ready.and_then(|()| File::options().write(true).create(true).truncate(false).open(&path))
        else {
            return Reading::Unmarked;
        };
        match os::try_lock(&file) {
            Ok(true) => {}
            // A live process is reading the same entry, and its mark stands for both.
            Ok(false) => return Reading::Marked(None),
            Err(_) => return Reading::Unmarked,
        }
        let mark = Mark { file, path };
        if mark.file.metadata().is_ok_and(|left_behind| left_behind.len() > 0) {
            _ = fs::remove_file(self.path(key));
            return Reading::SetAside;
        }
        mark.file.set_len(1).map_or(Reading::Unmarked, |()| Reading::Marked(Some(mark)))
    }

    /// Removes the least recently used files down to three quarters of the limit; returns the pages left.
    fn evict(&self) -> io::Result<u64> {
        let mut files: Vec<_> = fs::read_dir(&self.directory)?
            .filter_map(|entry| {
                let entry = entry.ok().filter(|entry| entry.file_name() != USAGE)?;
                let metadata = entry.metadata().ok()?;
                Some((metadata.modified().ok()?, metadata.len().div_ceil(PAGE), entry.path()))
            })
            .collect();
        files.sort();
        let mut pages: u64 = files.iter().map(|(_, pages, _)| pages).sum();
        for (_, size, path) in files {
            if pages * PAGE <= self.limit / 4 * 3 {
                break;
            }
            // Another process may be evicting it too.
            _ = fs::remove_file(path);
            pages -= size;
        }
        Ok(pages)
    }

    fn path(&self, key: &Digest) -> PathBuf {
        self.directory.join(hex(key))
    }
}

/// Opening a named pipe would wait for its other end.
fn remove_if_special(path: &Path) -> io::Result<()> {
    if path.metadata().is_ok_and(|found| !found.is_file()) { fs::remove_file(path) } else { Ok(()) }
}

/// Windows sets no time or length through a file that was opened to read or to append.
fn open_to_change(path: &Path) -> io::Result<File> {
    File::options().write(true).open(path)
}
