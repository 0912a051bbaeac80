//! The bytes of a constant, shared rather than copied, with a digest that is computed at most once.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

/// A BLAKE3 digest.
pub type Digest = [u8; 32];

/// Elements as the host holds them: dense, row-major and little-endian.
#[derive(Clone)]
pub struct Literal {
    bytes: Bytes,
    digest: Arc<OnceLock<Digest>>,
    is_generated: bool,
    is_unchecked: bool,
}

impl Literal {
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), digest: Arc::default(), is_generated: false, is_unchecked: false }
    }

    /// For a table that the compiler makes. The program lacks it, so the plan must hold it.
    pub fn generated(bytes: impl Into<Bytes>) -> Self {
        Self { is_generated: true, ..Self::new(bytes) }
    }

    /// For bytes whose digest was stored beside them, so that they need not be read.
    pub fn unchecked(bytes: Bytes, digest: Digest) -> Self {
        Self { digest: Arc::new(digest.into()), is_unchecked: true, ..Self::new(bytes) }
    }

    pub fn is_unchecked(&self) -> bool {
        self.is_unchecked
    }

    /// The digest, if it has been computed from the bytes already.
    pub fn computed_digest(&self) -> Option<&Digest> {
        self.digest.get().filter(|_| !self.is_unchecked)
    }

    pub fn is_generated(&self) -> bool {
        self.is_generated
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| blake3::hash(&self.bytes).into())
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Literal {}

impl Hash for Literal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.digest());
    }
}

impl std::fmt::Debug for Literal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<{} bytes>", self.bytes.len())
    }
}

/// The bits of one element, from up to eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
