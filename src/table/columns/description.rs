//! How columns are chosen, and what is said of them.

use serde::{Deserialize, Serialize};

/// A user's choice of columns, each by a name or a glob pattern, and of the cells that count as gaps.
#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct Selection {
    /// The features: one vector column, or any count of numeric ones. `None` lets the table decide.
    pub features: Option<Vec<String>>,
    /// Columns that are neither features nor carried.
    pub exclude: Vec<String>,
    /// The exact columns to carry. `None` carries all that are not features.
    pub keep: Option<Vec<String>>,
    /// Values that stand for no reading, in every feature.
    pub missing: Vec<f64>,
    /// Whether the first line of a text file holds names. `None` lets the file tell, which is an error where a line of
    /// numbers could be either.
    pub header: Option<bool>,
    /// The text column by which `segment` and `apply` describe each cluster. It need not be carried.
    pub describe: Option<String>,
}

/// A value that stands for no reading.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct MissingCode {
    /// The feature in which it does; `None` for all.
    pub feature: Option<usize>,
    pub value: f64,
}

/// The features of a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Features {
    /// The cells of one vector column.
    Vector {
        /// The column's name.
        name: String,
        /// The cells in each row.
        length: usize,
    },
    /// One column for each feature.
    Named(Vec<String>),
}

impl Features {
    /// The count of features.
    pub fn len(&self) -> usize {
        match self {
            Self::Vector { length, .. } => *length,
            Self::Named(names) => names.len(),
        }
    }

    /// Whether there are none, which is never so for a table that was opened from files.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn is_vector(&self) -> bool {
        matches!(self, Self::Vector { .. })
    }

    /// The name of a feature's column, or `x[3]` for a cell of the vector `x`.
    pub fn name(&self, feature: usize) -> String {
        match self {
            Self::Vector { name, .. } => format!("{name}[{feature}]"),
            Self::Named(names) => names[feature].clone(),
        }
    }
}

/// One column of the input.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// Its name, made unique and not empty where the file's was not.
    pub name: String,
    /// What it is taken for.
    pub role: Role,
    /// Why, in a few words.
    pub reason: String,
    /// Whether it is copied to the per-row output.
    pub carried: bool,
}

/// What a column is taken for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A feature, or the vector of all of them.
    Feature,
    /// It tells rows apart: an identifier, an index, a counter or a partition key.
    Key,
    /// A date or a time.
    Time,
    /// A class or a target, which a result may be scored against.
    Label,
    /// Anything else that goes on to the output.
    Carried,
    /// Not read at all.
    Excluded,
}

impl Role {
    /// Its name in summaries.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Feature => "feature",
            Self::Key => "key",
            Self::Time => "time",
            Self::Label => "label",
            Self::Carried => "carried",
            Self::Excluded => "excluded",
        }
    }
}
