//! Rows in CSV, with whichever separator and below whatever title the header is found.

use std::{
    io::{self, BufRead},
    sync::Arc,
};

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::{Columns, MAX_ROW_BYTES, NOT_UTF8, Parsed, Text, skip, too_long};
use crate::{Message, data::excerpt, eval::typed};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many records from the top may be the header.
const HEADER_SEARCH: usize = 20;
const MAX_COLUMNS: usize = 1 << 16;

pub(super) fn rows(
    open: impl Fn() -> io::Result<Text>,
    columns: Columns,
) -> io::Result<impl Iterator<Item = io::Result<Parsed>> + 'static> {
    let (header, mut records) = find_header(open, &columns)?;
    let (names, separator) = (names(&header, &columns)?, records.separator);
    Ok(std::iter::from_fn(move || records.next().transpose())
        .map(move |record| record.map(|record| (record.line, fields(&record, &names, &columns, separator)))))
}

/// The first record that names the required columns, under the separator that splits it into the most.
fn find_header(open: impl Fn() -> io::Result<Text>, columns: &Columns) -> io::Result<(Record, Records)> {
    let (mut found, mut tops) = (Vec::new(), Vec::new());
    for separator in SEPARATORS {
        let mut records = Records::new(open()?, separator);
        let mut above = Vec::new();
        for place in 0..HEADER_SEARCH {
            // Under the wrong separator, quotes may seem broken.
            let Ok(Some(record)) = records.next() else { break };
            tops.extend((place == 0).then(|| record.texts().collect::<Vec<_>>()));
            if is_header(&record, columns) {
                let rival = above.into_iter().find(|line| may_head(line, &record, columns));
                found.push((record, records, rival));
                break;
            }
            above.push(record);
        }
    }
    let best = found.into_iter().min_by_key(|(header, ..)| (header.line, std::cmp::Reverse(header.cells.len())));
    match best {
        Some((header, records, None)) => return Ok((header, records)),
        Some((header, _, Some(rival))) => {
            return Err(io::Error::other(format!(
                "line {} looks like the header, but line {} has the names that are needed: rename the columns `{}`, \
                 or remove the lines above the header",
                rival.line,
                header.line,
                excerpt(&rival.texts().collect::<Vec<_>>().join("`, `"), 200)
            )));
        }
        None => {}
    }
    let mut records = Records::new(open()?, b',');
    let Some(top) = tops.into_iter().max_by_key(Vec::len) else {
        return Ok((records.next()?.unwrap_or_default(), records));
    };
    let has = |name: &&String| top.iter().any(|cell| same_name(cell, name));
    let missing: Vec<_> = match &columns.required[..] {
        [] => columns.known.keys().map(String::as_str).collect(),
        required => required.iter().filter(|name| !has(name)).map(String::as_str).collect(),
    };
    Err(io::Error::other(format!(
        "no column is named `{}`; the first line has `{}`",
        missing.join("` or `"),
        excerpt(&top.join("`, `"), 200)
    )))
}

fn is_header(record: &Record, columns: &Columns) -> bool {
    let has = |name: &String| record.texts().any(|cell| same_name(&cell, name));
    match &columns.required[..] {
        // Excel's note of the separator.
        _ if record.cells.first().is_some_and(|cell| cell.starts_with(b"sep=")) => false,
        [] => columns.known.is_empty() || columns.known.keys().any(has),
        required => required.iter().all(has),
    }
}

/// Whether `line` may be the header, and `below` a row that happens to hold a column's name.
fn may_head(line: &Record, below: &Record, columns: &Columns) -> bool {
    let filled = |record: &Record| record.texts().filter(|cell| !cell.trim().is_empty()).collect::<Vec<_>>();
    let is_label = |cell: &String| cell.trim().starts_with(char::is_alphabetic) && !cell.contains(':');
    let is_known = |cell: &String| columns.known.keys().any(|name| same_name(cell, name));
    let (labels, cells) = (filled(line), filled(below));
    labels.len() == cells.len() && labels.iter().all(is_label) && !cells.iter().all(is_known)
}

fn same_name(cell: &str, name: &str) -> bool {
    cell.trim().to_lowercase() == name.to_lowercase()
}

/// The field that each column fills, if any.
fn names(header: &Record, columns: &Columns) -> io::Result<Vec<Option<Arc<str>>>> {
    let refuse = |why: String| Err(io::Error::other(format!("line {}: {why}", header.line)));
    if header.cells.iter().any(|cell| str::from_utf8(cell).is_err()) {
        return refuse(NOT_UTF8.into());
    }
    let (mut names, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for cell in header.texts() {
        let known = || columns.known.keys();
        let name = known().find(|name| **name == cell).or_else(|| known().find(|name| same_name(&cell, name)));
        let name =
            Some(name.map_or(cell.trim(), String::as_str)).filter(|name| !name.is_empty() && columns.takes(name));
        if let Some(twice) = name.filter(|name| !seen.insert(name.to_string())) {
            return refuse(format!("two columns are named `{}`", excerpt(twice, 80)));
        }
        names.push(name.map(Into::into));
    }
    Ok(names)
}

fn fields(record: &Record, names: &[Option<Arc<str>>], columns: &Columns, separator: u8) -> Result<Message, String> {
    let mut fields = Message::new();
    for (place, cell) in record.cells.iter().enumerate() {
        match names.get(place) {
            Some(Some(name)) => {
                let text = str::from_utf8(cell).map_err(|_| NOT_UTF8)?;
                let is_optional = || columns.known.contains_key(&**name) && !columns.requires(name);
                let value = typed(text, columns.known.get(&**name));
                let number = (separator == b';').then(|| with_decimal_point(text)).flatten();
                let number =
                    number.map(|number| typed(&number, columns.known.get(&**name))).filter(|it| it.as_f64().is_some());
                // Spreadsheets use semicolons where the comma is decimal, and the point parts thousands.
                if separator == b';' && number.is_none() && value.as_f64().is_some() && may_have_thousands_point(text) {
                    return Err(format!(
                        "in a file with semicolons, `{text}` for `{name}` may mean thousands; write {} or {text}0",
                        text.replace('.', "")
                    ));
                }
                if !(text.is_empty() && is_optional()) {
                    fields.insert(name.clone(), number.unwrap_or(value));
                }
            }
            // A data frame's index is a first column without a name.
            Some(None) if columns.closed || place == 0 => {}
            _ if cell.is_empty() => {}
            _ => {
                return Err(format!(
                    "the header has no name for column {}, which holds `{}`; put a value that contains the separator \
                     in quotes, and remove any title above the header",
                    place + 1,
                    excerpt(&String::from_utf8_lossy(cell), 40)
                ));
            }
        }
    }
    Ok(fields)
}

/// `1.234,5` as `1234.5`, if the text is a number with a decimal comma.
fn with_decimal_point(text: &str) -> Option<String> {
    let (whole, fraction) = text.trim().split_once(',')?;
    let groups = Vec::from_iter(whole.split(['.', ' ', '\u{a0}', '\u{202f}']));
    let is_number = groups.iter().skip(1).all(|group| group.len() == 3) && fraction.starts_with(char::is_numeric);
    is_number.then(|| format!("{}.{fraction}", groups.concat()))
}

fn may_have_thousands_point(number: &str) -> bool {
    let parts = number.trim_start_matches('-').split_once('.');
    parts.is_some_and(|(whole, rest)| (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3)
}

#[derive(Default)]
struct Record {
    line: u64,
    cells: Vec<Vec<u8>>,
}

impl Record {
    fn texts(&self) -> impl Iterator<Item = String> {
        self.cells.iter().map(|cell| String::from_utf8_lossy(cell).into_owned())
    }
}

/// Reads cell by cell, because whole records would hide an unclosed quote that swallows the rows after it.
struct Records {
    text: Text,
    parser: csv_core::Reader,
    separator: u8,
    line: u64,
}

impl Records {
    fn new(text: Text, separator: u8) -> Self {
        Self { text, parser: ReaderBuilder::new().delimiter(separator).build(), separator, line: 1 }
    }

    /// The next record that is not blank.
    fn next(&mut self) -> io::Result<Option<Record>> {
        loop {
            let more = skip(&mut self.text, |byte| {
                self.line += u64::from(*byte == b'\n');
                b" \r\n".contains(byte)
            });
            let Some(_) = more? else { return Ok(None) };
            let (mut record, mut room) = (Record { line: self.line, cells: Vec::new() }, MAX_ROW_BYTES);
            loop {
                let (cell, is_last) = self.cell(&mut room)?;
                record.cells.push(cell);
                if is_last {
                    break;
                } else if record.cells.len() == MAX_COLUMNS {
                    return Err(io::Error::other(format!("line {} has over {MAX_COLUMNS} columns", record.line)));
                }
            }
            if record.cells.iter().any(|cell| !cell.is_empty()) {
                return Ok(Some(record));
            }
        }
    }

    /// A cell, and whether it ends its record. Spaces around it count only within quotes.
    fn cell(&mut self, room: &mut usize) -> io::Result<(Vec<u8>, bool)> {
        skip(&mut self.text, |byte| *byte == b' ')?;
        let (line, mut raw, mut cell, mut piece) = (self.line, Vec::new(), Vec::new(), [0; 1024]);
        let is_last = loop {
            let input = self.text.fill_buf()?;
            let (result, read, written) = self.parser.read_field(input, &mut piece);
            raw.extend_from_slice(&input[..read]);
            cell.extend_from_slice(&piece[..written]);
            self.text.consume(read);
            *room = room.checked_sub(read).ok_or_else(|| too_long(line))?;
            match result {
                ReadFieldResult::Field { record_end } => break record_end,
                ReadFieldResult::End => break true,
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
            }
        };
        let count = |wanted: u8| raw.iter().filter(|byte| **byte == wanted).count();
        self.line += count(b'\n') as u64;
        let written = raw.strip_suffix(&[self.separator]).unwrap_or(&raw).trim_ascii();
        if written.starts_with(b"\"") && written.ends_with(b"\"") && count(b'"') % 2 == 0 {
            let after_quote = raw[written.len()..].iter().take_while(|byte| **byte == b' ').count();
            cell.truncate(cell.len().saturating_sub(after_quote));
            Ok((cell, is_last))
        } else if written.contains(&b'\n') || written.contains(&b'\r') {
            Err(io::Error::other(format!(
                "the quote that opens on line {line} is not closed at the end of its cell; a quote within quotes is \
                 written twice"
            )))
        } else {
            Ok((written.to_vec(), is_last))
        }
    }
}
