//! The envelope of every value that outlives a run: a magic number, a kind, a format version, a
//! length and a checksum around a postcard body. `formats/model.md` has the layout.

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8; 8] = b"\x89SUBSEG\n";
const HEADER_BYTES: usize = 24;

/// What a framed file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    /// Four letters that name the content.
    pub kind: [u8; 4],
    /// The layout of the body.
    pub version: u32,
}

/// Why a framed file cannot be opened.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// Not a framed file, or one of another kind.
    #[error("it is another kind of file")]
    Kind,
    /// Whole, but in a layout that this release does not know.
    #[error("it has format version {0}, which is from a later release of subseg")]
    Version(u32),
    /// Cut short or altered.
    #[error("it is damaged (its checksum does not match)")]
    Damaged,
}

/// Whether `bytes` starts like a framed file.
pub fn is_framed(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

impl Format {
    /// Whether `bytes` claims to be of this kind.
    pub fn matches(self, bytes: &[u8]) -> bool {
        bytes.strip_prefix(MAGIC).is_some_and(|rest| rest.starts_with(&self.kind))
    }

    /// The bytes of a file that holds `value`.
    pub fn encode(self, value: &impl Serialize) -> Vec<u8> {
        let header = [MAGIC.as_slice(), &self.kind, &self.version.to_le_bytes(), &[0; 8]].concat();
        let mut bytes = postcard::to_extend(value, header).expect("plain data always serialises");
        let length = (bytes.len() - HEADER_BYTES) as u64;
        bytes[HEADER_BYTES - 8..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        let checksum = xxh3_64(&bytes);
        bytes.extend(checksum.to_le_bytes());
        bytes
    }

    pub fn decode<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<T, Unreadable> {
        if !self.matches(bytes) {
            return Err(Unreadable::Kind);
        }
        let (summed, checksum) = bytes.split_last_chunk::<8>().ok_or(Unreadable::Damaged)?;
        let (header, body) = summed.split_first_chunk::<HEADER_BYTES>().ok_or(Unreadable::Damaged)?;
        if xxh3_64(summed).to_le_bytes() != *checksum || header[16..] != (body.len() as u64).to_le_bytes() {
            return Err(Unreadable::Damaged);
        }
        match u32::from_le_bytes([header[12], header[13], header[14], header[15]]) {
            version if version == self.version => postcard::from_bytes(body).or(Err(Unreadable::Damaged)),
            version => Err(Unreadable::Version(version)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: Format = Format { kind: *b"TEST", version: 1 };

    #[test]
    fn every_cut_and_every_flipped_bit_is_noticed() {
        let value = (vec![1.5f32, -2.0], "name".to_owned());
        let bytes = FORMAT.encode(&value);
        let open = |bytes: &[u8]| FORMAT.decode::<(Vec<f32>, String)>(bytes);
        assert_eq!(open(&bytes), Ok(value));
        for bit in 0..8 * bytes.len() {
            let mut altered = bytes.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert!(open(&altered).is_err() && open(&bytes[..bit / 8]).is_err());
        }
    }

    #[test]
    fn a_later_version_is_named() {
        let later = Format { version: 2, ..FORMAT }.encode(&7u8);
        assert_eq!(FORMAT.decode::<u8>(&later), Err(Unreadable::Version(2)));
    }
}
