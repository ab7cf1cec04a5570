//! Where a flow's text comes from: a file, the catalogue or the program.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{Code, Error, Result, spec::File};

const MAX_FILE_BYTES: u64 = 4 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The name and text of each flow in `flows/`.
pub(super) const CATALOGUE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

#[derive(Clone, PartialEq)]
pub(super) enum Location {
    File(PathBuf),
    Catalogue(&'static str, &'static str),
    Text(String, Arc<str>),
}

impl Location {
    pub fn in_catalogue(name: &str) -> Option<Self> {
        CATALOGUE.iter().find(|(known, _)| *known == name).map(|(name, text)| Self::Catalogue(name, text))
    }

    /// The flow file of that name. The folder is listed, so no name can reach outside it.
    pub fn in_folder(folder: &Path, name: &str) -> Result<Option<Self>> {
        Self::among(&flow_files(folder), name)
    }

    /// The flow file of that name among a folder's [`flow_files`].
    pub fn among(files: &[(String, PathBuf)], name: &str) -> Result<Option<Self>> {
        let from = &files[files.partition_point(|(stem, _)| stem.as_str() < name)..];
        let mut files = from.iter().take_while(|(stem, _)| stem == name).map(|(_, path)| path.clone());
        match (files.next(), files.next()) {
            (Some(one), Some(other)) => {
                let (one, other) = (one.display(), other.display());
                Err(Error::new(
                    Code::InvalidFlow,
                    format_args!("{one} and {other} are both the flow `{name}`; rename one"),
                ))
            }
            (file, _) => Ok(file.map(Self::File)),
        }
    }

    /// Whether both are one flow, however their paths are written.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(one), Self::File(other)) => one.canonicalize().ok() == other.canonicalize().ok(),
            _ => self == other,
        }
    }

    pub fn read(&self) -> Result<File> {
        let (name, text, path) = match self {
            Self::File(path) => (path.display().to_string(), read_text(path)?.into(), Some(path.clone())),
            Self::Catalogue(name, text) => (catalogue_label(name), Arc::from(*text), None),
            Self::Text(name, text) => (name.clone(), text.clone(), None),
        };
        Ok(File { name, text, path })
    }
}

const CATALOGUE_LABEL: &str = "<catalogue>/";

fn catalogue_label(name: &str) -> String {
    format!("{CATALOGUE_LABEL}{name}.yaml")
}

pub(super) fn is_in_catalogue(file: &File) -> bool {
    file.path.is_none() && file.name.starts_with(CATALOGUE_LABEL)
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let unreadable =
        |code, why: &dyn std::fmt::Display| Error::new(code, format_args!("cannot read {}: {why}", path.display()));
    let size = fs::metadata(path).map_err(|cause| unreadable(Code::NotFound, &cause))?.len();
    if size > MAX_FILE_BYTES {
        return Err(unreadable(Code::InvalidFlow, &format_args!("a flow file has at most {MAX_FILE_BYTES} bytes")));
    }
    let text = fs::read_to_string(path).map_err(|cause| unreadable(Code::InvalidFlow, &cause))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Whether a reference is a file's path, and not a flow's name.
pub(crate) fn is_path(reference: &str) -> bool {
    reference.contains(std::path::is_separator) || has_flow_extension(Path::new(reference))
}

pub(crate) fn has_flow_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub(super) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The flow files in a folder, sorted by their flows' names. A folder that is not there has none.
pub(crate) fn flow_files(folder: &Path) -> Vec<(String, PathBuf)> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let named = paths
        .filter(|path| has_flow_extension(path))
        .filter_map(|path| Some((path.file_stem()?.to_str()?.to_owned(), path)));
    let mut files: Vec<_> = named.filter(|(name, _)| !name.starts_with('.')).collect();
    files.sort();
    files
}
