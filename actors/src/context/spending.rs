//! What an effect may spend, and the count of what it has: against budgets and quotas, and in the sums of usage.

use super::Context;
use crate::{
    Result, Timestamp, Usage,
    journal::{Account, Drawn, Spending},
    quota,
};

const DAY_MILLIS: u64 = 86_400_000;

impl Context {
    /// Counts a call of that model, unless a budget or a quota is used up.
    pub(super) async fn reserve_call(&self, call: &str, model: &str) -> Result<()> {
        let (run, accounts) = (&self.run, self.accounts());
        if !self.meters.0.is_empty() {
            let step = run.id_of(call, &run.epoch.to_le_bytes());
            run.shared.coordinator.reserve_call(&self.meters, run.log()?, step).await?;
        }
        if !accounts.is_empty() {
            // The store must know the tokens of the run's earlier calls.
            run.flush().await?;
            Box::pin(quota::draw(run.shared.journal.accounts(), &accounts)).await?;
        }
        run.log()?.charge(&self.meters, Usage::one_call().into());
        self.add_to_sums(model, Usage::one_call())
    }

    /// `estimated_tokens` count against the bounds, and are shown nowhere.
    pub(super) fn charge(&self, model: &str, usage: Usage, estimated_tokens: u64) -> Result<()> {
        let mut drawn = Drawn::from(usage);
        drawn.tokens = drawn.tokens.saturating_add(estimated_tokens);
        self.meters.charge(drawn);
        let log = self.run.log()?;
        if drawn == Drawn::default() {
            return Ok(());
        }
        log.charge(&self.meters, drawn);
        log.write(|commit| commit.drawn.extend(self.accounts().iter().map(|(_, account)| (account.id, drawn))));
        let [input_tokens, output_tokens] = [usage.input_tokens, usage.output_tokens].map(|count| count.or(Some(0)));
        self.add_to_sums(model, Usage { input_tokens, output_tokens, ..usage })
    }

    fn accounts(&self) -> Vec<(&'static str, Account)> {
        self.run.shared.accounts(self.run.address.tenant(), self.user())
    }

    fn add_to_sums(&self, model: &str, usage: Usage) -> Result<()> {
        let user = self.user().map(|user| user.id.clone()).unwrap_or_default();
        // A model's name may come from a message, and a store's keys are short and printable.
        let model = model[..model.floor_char_boundary(256)].replace(char::is_control, " ").into();
        let day = (Timestamp::now().millis() / DAY_MILLIS) as u32;
        self.run.log().map(|log| log.write(|commit| commit.spending.push(Spending { user, model, day, usage })))
    }
}
