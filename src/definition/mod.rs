//! From flow files to checked flows, and the library that finds them by name.

mod common;
mod compile;
mod kinds;
mod library;
mod location;
mod merge;
mod schema;
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only `flowact add` surveys flows"))]
mod survey;
mod was;

pub(crate) use kinds::{Kinds, is_built_in};
pub use library::FlowInfo;
pub(crate) use library::Library;
#[cfg(feature = "cli")]
pub(crate) use {
    location::{flow_files, has_flow_extension, is_path, read_text},
    survey::Power,
};
