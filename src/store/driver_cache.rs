//! A driver's saved pipeline caches, and the rule that decides whether a driver may see them.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{DiskCache, digest_of};
use crate::ir::Digest;
use crate::os::{self, Library};
use crate::vulkan::Device;

const UNIDENTIFIED: &str =
    "the driver's library could not be identified; cache_policy=trust_driver accepts that";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CachePolicy {
    /// Only for the same driver binary.
    #[default]
    Auto,
    /// For any driver of which Vulkan reports the same.
    TrustDriver,
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriverIdentity {
    /// For messages only.
    name: String,
    reported: String,
    /// Covers every library that may hold the driver; `None` if one of them could not be identified.
    binaries: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DriverCache {
    writer: DriverIdentity,
    /// One for each kernel of the plan.
    kernels: Vec<Bytes>,
}

impl DriverIdentity {
    /// The disk cache remembers the hash of a driver that has no build id.
    pub fn of(device: &Device, disk: Option<&DiskCache>) -> Self {
        let libraries = device.driver_libraries();
        let binaries: Option<Vec<_>> = libraries.iter().map(|library| identify(library, disk)).collect();
        let binaries = binaries.filter(|all| !all.is_empty()).map(|mut all| {
            all.sort();
            digest_of(&all)
        });
        Self { name: device.adapter.driver.clone(), reported: device.reported_identity(), binaries }
    }

    /// Whether `auto` can tell this driver from another build of it.
    pub fn knows_binary(&self) -> bool {
        self.binaries.is_some()
    }

    /// Why the policy saves no cache of this driver, where that is the driver's doing.
    pub fn obstacle(&self, policy: CachePolicy) -> Option<&'static str> {
        (policy == CachePolicy::Auto && !self.knows_binary()).then_some(UNIDENTIFIED)
    }

    pub fn digest(&self) -> Digest {
        digest_of(&(&self.reported, self.binaries))
    }
}

fn identify(library: &Library, disk: Option<&DiskCache>) -> Option<Vec<u8>> {
    if library.build_id.is_some() {
        return library.build_id.clone();
    }
    let file = library.file()?;
    let key = digest_of(&("driver file", os::file_version(&file).ok()?));
    disk.and_then(|disk| disk.read(&key).ok()).or_else(|| {
        let hash = blake3::Hasher::new().update_reader(&file).ok()?.finalize().as_bytes().to_vec();
        if let Some(disk) = disk {
            // A failure only means hashing again next time.
            _ = disk.write(&key, &hash);
        }
        Some(hash)
    })
}

impl DriverCache {
    /// `None` where the policy would never let it be loaded.
    pub fn new(policy: CachePolicy, writer: &DriverIdentity, kernels: Vec<Bytes>) -> Option<Self> {
        let cache = Self { writer: writer.clone(), kernels };
        cache.kernels_for(policy, writer).is_ok().then_some(cache)
    }

    /// The only way to the bytes. An error says why this driver may not have them.
    pub fn kernels_for(&self, policy: CachePolicy, reader: &DriverIdentity) -> Result<&[Bytes], String> {
        let writer = &self.writer;
        match policy {
            CachePolicy::Never => Err("the setting cache_policy is never".into()),
            _ if writer.reported != reader.reported => Err(format!(
                "another driver or device wrote it ({}, and this is {}); save it again here",
                writer.name, reader.name
            )),
            CachePolicy::Auto if reader.binaries.is_none() || writer.binaries.is_none() => {
                Err(UNIDENTIFIED.into())
            }
            CachePolicy::Auto if writer.binaries != reader.binaries => Err(format!(
                "another build of {} wrote it, or other drivers were loaded under a layer; save it again here, \
                 or set cache_policy=trust_driver",
                writer.name
            )),
            CachePolicy::Auto | CachePolicy::TrustDriver => Ok(&self.kernels),
        }
    }
}
