//! The progress bar of commands that do many things. It is drawn only on a terminal.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

use super::style::{note, out_json};
use crate::{Result, Usage};

pub(super) struct Bar(ProgressBar);

impl Bar {
    /// It shows nothing until it begins.
    pub fn new() -> Self {
        Self(ProgressBar::hidden())
    }

    pub fn begin(&mut self, total: u64) {
        let style = ProgressStyle::with_template("{bar:20.green} {pos}/{len} · {eta} left · {wide_msg}");
        self.0 = ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        if !self.0.is_hidden() {
            self.0.enable_steady_tick(Duration::from_millis(250));
        }
    }

    /// What was `stored` took no time, and so says nothing about the time left.
    pub fn advance(&self, stored: bool, tally: impl std::fmt::Display) {
        if self.0.is_hidden() {
            return;
        }
        self.0.set_message(tally.to_string());
        self.0.inc(1);
        if stored {
            self.0.reset_eta();
        }
    }

    pub fn out_json(&self, value: &impl serde::Serialize) -> Result<()> {
        if io::stdout().is_terminal() { self.0.suspend(|| out_json(value)) } else { out_json(value) }
    }

    pub fn note(&self, line: impl std::fmt::Display) {
        self.0.suspend(|| note(line));
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// Tokens read and written together, and their cost where it is known.
pub(super) fn tokens(usage: &Usage) -> String {
    let total = usage.input_tokens.zip(usage.output_tokens).map(|(input, output)| input.saturating_add(output));
    let tokens = total.map_or("tokens unknown".into(), |total| format!("{} tokens", indicatif::HumanCount(total)));
    usage.cost.map_or(tokens.clone(), |cost| format!("{tokens}, cost {cost:.4}"))
}
