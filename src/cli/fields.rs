//! Messages from the command line: `FIELD=VALUE` and `--input`.

use std::{collections::HashSet, path::Path};

use clap::Args;
use serde_json::Value as Json;

use super::documents;
use crate::{Code, Error, Message, Result, Value, eval::typed};

#[derive(Args)]
pub(super) struct Fields {
    /// A field of the message. The value is read as the field's declared type, else as text
    #[arg(value_name = "FIELD=VALUE")]
    pairs: Vec<String>,
    /// A field from a text, PDF or picture file, from the documents in a folder, or with - from standard input
    #[arg(long = "file", value_name = "FIELD=PATH")]
    files: Vec<String>,
    /// The message as JSON, from a file with @FILE, or from standard input with @-
    #[arg(long, value_name = "JSON|@FILE")]
    input: Option<String>,
}

impl Fields {
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty() && self.files.is_empty() && self.input.is_none()
    }

    /// `schema` is the JSON Schema of the whole message, if there is one.
    pub fn message(&self, schema: Option<&Json>) -> Result<Message> {
        let input = self.input.as_deref().map(|input| json_argument("--input", input)?.try_into());
        let (mut message, mut named) = (input.transpose()?.unwrap_or_else(Message::new), HashSet::new());
        for (pair, is_file) in
            self.pairs.iter().map(|pair| (pair, false)).chain(self.files.iter().map(|pair| (pair, true)))
        {
            let misuse = |why: &str| Error::new(Code::InvalidInput, format_args!("`{pair}` {why}"));
            let halves = pair.split_once('=').filter(|(name, _)| !name.is_empty());
            let (name, value) = halves.ok_or_else(|| misuse("is not FIELD=VALUE; a value with spaces needs quotes"))?;
            let (field, is_first) = (schema.map(|schema| &schema["properties"][name]), named.insert(name));
            let value = match is_file.then(|| documents::attachment(name, value)).transpose()?.flatten() {
                Some(url) => {
                    let earlier = message[name].as_array().into_iter().flat_map(|urls| urls.iter().cloned());
                    Vec::from_iter(earlier.chain([url.into()])).into()
                }
                None if !is_first => return Err(misuse("sets a field for the second time")),
                None if !is_file => typed(value, field),
                None if Path::new(value).is_dir() => documents::in_folder(Path::new(value))?,
                None => typed(&documents::text(Path::new(value))?, field),
            };
            message.insert(name, value);
        }
        Ok(message)
    }
}

/// JSON that is given in place, or as `@FILE`.
pub(super) fn json_argument(flag: &str, argument: &str) -> Result<Value> {
    let path = argument.strip_prefix('@');
    let text = path.map_or_else(|| Ok(argument.to_owned()), |path| documents::text(Path::new(path)))?;
    serde_json::from_str(&text)
        .map_err(|cause| Error::new(Code::InvalidInput, format_args!("{} is not JSON: {cause}", path.unwrap_or(flag))))
}
