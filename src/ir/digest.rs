//! Canonical digests. A node's digest covers its operation, its types and its operands' digests, so
//! names, locations and the order of independent nodes do not count.

use std::hash::{Hash, Hasher};

use super::{Digest, Graph, Precision, Program, Value};

impl Program {
    pub fn digest(&self) -> Digest {
        digest_of((&self.signature, &self.graph))
    }
}

impl Graph {
    fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| {
            let digests = self.node_digests();
            let effects = self.nodes().filter(|(_, node)| node.op.has_effects());
            let effects: Vec<_> = effects.map(|(id, _)| digests[id.index()]).collect();
            digest_of((resolve(&digests, self.results()), effects))
        })
    }

    /// Nodes of two graphs with one digest give the same values from the same parameters.
    pub fn node_digests(&self) -> Vec<Digest> {
        let (mut digests, mut effects) = (Vec::with_capacity(self.nodes().len()), 0usize);
        for (_, node) in self.nodes() {
            // Two equal receives give different values, so each one's turn is part of it.
            let turn = node.op.has_effects().then_some(effects);
            let mut digest = digest_of((&node.op, &node.types, resolve(&digests, &node.operands), turn));
            if node.precision == Precision::Stated {
                digest = digest_of((digest, "stated precision"));
            }
            effects += usize::from(turn.is_some());
            digests.push(digest);
        }
        digests
    }
}

fn resolve(digests: &[Digest], values: &[Value]) -> Vec<(Digest, u32)> {
    values.iter().map(|value| (digests[value.node.index()], value.result)).collect()
}

impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Graph {}

impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.digest());
    }
}

pub fn digest_of(value: impl Hash) -> Digest {
    let mut bytes = Encoding(Vec::with_capacity(256));
    value.hash(&mut bytes);
    blake3::hash(&bytes.0).into()
}

/// Collects what `Hash` writes, which tells unequal values apart.
struct Encoding(Vec<u8>);

impl Hasher for Encoding {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the bytes are read")
    }
}
