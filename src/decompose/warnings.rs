//! Doubts about a model. They follow from the model alone, so a resumed run and `apply` have them too.

use super::DecomposeModel;
use crate::Runtime;

pub fn raise(model: &DecomposeModel, runtime: &Runtime) {
    let count = model.features.len();
    if !model.has_structure {
        let message = "the fitted table has no structure to speak of: the other cells predict a cell little \
                       better than its feature's centre does, so fills and the low-rank part say little";
        runtime.warn("no_structure", message);
    }
    if let unmodelled @ [first, ..] =
        &Vec::from_iter((0..count).filter(|&j| !model.low_rank.is_modelled(j)))[..]
    {
        let message = format!(
            "{} of the features, such as {:?}, have too few values in the sampled rows to be modelled; \
             their cells are passed through unchecked and their gaps are not filled",
            unmodelled.len(),
            model.features.name(*first)
        );
        runtime.warn("unmodelled_features", message);
    }
    let mut found: Vec<(usize, f64)> =
        model.codes.iter().filter_map(|code| Some((code.feature?, code.value))).collect();
    found.dedup_by_key(|&mut (feature, _)| feature);
    if let Some(&(first, value)) = found.first() {
        let message = format!(
            "{} of the features have a code for no reading, such as {value:?} in {:?}; those cells count as gaps. \
             If it is a reading, fit with --missing nan, which looks for no codes",
            found.len(),
            model.features.name(first)
        );
        runtime.warn("missing_codes", message);
    }
}
