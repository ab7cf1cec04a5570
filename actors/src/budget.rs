//! What runs spend, and the bounds on that.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::{Code, Error, Id, Result, journal::Drawn};

/// A meter of cost counts in these parts of the currency, so that stores keep whole numbers.
const COST_PARTS: f64 = 1e9;

/// What has been spent on models.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Usage {
    /// Model calls that were started.
    pub model_calls: u64,
    /// Tokens read. `None` once a model has answered without saying how many.
    pub input_tokens: Option<u64>,
    /// Tokens written; likewise.
    pub output_tokens: Option<u64>,
    /// Those of the tokens read that came from a provider's prompt cache.
    #[serde(default, skip_serializing_if = "is_nought")]
    pub cached_tokens: u64,
    /// The cost of those calls whose price is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

fn is_nought(count: &u64) -> bool {
    *count == 0
}

impl Default for Usage {
    fn default() -> Self {
        Self::tokens(Some(0), Some(0))
    }
}

impl Usage {
    /// The tokens of one answer, as far as they are known.
    pub fn tokens(input_tokens: Option<u64>, output_tokens: Option<u64>) -> Self {
        Self { model_calls: 0, input_tokens, output_tokens, cached_tokens: 0, cost: None }
    }

    /// Whether nothing was spent.
    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// What a total has grown by since it stood at `earlier`.
    pub(crate) fn beyond(self, earlier: Self) -> Self {
        let more = |now: Option<u64>, then: Option<u64>| Some(now?.saturating_sub(then?));
        Self {
            model_calls: self.model_calls.saturating_sub(earlier.model_calls),
            input_tokens: more(self.input_tokens, earlier.input_tokens),
            output_tokens: more(self.output_tokens, earlier.output_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            cost: self.cost.map(|cost| (cost - earlier.cost.unwrap_or_default()).max(0.0)),
        }
    }

    pub(crate) fn one_call() -> Self {
        Self { model_calls: 1, ..Self::default() }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let sum = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
        self.model_calls += more.model_calls;
        self.input_tokens = sum(self.input_tokens, more.input_tokens);
        self.output_tokens = sum(self.output_tokens, more.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cost = self.cost.into_iter().chain(more.cost).reduce(|a, b| a + b);
    }
}

/// A bound on what one call, and all that it causes in any instance, may spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    model_calls: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
}

impl Budget {
    /// A budget that so far bounds nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows at most so many model calls.
    pub fn model_calls(self, most: u64) -> Self {
        Self { model_calls: Some(most), ..self }
    }

    /// Allows no model call once so many tokens are spent. Calls in flight may overshoot.
    pub fn tokens(self, most: u64) -> Self {
        Self { tokens: Some(most), ..self }
    }

    /// Allows no model call once the calls whose price is known have cost so much. Calls in flight may overshoot.
    pub fn cost(self, most: f64) -> Self {
        Self { cost: Some(most), ..self }
    }

    /// The amounts at which no further call is allowed.
    #[doc(hidden)]
    pub fn ceiling(self) -> Drawn {
        let [model_calls, tokens] = [self.model_calls, self.tokens].map(|most| most.unwrap_or(u64::MAX));
        Drawn { model_calls, tokens, cost: self.cost.unwrap_or(f64::MAX) }
    }

    /// The bound that has been reached, in words.
    pub(crate) fn used_up(self, drawn: Drawn) -> Option<String> {
        let most = self.ceiling();
        let bounds = [(most.model_calls, drawn.model_calls, "model calls"), (most.tokens, drawn.tokens, "tokens")];
        let count =
            bounds.into_iter().find(|(most, used, _)| used >= most).map(|(most, _, unit)| format!("{most} {unit}"));
        count.or_else(|| (drawn.cost >= most.cost).then(|| format!("{} in cost", most.cost)))
    }

    /// One use of the budget. Its cost has a meter of its own.
    pub(crate) fn allowances(self, meter: Id) -> impl Iterator<Item = Allowance> {
        let of_cost =
            |cost| Allowance { meter: Id::derive(&[meter.as_bytes(), b"cost"]), budget: Self::new().cost(cost) };
        [Allowance { meter, budget: Self { cost: None, ..self } }].into_iter().chain(self.cost.map(of_cost))
    }
}

/// What counts against a budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spent {
    /// Model calls started.
    pub model_calls: u64,
    /// Tokens read and written, as far as they are known. On a meter of cost, billionths of the currency.
    pub tokens: u64,
}

impl From<Usage> for Drawn {
    fn from(usage: Usage) -> Self {
        let tokens = usage.input_tokens.unwrap_or(0).saturating_add(usage.output_tokens.unwrap_or(0));
        Self { model_calls: usage.model_calls, tokens, cost: usage.cost.unwrap_or_default() }
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, more: Self) {
        self.model_calls += more.model_calls;
        self.tokens = self.tokens.saturating_add(more.tokens);
    }
}

/// One use of a budget, as it is handed on to the runs that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Allowance {
    pub meter: Id,
    pub budget: Budget,
}

impl Allowance {
    /// An amount as the allowance's meter counts it.
    pub fn count(&self, Drawn { model_calls, tokens, cost }: Drawn) -> Spent {
        Spent {
            model_calls,
            tokens: if self.budget.cost.is_some() { (cost * COST_PARTS).round() as u64 } else { tokens },
        }
    }

    pub fn allows_call(&self, Spent { model_calls, tokens }: Spent) -> Result<()> {
        let spent = |bound| Error::new(Code::BudgetExceeded, format_args!("the budget of {bound} is spent"));
        let cost = if tokens >= self.count(self.budget.ceiling()).tokens { self.budget.cost } else { None };
        self.budget
            .used_up(Drawn { model_calls, tokens, cost: cost.unwrap_or(f64::MIN) })
            .map(spent)
            .map_or(Ok(()), Err)
    }
}
