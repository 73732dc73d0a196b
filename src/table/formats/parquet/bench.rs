//! The two ways to decompress a page, for the benchmark that compares them.

use parquet::schema::types::SchemaDescriptor;

use super::index::ParquetSource;
use super::pages::{Directory, Loader};
use crate::table::bytes::Reader;
use crate::{Result, Runtime};

/// What decompresses a page.
#[derive(Debug, Clone, Copy)]
pub enum Decompressor {
    /// This crate, into a buffer that it uses again.
    Own,
    /// The Parquet crate.
    Library,
}

pub(crate) fn load_pages(
    source: &ParquetSource,
    reader: &Reader,
    decompressor: Decompressor,
    runtime: &Runtime,
) -> Result<usize> {
    let leaf = SchemaDescriptor::new(source.schema.clone()).column(0);
    let mut bytes = 0;
    for chunk in (0..source.groups.len() - 1).map(|group| &source.chunks(group, 0)[0]) {
        let loader = Loader { leaf: leaf.clone(), reader: reader.clone(), codec: chunk.codec };
        for entry in &Directory::walk(reader, chunk, runtime)?.pages {
            let page = match decompressor {
                Decompressor::Own => loader.load(entry)?,
                Decompressor::Library => loader.parse(entry, chunk.codec)?,
            };
            bytes += page.buffer().len();
        }
    }
    Ok(bytes)
}
