//! Records as the bytes of a `body` column: JSON, compressed as an LZ4 block after its length, then a CRC-32 of both.
//!
//! A long record is a Zstandard frame in place of the length and the block.
//!
//! A commit repeats its texts and its field names, which compression removes. A database may check only the structure
//! of its files, so without the checksum a flipped bit would change a conversation unnoticed.

use std::{fmt, sync::Arc};

use flowact_actors::journal::Commit;
use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use serde::{Serialize, de::DeserializeOwned};

use super::letters::ChangeRow;

/// Reading one entry unpacks its whole row.
pub const ENTRIES_PER_ROW: usize = 16;

/// Phrases that a short record can refer to instead of holding them. Part of the format: never change a byte.
const DICTIONARY: &[u8] = concat!(
    r#"{"state":{"fields":{"through":,"from":"origin":{"sender":"","root":"","hops":1,"reply_to":"parent":"asker":"#,
    r#"{"seq":1,"at":17,"run":"","record":{"accepted":{"message":{"text":""},"definition":""}}}"#,
    r#"","record":{"started":{"call":"","step":{"effect":{"digest":"","model":true}}}}}{"seq":"#,
    r#"","record":{"completed":{"call":"","result":{"text":"","finish":"stop","model":""#,
    r#"","record":{"finished":{"changes":[{"child":"","field":"history","append":[{"role":"user","content":""#,
    r#""},{"role":"assistant","content":""}]}]}}}"#,
    r#"{"run":"","address":"","status":"running","output":null,"status":"done","output":{"text":""},"error":null,"#,
    r#""questions":[],"pending":0,"usage":{"model_calls":1,"input_tokens":0,"output_tokens":0},"accepted_at":17"#,
    r#","ended_at":null,"first":1,"last":0}"#,
)
.as_bytes();

/// LZ4 finds a repeat only within 64 KiB. A longer record may hold one text many times, as a group's histories do.
const LONG_BYTES: usize = 128 << 10;
/// How a Zstandard frame begins. As an LZ4 block's length it would be over 4 GB.
const FRAME: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

type Outcome<T> = Result<T, Flaw>;

/// Why a record cannot be read or written.
#[derive(Debug)]
pub enum Flaw {
    Damaged(String),
    Unstorable(String),
}

impl Flaw {
    pub fn damaged(cause: impl fmt::Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

/// A commit with the body of each of its records, in the same order.
pub struct Packed {
    pub commit: Arc<Commit>,
    pub entries: Vec<Vec<u8>>,
    pub runs: Vec<Vec<u8>>,
    pub sources: Vec<Vec<u8>>,
    pub cached: Vec<Vec<u8>>,
    pub snapshot: Option<Vec<u8>>,
    pub card: Option<Vec<u8>>,
    pub letters: Vec<ChangeRow>,
}

impl Packed {
    pub fn new(commit: Arc<Commit>) -> Outcome<Self> {
        Ok(Self {
            entries: commit.entries.chunks(ENTRIES_PER_ROW).map(pack_all).collect::<Outcome<_>>()?,
            runs: commit.runs.iter().map(|row| pack(&super::questions::shortened(row))).collect::<Outcome<_>>()?,
            sources: commit.sources.iter().map(|source| pack(&source.text)).collect::<Outcome<_>>()?,
            cached: commit.cached.iter().map(|(_, result)| pack(result)).collect::<Outcome<_>>()?,
            snapshot: commit.snapshot.as_ref().map(pack).transpose()?,
            card: commit.card.as_ref().map(pack).transpose()?,
            letters: commit.letters.iter().map(ChangeRow::of).collect::<Outcome<_>>()?,
            commit,
        })
    }
}

pub fn pack(record: &impl Serialize) -> Outcome<Vec<u8>> {
    pack_all(std::slice::from_ref(record))
}

fn pack_all(records: &[impl Serialize]) -> Outcome<Vec<u8>> {
    let mut json = Vec::with_capacity(1024);
    for record in records {
        serde_json::to_writer(&mut json, record).map_err(|cause| Flaw::Unstorable(cause.to_string()))?;
    }
    match json.len() {
        ..LONG_BYTES => Ok(seal(compress_prepend_size_with_dict(&json, DICTIONARY))),
        length if u32::try_from(length).is_err() => Err(Flaw::Unstorable("it is larger than 4 GB".into())),
        _ => compress_long(&json).map(seal).map_err(|cause| Flaw::Unstorable(cause.to_string())),
    }
}

fn compress_long(json: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.long_distance_matching(true)?;
    let mut frame = compressor.compress(json)?;
    frame.shrink_to_fit();
    Ok(frame)
}

/// Little-endian numbers, which would not compress, and the checksum.
pub fn pack_vector(vector: &[f32]) -> Vec<u8> {
    seal(vector.iter().flat_map(|value| value.to_le_bytes()).collect())
}

pub fn unpack_vector(body: &[u8]) -> Outcome<impl Iterator<Item = f32>> {
    Ok(unseal(body)?.as_chunks().0.iter().copied().map(f32::from_le_bytes))
}

pub fn unpack<T: DeserializeOwned>(body: &[u8]) -> Outcome<T> {
    serde_json::from_slice(&json(body)?).map_err(Flaw::damaged)
}

pub fn unpack_all<T: DeserializeOwned>(body: &[u8]) -> Outcome<Vec<T>> {
    serde_json::Deserializer::from_slice(&json(body)?).into_iter().collect::<Result<_, _>>().map_err(Flaw::damaged)
}

fn json(body: &[u8]) -> Outcome<Vec<u8>> {
    match unseal(body)? {
        frame if frame.starts_with(&FRAME) => zstd::decode_all(frame).map_err(Flaw::damaged),
        block => decompress_size_prepended_with_dict(block, DICTIONARY).map_err(Flaw::damaged),
    }
}

fn seal(mut body: Vec<u8>) -> Vec<u8> {
    body.extend(crc32fast::hash(&body).to_le_bytes());
    body
}

fn unseal(body: &[u8]) -> Outcome<&[u8]> {
    match body.split_last_chunk() {
        Some((packed, sum)) if crc32fast::hash(packed) == u32::from_le_bytes(*sum) => Ok(packed),
        _ => Err(Flaw::damaged("a record does not match its checksum")),
    }
}

/// A count as a column's signed integer, saturating.
pub fn integer(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
