//! A parallel sweep over a graph that gives the same outcome on any count of threads.
//!
//! The chunks are taken in waves. Within a wave, moves are proposed in parallel against a state that
//! does not change, and then committed one by one in node order.

use crate::Result;
use crate::graph::{CsrGraph, Edge, EdgeAccumulator, LoadedChunk, chunk_bytes};
use crate::runtime::{Stage, THREAD_BYTES, Tasks};

/// The fewest waves in a sweep: later ones see the moves of earlier ones.
const MIN_WAVES: usize = 8;

/// Chunks in a wave, unless the graph is so large that there would be over `MAX_WAVES`.
const WAVE_CHUNKS: usize = 16;

/// The most waves in a sweep.
const MAX_WAVES: usize = 128;

/// A graph of fewer edges is swept on one thread, which is sooner than starting threads for each wave.
const MIN_PARALLEL_EDGES: usize = 1 << 17;

/// One worker's buffers.
#[derive(Default)]
pub struct SweepBuffers {
    pub accumulator: EdgeAccumulator,
    pub labels: Vec<u32>,
}

fn wave_chunks(chunks: usize) -> usize {
    chunks.div_ceil(MIN_WAVES).min(WAVE_CHUNKS).max(chunks.div_ceil(MAX_WAVES))
}

/// About the most that a sweep over that many `edges` holds with one worker.
pub fn sweep_bytes(edges: usize) -> usize {
    let chunk = chunk_bytes(edges);
    (2 * wave_chunks((edges * (size_of::<Edge>() + 1)).div_ceil(chunk)) + 3) * chunk + THREAD_BYTES
}

/// One pass over every node. A chunk's proposals hold at most twice the chunk's bytes.
pub fn sweep<S: Sync, P: Send>(
    graph: &CsrGraph,
    state: &mut S,
    stage: &Stage,
    propose: impl Fn(&S, &LoadedChunk, &mut SweepBuffers) -> P + Sync,
    mut commit: impl FnMut(&mut S, P),
) -> Result<()> {
    let runtime = stage.runtime();
    let chunks = graph.chunks();
    let wave = wave_chunks(chunks);
    let _proposals = runtime.reserve(2 * wave * graph.chunk_bytes(), "a wave of moves in the cut")?;
    let serial = (graph.edges < MIN_PARALLEL_EDGES).then(|| runtime.single_threaded());
    let runtime = serial.as_ref().unwrap_or(runtime);
    for first in (0..chunks).step_by(wave.max(1)) {
        let frozen = &*state;
        let work = |buffers: &mut SweepBuffers, chunk| {
            Ok(propose(frozen, &graph.load_chunk(first + chunk)?, buffers))
        };
        let mut proposals = Vec::new();
        runtime.map_ordered(
            Tasks { count: wave.min(chunks - first), worker_bytes: 3 * graph.chunk_bytes() },
            SweepBuffers::default,
            work,
            |proposal| {
                proposals.push(proposal);
                Ok(())
            },
        )?;
        proposals.into_iter().for_each(|proposal| commit(state, proposal));
        stage.advance(1);
    }
    stage.read(graph.file.bytes);
    Ok(())
}
