//! A function's fingerprint, which always describes the weights that are in use.

use std::ffi::CString;
use std::sync::OnceLock;

use bytes::Bytes;

use crate::error::Result;
use crate::ir::Digest;
use crate::store::{self, Blob, BoundWeight, digest_of};

pub struct Fingerprint {
    /// Without the bound weights.
    pub program: Digest,
    /// It is empty only while weights that were supplied and not checked have not been read.
    value: OnceLock<Value>,
    /// A blob's fingerprint, and the digests of the weights that it was saved with.
    saved: Option<(Digest, Vec<Bytes>)>,
}

pub struct Value {
    pub digest: Digest,
    pub hex: CString,
}

impl Fingerprint {
    pub fn new(program: Digest, bindings: &[BoundWeight]) -> Self {
        let fingerprint = Self { program, value: OnceLock::new(), saved: None };
        fingerprint.value(bindings);
        fingerprint
    }

    /// The blob's own, unless `bindings` turn out to be other weights.
    pub fn saved(blob: &Blob, bindings: &[BoundWeight]) -> Result<Self> {
        let saved = blob.fingerprint()?;
        // An older blob lacks the program's digest. Its fingerprint identifies the program too.
        let program = blob.manifest().program_digest[..].try_into().unwrap_or(saved);
        let fingerprint =
            Self { program, value: OnceLock::new(), saved: Some((saved, blob.weight_digests())) };
        if bindings.iter().all(|it| it.tensor.is_unchecked() || it.tensor.computed_digest().is_some()) {
            fingerprint.value(bindings);
        }
        Ok(fingerprint)
    }

    pub fn value(&self, bindings: &[BoundWeight]) -> &Value {
        self.value.get_or_init(|| {
            let digest = match &self.saved {
                Some((saved, weights)) if bindings.iter().map(|it| &it.tensor.digest()[..]).eq(weights) => {
                    *saved
                }
                _ => store::fingerprint(&self.program, bindings),
            };
            Value { digest, hex: CString::new(store::hex(&digest)).unwrap_or_default() }
        })
    }

    /// What runs are counted under. Weights that have not been read are told apart by their addresses.
    pub fn statistics_key(&self, bindings: &[BoundWeight]) -> Digest {
        let addresses = || bindings.iter().map(|it| it.tensor.bytes().as_ptr().addr()).collect::<Vec<_>>();
        self.value.get().map_or_else(|| digest_of(&(self.program, addresses())), |value| value.digest)
    }
}
