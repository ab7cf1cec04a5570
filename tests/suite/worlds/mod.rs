//! Tenants as worlds: branches, virtual time and societies.

mod branches;
mod virtual_time;

/// Keeps the `word` of each message.
const NOTES: &str = "{kind: sequential, input: {word: string}, output: {},
  state: {words: {type: array, default: [], merge: append, keep: true}},
  steps: [{kind: fixed_reply, output: {words: ['{{ word }}']}}]}";
