use super::*;
use crate::Runtime;
use crate::graph::graph_of;
use crate::math::Random;

fn cut_of(nodes: usize, edges: &[(u32, u32, f32)], pieces: PieceCount, threads: usize) -> Cut {
    let scratch = Scratch::temporary(None).unwrap();
    let runtime = Runtime::new(None, Some(threads));
    cut(&graph_of(nodes, edges, &scratch), pieces, 0, &scratch, &runtime.uncounted_stage("cut")).unwrap()
}

/// Node `i` is in group `i % groups`, and one edge in `stray` leaves its group.
fn planted(nodes: usize, groups: usize, stray: usize) -> Vec<(u32, u32, f32)> {
    let mut random = Random::new(1, "test");
    let edge = |i: usize| {
        let node = i % nodes;
        let other = random.below(nodes);
        let other = if random.below(stray) == 0 { other } else { other / groups * groups + node % groups };
        (node as u32, other as u32, 0.5 + random.uniform() as f32)
    };
    (0..8 * nodes).map(edge).filter(|edge| edge.0 != edge.1).collect()
}

/// The normalized cut over the count of pieces, from its definition.
fn plain_leakage(edges: &[(u32, u32, f32)], cut: &Cut) -> f64 {
    let mut volume = vec![0.0; cut.pieces];
    let mut leaving = vec![0.0; cut.pieces];
    for &(a, b, weight) in edges {
        let a = cut.labels[a as usize] as usize;
        let b = cut.labels[b as usize] as usize;
        for piece in [a, b] {
            volume[piece] += f64::from(weight);
            leaving[piece] += if a == b { 0.0 } else { f64::from(weight) };
        }
    }
    leaving.iter().zip(volume).map(|(leaving, volume)| leaving / volume).sum::<f64>() / cut.pieces as f64
}

#[test]
fn two_triangles_are_cut_at_the_bridge() {
    let edges = [(0, 1, 1.0), (1, 2, 1.0), (0, 2, 1.0), (2, 3, 0.1), (3, 4, 1.0), (4, 5, 1.0), (3, 5, 1.0)];
    let cut = cut_of(7, &edges, PieceCount::Exactly(2), 1);
    assert_eq!(cut.labels, [0, 0, 0, 1, 1, 1, NONE]);
    assert!((cut.leakage - 0.1 / 6.1).abs() < 1e-6);
}

#[test]
fn finds_planted_groups_through_several_levels() {
    let edges = planted(30_000, 6, 20);
    let cut = cut_of(30_000, &edges, PieceCount::Exactly(6), 1);
    let agreeing = (0..30_000).filter(|&node| cut.labels[node] == cut.labels[node % 6]).count();
    assert!(agreeing > 29_900, "{agreeing}");
    assert!((cut.leakage - plain_leakage(&edges, &cut)).abs() < 1e-4);
    assert_eq!(cut.labels, cut_of(30_000, &edges, PieceCount::Exactly(6), 4).labels);
}

#[test]
fn pieces_without_nodes_are_dropped_and_the_rest_keep_their_order() {
    let mut labels = [3, NONE, 0, 3, 5];
    assert_eq!(drop_empty(&mut labels, 7), 3);
    assert_eq!(labels, [1, NONE, 0, 1, 2]);
    assert_eq!(drop_empty(&mut labels, 3), 3);
    assert_eq!(labels, [1, NONE, 0, 1, 2]);
}

#[test]
fn connected_components_are_never_joined() {
    let cut = cut_of(4000, &planted(4000, 40, usize::MAX), PieceCount::Exactly(5), 2);
    assert_eq!(cut.pieces, 40);
    assert!((0..4000).all(|node| cut.labels[node] == cut.labels[node % 40]));
}

#[test]
fn the_ladder_passes_the_planted_groups_and_measures_each_rung() {
    let edges = planted(3000, 6, 20);
    let lists = graph_of(3000, &edges, &Scratch::temporary(None).unwrap()).load(usize::MAX).unwrap();
    let rungs = communities::ladder(&lists, &Runtime::default()).unwrap();
    assert!(
        rungs.is_sorted_by(|a, b| a.count > b.count)
            && rungs[0].count == 3000
            && rungs[rungs.len() - 1].count == 1
    );
    let weight =
        |edges: &mut dyn Iterator<Item = &(u32, u32, f32)>| edges.map(|edge| f64::from(edge.2)).sum::<f64>();
    for rung in &rungs {
        let mut between =
            edges.iter().filter(|edge| rung.labels[edge.0 as usize] != rung.labels[edge.1 as usize]);
        assert!((rung.crossing - weight(&mut between) / weight(&mut edges.iter())).abs() < 1e-4);
    }
    for labels in [communities::at_count(&lists, &rungs, 6), communities::linked(&lists, &rungs, 6, 6)] {
        assert!((0..3000).all(|node| labels[node] == labels[node % 6]) && labels[..6] == [0, 1, 2, 3, 4, 5]);
    }
}

#[test]
fn a_graph_without_edges_has_no_pieces() {
    let cut = cut_of(3, &[], PieceCount::AtLeast(2), 1);
    assert_eq!((cut.pieces, cut.labels), (0, vec![NONE; 3]));
}
