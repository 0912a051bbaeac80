//! Digests that name programs and cache entries.

use serde::Serialize;

use super::BoundWeight;
use crate::ir::Digest;

/// A hash of this library's source. A plan is valid only for the build that made it.
pub const BUILD_ID: &str = env!("SOURCE_DIGEST");

/// Identifies what an executable computes. The names of its weights do not count.
pub fn fingerprint(program: &Digest, bindings: &[BoundWeight]) -> Digest {
    let weights: Vec<_> =
        bindings.iter().map(|binding| (binding.parameter, binding.tensor.digest())).collect();
    digest_of(&("vkpjrt fingerprint", program, weights))
}

pub fn digest_of(value: &impl Serialize) -> Digest {
    blake3::hash(&encode(value)).into()
}

pub fn hex(digest: &Digest) -> String {
    blake3::Hash::from(*digest).to_string()
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}
