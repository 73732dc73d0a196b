//! The model of `decompose` as it is stored (`formats/decompose-model.md`).
//!
//! A released version's types never change. A new version gets new ones, and the old keep their
//! conversion to the working model.

mod checks;
mod v1;
mod v2;

pub use v1::{DecomposeV1, FeaturesV1, MatrixV1};
pub use v2::{CodeV2, LowRankV2};

use super::DecomposeModel;
use crate::store::framed::{Format, Unreadable};

const V1: Format = Format { kind: *b"RPCA", version: 1 };
pub const V2: Format = Format { version: 2, ..V1 };

impl DecomposeModel {
    /// The bytes of its file, which every later release opens.
    pub fn to_bytes(&self) -> Vec<u8> {
        V2.encode(&v2::DecomposeV2::from(self.clone()))
    }

    /// The model in the bytes of its file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        match V2.decode::<v2::DecomposeV2>(bytes) {
            Err(Unreadable::Version(1)) => V1.decode::<DecomposeV1>(bytes)?.try_into(),
            stored => stored?.try_into(),
        }
    }
}
