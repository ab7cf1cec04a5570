//! All the open questions of a run. Its row lists only the first, or each answer would store all the others again.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{
    Address, Id, Question, Result, RunInfo,
    command::{Command, Receipt},
    journal::StepStart,
    runs::{PAGE, run_id},
    shared::Shared,
};

/// How many questions a row lists.
pub(crate) const LISTED: usize = 100;

/// One of the things that a run waits for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Holdup {
    Question(Question),
    /// A run that it has asked, which may have questions of its own.
    Asked(Id),
}

impl Shared {
    /// Adds the questions that the run's row has left out.
    pub async fn list_all_questions(&self, run: &mut RunInfo) -> Result<()> {
        let mut all = Vec::new();
        self.gather_questions(&run.address, &mut HashSet::new(), &mut all).await?;
        let mut seen = HashSet::with_capacity(all.len());
        all.retain(|question| seen.insert(question.id.clone()));
        // The row's own stay first, whether the rest came from an actor or from the journal.
        let places: HashMap<_, _> = run.questions.iter().map(|question| question.id.clone()).zip(0..).collect();
        all.sort_by_cached_key(|question| places.get(&question.id).copied().unwrap_or(LISTED));
        // If the run has moved on since its row was read, the row's own questions go better with its status.
        if !all.is_empty() {
            run.questions = all;
        }
        run.more_questions = false;
        Ok(())
    }

    async fn gather_questions(
        &self,
        at: &Address,
        visited: &mut HashSet<Address>,
        all: &mut Vec<Question>,
    ) -> Result<()> {
        if !visited.insert(at.clone()) {
            return Ok(());
        }
        let holdups = self.holdups(at).await?;
        let asked =
            Vec::from_iter(holdups.iter().filter_map(|it| if let Holdup::Asked(id) = it { Some(*id) } else { None }));
        let mut blocked = HashMap::new();
        for page in asked.chunks(PAGE) {
            let runs = self.journal.rows(page).await?.into_iter().map(|row| row.info);
            blocked.extend(runs.filter(RunInfo::is_blocked).map(|run| (run.id, run)));
        }
        for holdup in holdups {
            match holdup {
                Holdup::Question(question) => all.push(question),
                Holdup::Asked(id) => match blocked.remove(&id) {
                    Some(run) if run.more_questions => {
                        Box::pin(self.gather_questions(&run.address, visited, all)).await?
                    }
                    run => all.extend(run.into_iter().flat_map(|run| run.questions)),
                },
            }
        }
        Ok(())
    }

    /// What holds up an instance's run in progress. Its actor knows at once, but is not loaded for the sake of a reader.
    async fn holdups(&self, at: &Address) -> Result<Vec<Holdup>> {
        if self.registry.is_loaded(at)
            && let Ok(Receipt::Holdups(holdups)) = self.coordinator.request(at, Command::Holdups).await
        {
            return Ok(holdups);
        }
        let Some(run) = self.journal.ledger(at).await?.open.pop_front() else { return Ok(Vec::new()) };
        let holdups = run.recording.into_open_steps().into_iter().filter_map(|(call, recorded)| match &recorded.step {
            Some(StepStart::Send { to, wait: true, attempt, .. }) => {
                Some(Holdup::Asked(run_id(run.id, &call, *attempt, &at.resolve(to.first()?).ok()?)))
            }
            _ => recorded.open_question(run.id, &call).map(Holdup::Question),
        });
        Ok(holdups.collect())
    }
}
