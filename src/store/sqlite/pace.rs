//! How long the writer lets changes gather before it commits them.
//!
//! A sync costs as much CPU as many changes, and the replies of slow models come one by one. So groups are spaced by
//! the number of runs that are away at an effect. A few clients, who would only wait for themselves, are never held up.

use std::{collections::VecDeque, time::Duration};

use flowact_actors::{Id, Status};

/// Only the latest commits count, so that a quick client beside many slow runs sets the pace.
const REMEMBERED_COMMITS: usize = 128;
const FOR_EACH_RUN: Duration = Duration::from_micros(60);
const LONGEST: Duration = Duration::from_millis(4);

#[derive(Default)]
pub struct Pace {
    /// For each commit, the run that it left at work, unless a later one has ended it.
    at_work: VecDeque<Option<Id>>,
}

impl Pace {
    /// Takes in a commit, by the rows that it wrote.
    pub fn note(&mut self, rows: impl IntoIterator<Item = (Id, Status)>) {
        let mut running = None;
        for (id, status) in rows {
            self.at_work.iter_mut().filter(|run| **run == Some(id)).for_each(|run| *run = None);
            running = running.or((status == Status::Running).then_some(id));
        }
        if self.at_work.len() == REMEMBERED_COMMITS {
            self.at_work.pop_front();
        }
        self.at_work.push_back(running);
    }

    /// The least time from the start of one group to that of the next.
    pub fn spacing(&self) -> Duration {
        self.at_work.iter().flatten().map(|_| FOR_EACH_RUN).sum::<Duration>().min(LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commit(pace: &mut Pace, run: u32, status: Status) {
        pace.note([(Id::derive(&[&run.to_le_bytes()]), status)]);
    }

    fn crowded() -> Pace {
        let mut pace = Pace::default();
        (0..1000).for_each(|run| commit(&mut pace, run, Status::Running));
        pace
    }

    #[test]
    fn groups_are_spaced_while_many_runs_are_at_work_and_not_once_they_have_ended() {
        let mut pace = crowded();
        assert_eq!(pace.spacing(), LONGEST);
        (990..1000).for_each(|run| commit(&mut pace, run, Status::Done));
        assert_eq!(pace.spacing(), LONGEST);
        (0..990).for_each(|run| commit(&mut pace, run, Status::Done));
        assert_eq!(pace.spacing(), Duration::ZERO);
    }

    #[test]
    fn a_client_that_commits_one_thing_after_another_is_not_held_up_even_by_a_crowd() {
        let (mut of_turns, mut of_steps) = (crowded(), crowded());
        for run in 1000..1200 {
            commit(&mut of_turns, run, Status::Running);
            commit(&mut of_turns, run, Status::Done);
            commit(&mut of_steps, 1000, Status::Running);
        }
        assert_eq!([of_turns.spacing(), of_steps.spacing()], [Duration::ZERO, FOR_EACH_RUN]);
    }
}
