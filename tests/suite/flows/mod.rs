//! Flow files and the built-in kinds.

mod catalogue;
mod chat;
mod composites;
mod data_rule;
mod embedding;
mod files;
mod group;
mod mistakes;
mod overrides;
