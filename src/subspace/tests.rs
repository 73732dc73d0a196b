use super::*;
use crate::Runtime;
use crate::graph::members;
use crate::math::vector::{dot, energy, normalize};
use crate::math::{Random, dense};

/// 400 rows from each subspace in turn, and each subspace cut into four pieces at random.
fn sample_of(dimensions: &[usize], rank: usize, noise: f32) -> (WeightedSample, Vec<Matrix>) {
    let mut random = Random::new(3, "test");
    let mut rows = Matrix::zeros(0, rank);
    let mut pieces = Vec::new();
    let mut bases = Vec::new();
    for (cluster, &dimension) in dimensions.iter().enumerate() {
        bases.push(dense::orthonormal_rows(&random.gaussian(dimension, rank)).cast());
        rows.append(&dense::product(&random.gaussian(400, dimension), &bases[cluster]));
        pieces.extend((0..400).map(|_| (4 * cluster + random.below(4)) as u32));
    }
    rows.values_mut().iter_mut().for_each(|value| *value += noise * random.normal() as f32);
    rows.iter_rows_mut().for_each(|row| _ = normalize(row));
    (WeightedSample { weights: vec![1.0; rows.rows()], rows, pieces }, bases)
}

#[test]
fn the_search_finds_the_count_and_the_dimensions() {
    for noise in [0.0, 0.02] {
        let (sample, bases) = sample_of(&[1, 3, 6], 20, noise);
        let mixture = Mixture::search(&sample, 12, &Runtime::default()).unwrap().unwrap();
        assert_eq!(mixture.components.iter().map(Component::dimension).collect::<Vec<_>>(), [1, 3, 6]);
        assert!(mixture.subspace_share() == 1.0 && mixture.clarity > 0.5);
        for (component, basis) in mixture.components.iter().zip(bases) {
            let captured = energy(dense::row_products(&component.basis, &basis).values());
            assert!(captured > 0.999 * basis.rows() as f32);
        }
    }
}

#[test]
fn noise_has_no_subspaces() {
    let found = Mixture::search(&sample_of(&[1, 1], 12, 100.0).0, 8, &Runtime::default()).unwrap();
    assert!(found.is_none_or(|mixture| mixture.subspace_share() == 0.0));
}

#[test]
fn scores_match_the_dense_likelihood() {
    let (sample, _) = sample_of(&[2, 3], 8, 0.3);
    let groups = members(sample.pieces.iter().copied(), 8);
    let components = Mixture::of_groups(&sample, groups, &Runtime::default()).unwrap().components;
    let fits = Scorer::new(components.iter()).score(sample.rows.values(), &[], &mut Default::default());

    let plain = |component: &Component, row: &[f32]| {
        let covariance = Matrix::from_fn(8, 8, |i, j| {
            let term = |k: usize| {
                (component.variances[k] - component.noise) * component.basis[(k, i)] * component.basis[(k, j)]
            };
            f64::from(
                (0..component.dimension()).map(term).sum::<f32>()
                    + if i == j { component.noise } else { 0.0 },
            )
        });
        let dense::Eigen { values, vectors } = dense::eigen(&covariance).unwrap();
        let along = |k: usize| vectors.row(k).iter().zip(row).map(|(a, &b)| a * f64::from(b)).sum::<f64>();
        let distance: f64 = (0..8).map(|k| along(k).powi(2) / values[k]).sum();
        4.0 * distance.ln() + values.iter().map(|value| value.ln()).sum::<f64>() / 2.0
            - f64::from(component.size / 800.0).ln()
    };
    for (row, fit) in sample.rows.iter_rows().zip(fits).step_by(9) {
        let smallest = components.iter().map(|component| plain(component, row)).fold(f64::INFINITY, f64::min);
        assert!((4.0 * f64::from(fit.cost).ln() - smallest).abs() < 1e-3);
    }
}

#[test]
fn pieces_of_one_subspace_merge_first() {
    let (sample, _) = sample_of(&[2; 6], 16, 0.05);
    let groups = members(sample.pieces.iter().copied(), 24);
    let scatters =
        groups.iter().map(|members| Scatter::of_rows(&sample.rows, &sample, members, 0.02, 16).unwrap());
    let path = MergePath::new(scatters.collect(), MergeOrder::Loss, 1, 16, &Runtime::default()).unwrap();
    assert_eq!(path.clusters(6), (0..24).map(|piece| piece / 4).collect::<Vec<_>>());
    assert_eq!(path.natural_count().0, 6);
}

#[test]
fn subspaces_that_share_most_directions_are_split() {
    let mut random = Random::new(4, "test");
    // The first lies along features 0 to 5, and the second along 3 to 6.
    let mut rows = Matrix::from_fn(1000, 20, |i, j| {
        let inside = if i < 600 { j < 6 } else { (3..7).contains(&j) };
        random.normal() as f32 * if inside { 1.0 } else { 0.02 }
    });
    rows.iter_rows_mut().for_each(|row| _ = normalize(row));
    let sample = WeightedSample { rows, weights: vec![1.0; 1000], pieces: vec![0; 1000] };
    let runtime = Runtime::default();
    let whole = Mixture::search(&sample, 1, &runtime).unwrap().unwrap();
    assert_eq!(whole.components[0].dimension(), 7);
    let split = whole.split(&sample, 0, &runtime).unwrap().unwrap();
    let mut dimensions: Vec<_> = split.components.iter().map(Component::dimension).collect();
    dimensions.sort_unstable();
    assert_eq!(dimensions, [4, 6]);
}

#[test]
fn pooling_with_a_memory_of_some_rows_is_fitting_them_all() {
    let mut random = Random::new(0, "test");
    let plane: Matrix = dense::product(&random.gaussian(600, 2), &random.gaussian(2, 20));
    let rows = plane.map(|cell: f32| cell + 0.2 * random.normal() as f32).unit_rows();
    let fit =
        |count: usize| Component::fit(&rows, &Vec::from_iter(0..count), |_| 1.0, count as f32, 2).unwrap();
    let [early, all] = [fit(500), fit(600)];
    let axes = Matrix::from_fn(early.dimension(), 20, |i, j| {
        early.basis[(i, j)] * (early.variances[i] - early.noise).sqrt()
    });
    let memory = PastRows { axes, noise: early.noise, size: early.size };
    let pooled = Component::pooled(&memory, &rows.select_rows(500..600), 1.0, 2).unwrap();
    assert_eq!((pooled.dimension(), pooled.size), (all.dimension(), 600.0));
    assert!((pooled.noise / all.noise - 1.0).abs() < 0.01);
    let cosines = dense::row_products(&pooled.basis, &all.basis);
    assert!(
        (0..2)
            .all(|i| cosines[(i, i)].abs() > 0.9999 && (pooled.variances[i] - all.variances[i]).abs() < 1e-3)
    );
}

/// 150 components, and 20 rows of each: three directions of its own about one common point, the first with that `offset`.
fn many_components(offset: f32) -> (Vec<Component>, Matrix) {
    let mut random = Random::new(4, "test");
    let common: Matrix = random.gaussian(1, 40);
    let mut all = Matrix::zeros(0, 40);
    let mut component = |_| {
        let axes: Matrix = random.gaussian(3, 40);
        let places: Matrix = random.gaussian(20, 3);
        let cell = |i, j| {
            let spread: f32 = (0..3).map(|k| (places[(i, k)] + [offset, 0.0, 0.0][k]) * axes[(k, j)]).sum();
            2.0 * common[(0, j)] + spread + 0.1 * random.normal() as f32
        };
        let rows = Matrix::from_fn(20, 40, cell).unit_rows();
        all.append(&rows);
        Component::fit(&rows, &Vec::from_iter(0..20), |_| 1.0, 20.0, 4).unwrap()
    };
    let components = (0..150).map(&mut component).collect();
    (components, all)
}

#[test]
fn each_choice_and_its_rival_match_a_plain_search() {
    let (components, rows) = many_components(4.0);
    let rows = rows.select_rows((0..3000).step_by(29));
    let scorer = Scorer::of_clusters(components.iter(), (0..).map(|component| component / 2));
    let forced =
        |cluster: u32| scorer.score(rows.values(), &vec![cluster; rows.rows()], &mut Default::default());
    let by_cluster = Vec::from_iter((0..75).map(forced));
    for (row, fit) in scorer.score(rows.values(), &[], &mut Default::default()).into_iter().enumerate() {
        let mut costs = Vec::from_iter(by_cluster.iter().map(|fits| fits[row].cost));
        costs.sort_by(f32::total_cmp);
        assert_eq!([fit.cost, fit.rival_cost], costs[..2]);
        for (cluster, fits) in (0..).zip(&by_cluster) {
            let rival = if cluster == fit.component / 2 { fit.rival_cost } else { fit.cost };
            assert_eq!((fits[row].component / 2, fits[row].rival_cost), (cluster, rival));
        }
    }
    for (row, fit) in rows.iter_rows().zip(scorer.nearest(rows.values(), &mut Default::default())) {
        let inside = |each: &Component| each.basis.iter_rows().map(|axis| dot(axis, row).powi(2)).sum();
        assert!((fit.inside - components.iter().map(inside).fold(0.0, f32::max)).abs() < 1e-5);
    }
}

#[test]
fn a_shortlist_finds_the_likeliest_even_where_centres_say_little() {
    for offset in [4.0, 0.0] {
        let (components, rows) = many_components(offset);
        let [listed, exact] = [Scorer::of_centred(&components, 0..), Scorer::new(components.iter())]
            .map(|scorer| scorer.score(rows.values(), &[], &mut Default::default()));
        let is_same =
            |(a, b): &(&ComponentFit, &ComponentFit)| (a.component, a.cost) == (b.component, b.cost);
        let same = listed.iter().zip(&exact).filter(is_same).count();
        assert!(same >= 2997, "{offset}: {same}");
    }
}
