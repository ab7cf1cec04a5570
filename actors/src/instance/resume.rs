//! Taking up a run that has failed or was cancelled.

use std::sync::Arc;

use super::{ActorContext, Cause, InstanceActor, lifecycle::Loaded};
use crate::{
    Id,
    command::{Appendix, Receipt, Responder},
    journal::{Provenance, Record},
};

impl InstanceActor {
    pub(super) fn resume(
        &mut self,
        run: Id,
        origin: Option<Arc<Provenance>>,
        ended_in: Option<u64>,
        responder: Responder,
        actor: &mut ActorContext,
    ) {
        if self.queue.iter().any(|queued| queued.run.id == run) {
            return self.respond_when_committed(responder, Receipt::Done);
        }
        let (loading, journal) = (self.read(Some(run)), self.shared.journal.clone());
        let read = async move {
            let loaded = loading.await?;
            if ended_in.is_some() && Some(journal.row(run).await?.last) != ended_in {
                return Ok(None);
            }
            loaded.ledger.check_resumable(run).map(|()| Some(loaded))
        };
        self.after(actor, read, move |this, read, actor| match read {
            Err(refusal) => responder.refuse(refusal),
            Ok(None) => this.respond_when_committed(responder, Receipt::Done),
            Ok(Some(loaded)) if this.queue.is_empty() => {
                let (after, records) = (loaded.ledger.last_seq, vec![Record::Resumed { origin }]);
                this.extend(
                    Ok(loaded),
                    Appendix { after, run, records, source: None, amendment: None },
                    responder,
                    actor,
                );
            }
            Ok(Some(loaded)) => {
                this.queue_again(loaded, run, origin);
                this.respond_when_committed(responder, Receipt::Done);
            }
        });
    }

    fn queue_again(&mut self, Loaded { mut ledger, snapshot, .. }: Loaded, id: Id, origin: Option<Arc<Provenance>>) {
        ledger.reopen(id, origin.clone());
        let Some(run) = ledger.open.pop_back() else { return };
        self.log.append(id, Record::Resumed { origin });
        self.keep_snapshot(snapshot);
        let mut row = self.row_of(&run);
        row.info.set_blockers(self.blockers_ahead());
        self.queue.push_back(self.queued(run, row, Cause::MaybeCancelled));
        self.store_row(self.queue.len() - 1);
    }
}
