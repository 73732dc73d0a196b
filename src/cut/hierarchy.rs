//! A graph with its ever coarser forms, and the way from the coarsest back to the graph.

use super::coarsen::{self, CoarseLevel};
use super::refine::{NormalizedCut, refine};
use crate::Result;
use crate::graph::{CsrGraph, NONE, composed, label_of};
use crate::runtime::Stage;
use crate::store::Scratch;

pub struct Hierarchy<'a> {
    graph: &'a CsrGraph,
    /// Finest first.
    levels: Vec<CoarseLevel>,
}

impl<'a> Hierarchy<'a> {
    /// Coarsens `graph` down to about `target` nodes. Nodes without edges may be left out.
    pub fn coarsen(graph: &'a CsrGraph, target: usize, scratch: &Scratch, stage: &Stage) -> Result<Self> {
        Ok(Self { graph, levels: coarsen::levels(graph, target, scratch, stage)? })
    }

    /// One level that joins nothing and holds only `nodes`.
    pub fn of_nodes(graph: &'a CsrGraph, nodes: &[u32], scratch: &Scratch, stage: &Stage) -> Result<Self> {
        let mut parents = vec![NONE; graph.nodes];
        nodes.iter().zip(0..).for_each(|(&node, place)| parents[node as usize] = place);
        let coarse = coarsen::contract(graph, &parents, nodes.len(), scratch, stage)?;
        let memory = stage.runtime().reserve(0, "the cut")?;
        Ok(Self { graph, levels: vec![CoarseLevel { graph: coarse, parents, _memory: memory }] })
    }

    pub fn has_levels(&self) -> bool {
        !self.levels.is_empty()
    }

    pub fn coarsest(&self) -> &CsrGraph {
        self.graph_at(self.levels.len())
    }

    fn graph_at(&self, depth: usize) -> &CsrGraph {
        depth.checked_sub(1).map_or(self.graph, |level| &self.levels[level].graph)
    }

    /// The node of the coarsest graph that `node` went into, or `NONE`.
    pub fn ancestor(&self, node: u32) -> u32 {
        self.levels.iter().fold(node, |node, level| label_of(&level.parents, node))
    }

    /// Each node's label, given those of the coarsest graph.
    pub fn project(&self, labels: &[u32]) -> Vec<u32> {
        (0..self.graph.nodes as u32).map(|node| label_of(labels, self.ancestor(node))).collect()
    }

    /// The same, with the cut refined at each level that parts some nodes.
    pub fn uncoarsen(
        &self,
        labels: &[u32],
        pieces: usize,
        stage: &Stage,
    ) -> Result<(Vec<u32>, NormalizedCut)> {
        let mut objective = NormalizedCut::measure(self.coarsest(), labels, pieces)?;
        let mut labels = labels.to_vec();
        for (depth, level) in self.levels.iter().enumerate().rev() {
            labels = composed(&level.parents, &labels);
            let fine = self.graph_at(depth);
            if fine.nodes_with_edges > level.graph.nodes_with_edges {
                refine(fine, &mut labels, &mut objective, stage)?;
            }
        }
        Ok((labels, objective))
    }
}
