//! The groups of a graph, and of the graphs inside its loops and branches.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::ir::{Graph, NodeId};

/// `G` is a group, or a group with what was selected for it.
pub struct Nest<'g, G> {
    pub graph: &'g Graph,
    /// In the order of their roots.
    pub groups: Vec<G>,
    /// Every control node, with a nest for each of its graphs.
    pub control: BTreeMap<NodeId, Vec<Nest<'g, G>>>,
}

impl<'g, G: Send> Nest<'g, G> {
    pub fn map<H: Send>(self, change: &(impl Fn(G) -> H + Sync)) -> Nest<'g, H> {
        let inner = |nests: Vec<Self>| nests.into_iter().map(|nest| nest.map(change)).collect();
        Nest {
            graph: self.graph,
            groups: self.groups.into_par_iter().with_min_len(4).map(change).collect(),
            control: self.control.into_iter().map(|(id, nests)| (id, inner(nests))).collect(),
        }
    }
}

impl<G> Nest<'_, G> {
    pub fn inner(&self) -> impl Iterator<Item = &Self> {
        self.control.values().flatten()
    }

    pub fn all_groups(&self) -> Vec<&G> {
        self.groups.iter().chain(self.inner().flat_map(Self::all_groups)).collect()
    }
}
