//! Putting an instance's state back to how it was.

use crate::{
    Code, Error, Id, Instance, Result,
    command::{Appendix, Command, Receipt},
    journal::{Amendment, Record, ledger::Ledger},
    runs::PAGE,
};

/// A message may come between reading the journal and writing to it.
const ATTEMPTS: usize = 3;

impl Instance {
    /// Puts the state back to how it was before that run of this instance. The run and those after it stay on record,
    /// and none of their effects is undone. Fails as `busy` while the instance has an unfinished run.
    pub async fn rewind(&self, before: Id) -> Result<()> {
        let (shared, address) = (self.shared(), self.address()?);
        let unknown = || Error::new(Code::NotFound, format_args!("{address} has no run {before}"));
        let row = shared.journal.run(before).await?.filter(|row| row.info.address == *address).ok_or_else(unknown)?;
        let row = match row.info.joined {
            Some(into) => shared.journal.row(into).await?,
            None => row,
        };
        for _ in 0..ATTEMPTS {
            let present = shared.journal.ledger(address).await?;
            if !present.open.is_empty() {
                break;
            }
            let earlier = self.ledger_before(row.info.id).await?.ok_or_else(unknown)?;
            let edit = Record::Edited { changes: present.state.changes_to(&earlier.state), before: Some(before) };
            let amendment = Some(Amendment { rewind: Some(row.first..present.last_seq + 1), ..Amendment::default() });
            let appendix =
                Appendix { after: present.last_seq, run: Id::fresh(), records: vec![edit], source: None, amendment };
            if let Receipt::Done = shared.coordinator.request(address, Command::Append(appendix)).await? {
                return Ok(());
            }
        }
        Err(Error::new(Code::Busy, format_args!("{address} has an unfinished run: stop it, or wait for its end")))
    }

    /// The journal up to the run's first end.
    async fn ledger_before(&self, run: Id) -> Result<Option<Ledger>> {
        let mut ledger = self.shared().journal.ledger_at_start(self.address()?).await?;
        loop {
            let page = self.shared().journal.entries(self.address()?, ledger.last_seq, PAGE).await?;
            if page.is_empty() {
                return Ok(None);
            }
            for entry in page {
                if entry.run == run
                    && ledger.is_new(&entry)
                    && matches!(entry.record, Record::Finished { .. } | Record::Withdrawn)
                {
                    return Ok(Some(ledger));
                }
                ledger.apply(entry)?;
            }
        }
    }
}
