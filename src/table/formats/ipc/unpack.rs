//! Compressed Arrow batches, unpacked into the scratch file a little at a time.

use std::io::{BufReader, Read};

use arrow::ipc::CompressionType;

use super::index::Batch;
use crate::Result;
use crate::runtime::MIB;
use crate::table::bytes::Access;
use crate::table::messages::damaged;
use crate::table::source::Opening;

/// Bytes unpacked between two writes: they stay in the cache.
const STEP_BYTES: usize = MIB / 4;

/// The largest history that a zstd frame may need, as a power of two: that of its highest level.
const MAX_ZSTD_WINDOW_LOG: u32 = 27;

/// Memory for a decoder: three of LZ4's largest blocks, or the history of zstd up to level 19.
const DECODER_BYTES: usize = 13 * MIB;

/// Points `batch` at an unpacked copy of its buffers.
pub(super) fn unpack(batch: &mut Batch, codec: CompressionType, opening: &Opening) -> Result<()> {
    let reading = &opening.reading;
    let staging = &opening.staging;
    let _memory = reading.runtime.reserve(DECODER_BYTES, "unpacking an Arrow batch")?;
    let reader = batch.file.open(Access::Sequential, &reading.traffic)?;
    let mut zstd = zstd::zstd_safe::DCtx::create();
    let mut step = Vec::with_capacity(STEP_BYTES);
    for buffer in batch.buffers.iter_mut().filter(|buffer| !buffer.is_empty()) {
        let packed = buffer.start + 8..buffer.end.max(buffer.start + 8);
        let stored = packed.end - packed.start;
        let packed = BufReader::with_capacity(STEP_BYTES.min(stored as usize), reader.stream(packed));
        let (length, unpacked): (u64, Box<dyn Read>) =
            match (i64::from_le_bytes(reader.array(buffer.start)?), codec) {
                (0, _) => (0, Box::new(std::io::empty())),
                (-1, _) => (stored, Box::new(packed)),
                (length, CompressionType::LZ4_FRAME) => {
                    (length as u64, Box::new(lz4_flex::frame::FrameDecoder::new(packed)))
                }
                (length, CompressionType::ZSTD) => {
                    let mut decoder = zstd::Decoder::with_context(packed, &mut zstd);
                    decoder.window_log_max(MAX_ZSTD_WINDOW_LOG).map_err(damaged)?;
                    (length as u64, Box::new(decoder))
                }
                _ => return Err(damaged("a batch has an unknown codec")),
            };
        let start = staging.bytes();
        let mut unpacked = unpacked.take(length.saturating_add(1));
        while unpacked.by_ref().take(STEP_BYTES as u64).read_to_end(&mut step).map_err(damaged)? > 0 {
            reading.runtime.check()?;
            staging.append(&step)?;
            step.clear();
        }
        *buffer = start..staging.bytes();
        if buffer.end - start != length {
            return Err(damaged("a buffer does not unpack to its stated length"));
        }
    }
    // Even a batch of empty buffers is read from the scratch file, which must then exist.
    staging.append(&[])?;
    batch.file = staging.file().clone();
    Ok(())
}
