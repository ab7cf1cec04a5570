//! Acting for a user, what belongs to one, and what tenants and users have spent.

use std::{sync::Arc, time::Duration};

use super::{Instance, Kernel, Run};
use crate::{
    Code, Error, Id, Question, Result, Timestamp, Usage, User, Value,
    command::Command,
    journal::{Amendment, Card, InstanceFilter, LetterFilter, Party, UsageFilter},
    quota::{self, Quotas},
    runs::PAGE,
    user::{RequestSecrets, lane_of_marks, place_of_marks},
};

impl Instance {
    /// The same instance, for messages and signals that come from this user. If one of them creates the instance, it is
    /// the user's. If it exists and is not, they fail as `not_found`.
    pub fn as_user(&self, user: impl Into<Arc<User>>) -> Self {
        Self { user: Some(user.into()), ..self.clone() }
    }

    /// The same instance, whose runs for what is sent through this handle have these secrets.
    #[doc(hidden)]
    pub fn with_secrets(&self, secrets: Option<RequestSecrets>) -> Self {
        Self { secrets, ..self.clone() }
    }

    /// Sets the title and the labels that listings show. `None` leaves one as it is, and an empty title removes it.
    /// Fails as `not_found` if the instance does not exist.
    pub async fn label(&self, title: Option<Arc<str>>, labels: Option<Vec<Arc<str>>>) -> Result<()> {
        let amendment = Amendment { title, labels, ..Amendment::default() };
        amendment.check()?;
        self.shared().coordinator.request(self.address()?, Command::Amend(amendment)).await.map(drop)
    }

    /// `None` if the instance does not exist. Fails as `not_found` if this handle is a user's and the instance is not.
    #[doc(hidden)]
    pub async fn card(&self) -> Result<Option<Card>> {
        let card = self.shared().journal.card(self.address()?).await?;
        match (&card, &self.user) {
            (Some(card), Some(user)) if card.owner.as_ref() != Some(&user.id) => {
                Err(crate::instance::absent(self.address()?))
            }
            _ => Ok(card),
        }
    }
}

impl Run {
    /// Gives the run these secrets, before it is resumed.
    #[doc(hidden)]
    pub async fn confide(&self, secrets: RequestSecrets) -> Result<()> {
        self.shared().coordinator.request(self.address(), Command::Confide { run: self.id(), secrets }).await.map(drop)
    }
}

impl Kernel {
    /// Gives these secrets to the runs that a question holds up, before it is answered.
    #[doc(hidden)]
    pub async fn confide_for(&self, question: &str, secrets: RequestSecrets) -> Result<()> {
        let journal = &self.shared().journal;
        for row in journal.held_up_by(question, journal.row(Question::run_of(question)?).await?).await? {
            if !row.info.status.has_ended() {
                Run::new(self.clone(), &row).confide(secrets.clone()).await?;
            }
        }
        Ok(())
    }

    /// Erases the user's instances, and counts their usage as nobody's. Returns the number of instances.
    #[doc(hidden)]
    pub async fn erase_instances_of(&self, tenant: &str, user: &User) -> Result<usize> {
        let (journal, mut count) = (&self.shared().journal, 0);
        let theirs =
            InstanceFilter { tenant: Some(tenant.into()), user: Some(user.id.to_string()), ..Default::default() };
        while let page @ [_, ..] = &journal.accounts().search(&theirs).await?[..] {
            for instance in page {
                count += usize::from(self.at(instance.address.clone()).erase().await?);
            }
        }
        journal.accounts().forget_user(tenant, &user.id).await.map(|()| count)
    }

    /// Has `erase` deal with each thing that was [marked](crate::Context::mark_as_owned) as the user's, and returns their number.
    #[doc(hidden)]
    pub async fn erase_marked<F: Future<Output = Result<()>>>(
        &self,
        tenant: &str,
        user: &User,
        erase: impl Fn(Value) -> F,
    ) -> Result<usize> {
        let (journal, mut count) = (&self.shared().journal, 0);
        let place = place_of_marks(user);
        let before_theirs = Some((Timestamp::default(), place - 1, Id::from([u8::MAX; 16])));
        let marks = LetterFilter { lane: lane_of_marks(tenant), party: Party::Any, after: before_theirs, limit: PAGE };
        while let page @ [first, ..] = &journal.envelopes(&marks).await?[..]
            && first.seq == place
        {
            for envelope in page.iter().take_while(|envelope| envelope.seq == place) {
                if let Some(mark) = journal.letter(envelope.slot).await? {
                    erase(mark.body).await?;
                    count += usize::from(journal.change_letter(envelope.removal()).await?);
                }
            }
        }
        Ok(count)
    }

    /// Bounds what is spent from now on. Fails if that was done before.
    #[doc(hidden)]
    pub fn set_quotas(&self, quotas: Quotas) -> Result<()> {
        self.shared().quotas.set(quotas).map_err(|_| Error::new(Code::Conflict, "this runtime has its quotas already"))
    }

    /// The time until the tenant or the user may spend again, if a quota is used up.
    #[doc(hidden)]
    pub async fn quota_renewal(&self, tenant: &str, user: Option<&User>) -> Result<Option<Duration>> {
        let shared = self.shared();
        Ok(quota::used_up(shared.journal.accounts(), &shared.accounts(tenant, user)).await?.map(|(_, left)| left))
    }

    /// A page of the sums of usage.
    #[doc(hidden)]
    pub async fn usage(&self, filter: &UsageFilter) -> Result<Vec<(String, Usage)>> {
        self.shared().journal.accounts().usage(filter).await
    }
}
