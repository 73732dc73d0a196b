//! Columns that come from `key=value` folders, typed and unescaped as Hive's readers do.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use percent_encoding::percent_decode_str;

/// Hive's spelling of a null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Each key in the folders of `paths`, with its value for each path.
pub(crate) fn partitions(paths: &[&Path]) -> Vec<(String, ArrayRef)> {
    let unescape = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut keys: Vec<(String, Vec<Option<String>>)> = vec![];
    for (file, path) in paths.iter().enumerate() {
        let folders =
            path.parent().into_iter().flatten().filter_map(|folder| folder.to_str()?.split_once('='));
        for (key, value) in folders.filter(|(key, _)| !key.is_empty()) {
            let key = unescape(key);
            let place = keys.iter().position(|(known, _)| *known == key).unwrap_or(keys.len());
            if place == keys.len() {
                keys.push((key, vec![None; paths.len()]));
            }
            keys[place].1[file] = (![NULL, ""].contains(&value)).then(|| unescape(value));
        }
    }
    keys.into_iter().map(|(key, values)| (key, typed(values.into()))).collect()
}

/// Integers or dates if all values are; otherwise the text.
fn typed(text: StringArray) -> ArrayRef {
    let all_dates = text.iter().flatten().all(|value| value.len() == "2026-01-31".len());
    let types = [Some(DataType::Int32), Some(DataType::Int64), all_dates.then_some(DataType::Date32)];
    let mut casts = types.iter().flatten().filter_map(|data_type| cast(&text, data_type).ok());
    casts.find(|values| values.null_count() == text.null_count()).unwrap_or_else(|| Arc::new(text.clone()))
}
