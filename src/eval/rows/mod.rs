//! Files of rows, in JSON Lines or CSV, read one row at a time.

mod json;
mod table;
mod typed;

use std::{
    fmt::Display,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde_json::Value as Json;
use tempfile::NamedTempFile;

use crate::{Code, Error, Message, Result};
pub(crate) use typed::typed;

/// Far above the limit on a message, because a problem's hidden tests are part of its row.
const MAX_ROW_BYTES: usize = 256 << 20;

type Text = Box<dyn BufRead + Send>;

/// What is made of each row, as it is read.
pub(super) type Each<'a, T> = Box<dyn Iterator<Item = Result<T>> + Send + 'a>;

/// A row's line in the file, and its fields or what is wrong with it.
type Parsed = (u64, Result<Message, String>);

pub(super) struct Row {
    /// Counts from 1, without the header and blank lines.
    pub number: u64,
    pub line: u64,
    pub fields: Result<Message, String>,
}

/// What the reader of a file expects of its rows. A table's header is found by it, and its cells are typed by it.
#[derive(Clone, Default)]
pub(super) struct Columns {
    /// The JSON Schema of each field that is known.
    pub known: serde_json::Map<String, Json>,
    pub required: Vec<String>,
    /// Whether other fields are left out.
    pub closed: bool,
}

impl Columns {
    /// The fields of a flow's input. A flow that declares none takes any.
    pub fn of_input(schema: Option<&Json>) -> Self {
        let Some((schema, known)) = schema.and_then(|schema| Some((schema, schema["properties"].as_object()?))) else {
            return Self::default();
        };
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Json::as_str);
        Self { known: known.clone(), required: required.map(Into::into).collect(), closed: true }
    }

    pub fn require(mut self, name: &str) -> Self {
        self.known.entry(name).or_insert(Json::Null);
        if !self.requires(name) {
            self.required.push(name.to_owned());
        }
        self
    }

    pub fn takes(&self, name: &str) -> bool {
        !self.closed || self.known.contains_key(name)
    }

    pub fn select(&self, fields: &Message) -> Message {
        fields.iter().filter(|(name, _)| self.takes(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    fn requires(&self, name: &str) -> bool {
        self.required.iter().any(|required| required == name)
    }
}

/// The rows of a [`Batch`](super::Batch) or an [`Evaluation`](super::Evaluation). A file is read a row at a time.
#[derive(Clone, Debug)]
pub struct Rows {
    path: PathBuf,
    source: Source,
}

/// Each can be read from its start more than once.
#[derive(Clone, Debug)]
enum Source {
    File,
    /// What came through a pipe.
    Copy(Arc<NamedTempFile>),
    Lines(Arc<[u8]>),
}

impl Rows {
    /// A file of JSON Lines, JSON or CSV, plain or gzipped. `-` is standard input. Fails as `invalid_input` if it cannot
    /// be opened.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut rows = Self { path: path.to_owned(), source: Source::File };
        let keep = |source: &mut dyn Read| {
            let mut copy = NamedTempFile::new()?;
            io::copy(source, &mut copy).map(|_| Source::Copy(copy.into()))
        };
        let source = match path {
            _ if path == Path::new("-") => keep(&mut io::stdin()),
            _ if path.is_file() => Ok(Source::File),
            _ => File::open(path).and_then(|mut pipe| keep(&mut pipe)),
        };
        rows.source = source.map_err(|cause| rows.fault(cause))?;
        Ok(rows)
    }

    /// Rows that you have at hand. Fails as `invalid_input` if one is no object.
    pub fn of(rows: impl IntoIterator<Item = impl serde::Serialize>) -> Result<Self> {
        let lines = rows.into_iter().map(|row| Message::of(&row).map(|fields| format!("{fields}\n")));
        let lines = lines.collect::<Result<String>>()?.into_bytes();
        Ok(Self { path: "rows.jsonl".into(), source: Source::Lines(lines.into()) })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// An item is an error if the rest of the file cannot be read; a fault of one row alone is in its `fields`.
    pub(super) fn rows(&self, columns: &Columns) -> Result<impl Iterator<Item = Result<Row>> + use<'_>> {
        let parsed = self.parsed(columns).map_err(|cause| self.fault(cause))?;
        Ok(parsed.zip(1..).map(|(parsed, number)| {
            parsed.map(|(line, fields)| Row { number, line, fields }).map_err(|cause| self.fault(cause))
        }))
    }

    /// What `read` makes of each row's number and fields, for a file in which any bad row is an error.
    pub(super) fn read_all<T, F: FnMut(u64, Message) -> Result<T, String>>(
        &self,
        columns: &Columns,
        mut read: F,
    ) -> Result<impl Iterator<Item = Result<T>> + use<'_, T, F>> {
        Ok(self.rows(columns)?.map(move |row| {
            let Row { number, line, fields } = row?;
            let made = fields.and_then(|fields| read(number, fields));
            made.map_err(|why| self.fault(format_args!("row {number} (line {line}): {why}")))
        }))
    }

    pub(super) fn fault(&self, why: impl Display) -> Error {
        Error::new(Code::InvalidInput, format_args!("{}: {why}", self.path.display()))
    }

    fn parsed(&self, columns: &Columns) -> io::Result<Box<dyn Iterator<Item = io::Result<Parsed>> + Send>> {
        let name = self.path.to_string_lossy().to_lowercase();
        let is_json = match name.trim_end_matches(".gz").rsplit('.').next() {
            Some("json" | "jsonl" | "ndjson") => true,
            Some("csv" | "tsv") => false,
            Some("xlsx" | "xls" | "ods" | "parquet") => {
                return Err(io::Error::other("this format is not read; save the rows as CSV or JSON Lines"));
            }
            _ => matches!(skip(&mut self.text()?, u8::is_ascii_whitespace)?, Some(b'{' | b'[')),
        };
        let reopen = || self.text();
        Ok(if is_json { Box::new(json::rows(reopen)?) } else { Box::new(table::rows(reopen, columns.clone())?) })
    }

    fn text(&self) -> io::Result<Text> {
        let mut file: Text = match &self.source {
            Source::File => Box::new(BufReader::new(File::open(&self.path)?)),
            Source::Copy(copy) => Box::new(BufReader::new(File::open(copy.path())?)),
            Source::Lines(lines) => Box::new(io::Cursor::new(lines.clone())),
        };
        let is_gzip = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
        let bytes: Box<dyn Read + Send> = if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Box::new(BufReader::new(decoded)))
    }
}

/// Passes over the bytes that are `unwanted`, and gives the next one without taking it.
fn skip(text: &mut Text, mut unwanted: impl FnMut(&u8) -> bool) -> io::Result<Option<u8>> {
    loop {
        match text.fill_buf()?.first() {
            Some(byte) if unwanted(byte) => text.consume(1),
            next => return Ok(next.copied()),
        }
    }
}

fn too_long(line: u64) -> io::Error {
    io::Error::other(format!("the row on line {line} is longer than {} MiB", MAX_ROW_BYTES >> 20))
}

const NOT_UTF8: &str = "the text is not UTF-8; save the file with that encoding";

#[cfg(test)]
mod tests;
