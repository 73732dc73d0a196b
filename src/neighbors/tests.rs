use super::*;
use crate::graph::{Edge, NONE};
use crate::math::vector::{dot, normalize};
use crate::math::{Matrix, dense};
use crate::runtime::MIB;

fn store(rows: &Matrix, scratch: &Scratch, runtime: &Runtime) -> Points {
    Points::of_matrix(rows, ROUNDING_RADIUS, scratch, &runtime.uncounted_stage("embed")).unwrap()
}

fn lists(rows: &Matrix, affinity: Affinity, runtime: &Runtime) -> Vec<Vec<Edge>> {
    let scratch = Scratch::temporary(None).unwrap();
    let found = connect(&store(rows, &scratch, runtime), affinity, 0, &scratch, runtime).unwrap();
    found.graph.open(&scratch).unwrap().load(usize::MAX).unwrap()
}

/// The share of some rows' true neighbours, by a plain search, that `lists` has.
fn plain_recall(rows: &Matrix, k: usize, lists: &[Vec<Edge>]) -> f64 {
    let mut units = rows.clone();
    units.iter_rows_mut().for_each(|row| _ = normalize(row));
    let hits = |row: usize| {
        let mut others: Vec<_> = (0..rows.rows())
            .filter(|&other| other != row)
            .map(|other| (dot(units.row(row), units.row(other)).abs(), other))
            .collect();
        others.sort_by(|a, b| b.0.total_cmp(&a.0));
        others[..k].iter().filter(|near| lists[row].iter().any(|edge| edge.target as usize == near.1)).count()
    };
    (0..100).map(hits).sum::<usize>() as f64 / (100 * k) as f64
}

#[test]
fn a_small_table_has_its_exact_neighbours() {
    let rows = Random::new(0, "test").gaussian(333, 7);
    for neighbors in [1, 6, 11, 16, 40] {
        let found = lists(&rows, Affinity { neighbors, weight: EdgeWeight::Equal }, &Runtime::default());
        assert!(plain_recall(&rows, neighbors, &found) > 0.995, "{neighbors}");
    }
}

#[test]
fn inner_products_are_the_weights_of_the_paper() {
    let rows: Matrix = Random::new(1, "test").gaussian(30, 5);
    let products = dense::row_products(&rows, &rows);
    let found =
        lists(&rows, Affinity { neighbors: 29, weight: EdgeWeight::InnerProduct }, &Runtime::default());
    for (row, edges) in found.iter().enumerate() {
        assert_eq!(edges.len(), 29);
        assert!(
            edges
                .iter()
                .all(|edge| (edge.weight / 2.0 - products[(row, edge.target as usize)].abs()).abs() < 1e-3)
        );
    }
}

#[test]
fn hashing_finds_the_same_neighbours_on_disk_and_in_memory() {
    let rows = Random::new(2, "test").gaussian(50_000, 6);
    let affinity = Affinity { neighbors: 5, weight: EdgeWeight::Equal };
    let found = lists(&rows, affinity, &Runtime::new(None, Some(1)));
    assert!(plain_recall(&rows, 5, &found) > 0.93);
    assert_eq!(found, lists(&rows, affinity, &Runtime::new(Some(72 * MIB), Some(5))));
}

#[test]
fn duplicates_and_empty_rows_are_not_points() {
    let scratch = Scratch::temporary(None).unwrap();
    let runtime = Runtime::default();
    let rows = Matrix::from_vec(5, 2, vec![1.0, 2.0, 0.0, 0.0, 3.0, 1.0, -2.0, -4.0, 1.0, 2.0]);
    let points = store(&rows, &scratch, &runtime);
    let mut labels = [7, NONE, 8, NONE, NONE];
    points.label_duplicates(&mut labels, &scratch).unwrap();
    assert_eq!((points.distinct, labels), (2, [7, NONE, 8, 7, 7]));
}
