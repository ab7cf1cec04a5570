//! `new`: writes a small project.

use std::{fs, path::PathBuf};

use clap::Args;

use super::{
    Exit,
    settings::quoted,
    style::{out, plain},
};
use crate::{Code, Error, Result};

const FILES: [(&str, &str); 4] = [
    ("flowact.toml", include_str!("flowact.toml")),
    ("flows/desk.yaml", include_str!("desk.yaml")),
    ("tests/desk.test.yaml", include_str!("desk.test.yaml")),
    (".gitignore", "/.flowact/\n"),
];

#[derive(Args)]
pub(super) struct New {
    /// The project's folder, which must be new or empty
    name: PathBuf,
}

impl New {
    pub fn run(self) -> Result<Exit> {
        let folder = self.name.display().to_string();
        if self.name.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::new(Code::InvalidInput, format_args!("{folder} is not empty")));
        }
        for (path, text) in FILES.map(|(name, text)| (self.name.join(name), text)) {
            let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, text));
            written.map_err(|cause| Error::failed(format_args!("cannot write {}: {cause}", path.display())))?;
        }
        let folder = quoted(&plain(&folder));
        out(format_args!("Made {folder}. Next:\n  cd {folder}\n  flowact test\n  flowact chat desk"))
            .map(|()| Exit::Done)
    }
}
