//! JSON with its long texts escaped by SIMD. Every call writes the whole history, and serde_json goes byte by byte.
//!
//! A formatter is handed a string only once it is escaped, but bytes as they are. So such a text is passed as bytes.

use std::io;

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

/// For `serialize_with`, on a field that is written by [`write()`] alone.
pub(super) fn mark<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(text.as_bytes())
}

pub(super) fn write(json: &mut Vec<u8>, value: impl Serialize) -> serde_json::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(json, BytesAsText::default()))
}

#[derive(Default)]
struct BytesAsText {
    escaped: Vec<u8>,
}

impl Formatter for BytesAsText {
    fn write_byte_array<W: ?Sized + io::Write>(&mut self, writer: &mut W, text: &[u8]) -> io::Result<()> {
        self.escaped.clear();
        json_escape_simd::escape_into(simdutf8::basic::from_utf8(text).map_err(io::Error::other)?, &mut self.escaped);
        writer.write_all(&self.escaped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize)]
    struct Marked<'a>(#[serde(serialize_with = "mark")] &'a str);

    #[test]
    fn any_text_is_written_as_serde_json_writes_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters = Vec::from_iter(('\0'..='\u{a0}').chain("é語🌊\u{2028}".chars()));
        for length in 0..300 {
            let text: String = (0..length).filter_map(|_| random.choice(&letters)).collect();
            let mut json = Vec::new();
            write(&mut json, (Marked(&text), 1.5, Marked("end"))).unwrap();
            assert_eq!(String::from_utf8(json).unwrap(), serde_json::to_string(&(text, 1.5, "end")).unwrap());
        }
    }
}
