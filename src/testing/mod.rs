//! Tests of flow files: cases whose models and tools are scripted, in memory and on a virtual clock.

mod file;
mod junit;
mod recorded;
mod script;
mod trial;

pub(crate) use file::{SCHEMA, TestFile};
pub(crate) use junit::junit;
pub(crate) use recorded::case_from;
pub(crate) use script::{Script, replaceable};
pub(crate) use trial::{Verdict, try_case};
