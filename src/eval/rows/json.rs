//! Rows in JSON: an object on each line, an array of objects, or objects that are spread over lines.

use std::io::{self, BufRead, Read};

use serde::{Deserialize, de::IgnoredAny};

use super::{MAX_ROW_BYTES, NOT_UTF8, Parsed, Text, skip, too_long};
use crate::{Message, Value};

pub(super) fn rows(
    open: impl Fn() -> io::Result<Text>,
) -> io::Result<impl Iterator<Item = io::Result<Parsed>> + 'static> {
    let mut probe = Reader::new(open()?);
    let by_line = match probe.skip(b"")? {
        Some(b'[') => false,
        _ => {
            let first_line = probe.line;
            probe.value::<IgnoredAny>().is_err() || probe.line == first_line
        }
    };
    let mut reader = Reader::new(open()?);
    Ok(std::iter::from_fn(move || if by_line { reader.next_line() } else { reader.next_value() }.transpose()))
}

struct Reader {
    text: Text,
    line: u64,
}

impl Reader {
    fn new(text: Text) -> Self {
        Self { text, line: 1 }
    }

    /// A broken line spoils no other.
    fn next_line(&mut self) -> io::Result<Option<Parsed>> {
        let Some(_) = self.skip(b"")? else { return Ok(None) };
        let (line, mut bytes) = (self.line, Vec::new());
        if self.text.by_ref().take(MAX_ROW_BYTES as u64).read_until(b'\n', &mut bytes)? == MAX_ROW_BYTES {
            return Err(too_long(line));
        }
        self.line += 1;
        let Ok(text) = str::from_utf8(&bytes) else { return Ok(Some((line, Err(NOT_UTF8.into())))) };
        let value = serde_json::from_str(text.trim_end())
            .map_err(|cause| format!("this is not JSON: {} at column {}", without_place(&cause), cause.column()));
        Ok(Some((line, value.and_then(object))))
    }

    fn next_value(&mut self) -> io::Result<Option<Parsed>> {
        let Some(_) = self.skip(b"[,]")? else { return Ok(None) };
        let line = self.line;
        self.value().map(|value| Some((line, object(value))))
    }

    fn value<T: for<'de> Deserialize<'de>>(&mut self) -> io::Result<T> {
        let (line, mut bounded) = (self.line, self.by_ref().take(MAX_ROW_BYTES as u64));
        let value = T::deserialize(&mut serde_json::Deserializer::from_reader(&mut bounded));
        value.map_err(|cause| match bounded.limit() {
            0 => too_long(line),
            _ if cause.is_io() => cause.into(),
            _ => {
                let line = line + cause.line().saturating_sub(1) as u64;
                io::Error::other(format!("line {line}: this is not JSON: {}", without_place(&cause)))
            }
        })
    }

    fn skip(&mut self, also: &[u8]) -> io::Result<Option<u8>> {
        skip(&mut self.text, |byte| {
            self.line += u64::from(*byte == b'\n');
            byte.is_ascii_whitespace() || also.contains(byte)
        })
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        self.line += buffer[..count].iter().filter(|byte| **byte == b'\n').count() as u64;
        Ok(count)
    }
}

fn object(value: Value) -> Result<Message, String> {
    value
        .as_object()
        .cloned()
        .ok_or_else(|| format!("a row is a JSON object, and this is of type {}", value.type_name()))
}

/// The parser counts lines from the row's start, and not from the file's.
fn without_place(cause: &serde_json::Error) -> String {
    cause.to_string().split(" at line ").next().unwrap_or_default().to_owned()
}
