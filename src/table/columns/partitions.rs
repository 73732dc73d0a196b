//! Columns that come from `key=value` folders, typed and unescaped as Hive's readers do.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use percent_encoding::percent_decode_str;

use super::common::convert;

/// Hive's spelling of a null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Each key in the folders of `paths`, with its value for each path.
pub(crate) fn partitions(paths: &[&Path]) -> Vec<(String, ArrayRef)> {
    let unescape = |text| percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into_owned();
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

/// Integers or dates if all values are spelt as those print; otherwise the text. So a code keeps its zeros, and no
/// two values merge. Months, days and hours may all be padded to two digits.
fn typed(text: StringArray) -> ArrayRef {
    let are_padded =
        text.iter().flatten().all(|value| matches!(value.as_bytes(), [b'0'..=b'9', b'0'..=b'9']));
    let text: ArrayRef = Arc::new(text);
    let types = [DataType::Int32, DataType::Int64, DataType::Date32];
    let mut casts = types.iter().filter_map(|data_type| convert(&text, data_type).ok());
    let is_spelt_so = |values: &ArrayRef| convert(values, &DataType::Utf8).is_ok_and(|back| *back == *text);
    casts.find(|values| are_padded || is_spelt_so(values)).unwrap_or(text.clone())
}
