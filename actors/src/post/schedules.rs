//! Fires each time of each schedule once.
//!
//! A letter holds a schedule's next time. Every node sends the message, under a run id that derives from the time, so
//! only the first starts anything. Then the letter moves on.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::{sync::watch, time::sleep};

use super::{SCHEDULES, courier::TICK};
use crate::{
    Address, Code, Definition, Id, Message, Moment, Result, Timestamp, Value,
    command::Delivery,
    error::contained,
    journal::{Envelope, Letter, LetterChange},
    shared::Shared,
    threads::Placement,
};

/// A time that is later than this was missed. Of several missed times, only the latest fires.
const GRACE: Duration = Duration::from_secs(60);

/// When a flow is sent which message. `flowact::Schedule` is the one that programs use.
pub trait Timetable: Send + Sync + 'static {
    /// Tells it from the flow's other schedules. One under a new name starts from the present.
    fn name(&self) -> String;

    /// The first time after this one.
    fn next_after(&self, time: Timestamp) -> Option<Timestamp>;

    /// Which of the flow's instances gets which message at the time that is the moment's present.
    fn message(&self, flow: &str, moment: Moment) -> Result<(Address, Message)>;
}

#[derive(Clone)]
pub(crate) struct Scheduled {
    flow: String,
    slot: Id,
    timetable: Arc<dyn Timetable>,
}

impl Scheduled {
    pub fn all_of(flow: &str, definition: &Definition) -> Vec<Self> {
        let all = definition.schedules();
        let scheduled = |(place, timetable): (usize, &Arc<dyn Timetable>)| {
            let (name, earlier) = (timetable.name(), &all[..place]);
            let namesakes = earlier.iter().filter(|other| other.name() == name).count() as u64;
            let slot = Id::derive(&[SCHEDULES.as_bytes(), flow.as_bytes(), name.as_bytes(), &namesakes.to_le_bytes()]);
            Self { flow: flow.to_owned(), slot, timetable: timetable.clone() }
        };
        all.iter().enumerate().map(scheduled).collect()
    }
}

impl PartialEq for Scheduled {
    fn eq(&self, other: &Self) -> bool {
        self.slot == other.slot && Arc::ptr_eq(&self.timetable, &other.timetable)
    }
}

pub(super) fn start(shared: &Arc<Shared>, mut schedules: watch::Receiver<Vec<Scheduled>>) {
    let for_task = shared.clone();
    shared.threads.spawn(async move || {
        while for_task.closing.get().is_none() {
            let present = schedules.borrow_and_update().clone();
            let follow_all = async {
                join_all(present.iter().map(|scheduled| follow(&for_task, scheduled))).await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                changed = schedules.changed() => if changed.is_err() { return },
                () = follow_all => {}
            }
        }
    });
}

async fn follow(shared: &Shared, scheduled: &Scheduled) {
    let mut has_failed = false;
    while shared.closing.get().is_none() {
        match advance(shared, scheduled).await {
            Ok(false) => return,
            Ok(true) => has_failed = false,
            Err(error) => {
                if !std::mem::replace(&mut has_failed, true) && shared.closing.get().is_none() {
                    tracing::warn!(flow = scheduled.flow, %error, "a scheduled message is not yet delivered");
                }
                sleep(TICK).await;
            }
        }
    }
}

/// Returns whether the schedule has further times.
async fn advance(shared: &Shared, scheduled: &Scheduled) -> Result<bool> {
    let (flow, slot, timetable) = (&*scheduled.flow, scheduled.slot, &*scheduled.timetable);
    let Some(Letter { envelope, .. }) = shared.journal.letter(slot).await? else {
        let Some(first) = timetable.next_after(Timestamp::now()) else { return Ok(false) };
        let letter = Letter { envelope: Envelope::new(SCHEDULES, slot, first), body: Value::Null };
        return shared.journal.change_letter(LetterChange::Add(letter)).await.map(|_| true);
    };
    if envelope.due > Timestamp::now() {
        // The letter is read again, since after a long pause of this node the others are far ahead.
        envelope.due.reached().await;
        return Ok(true);
    }
    let time = latest_missed(timetable, envelope.due, Timestamp::now());
    if time > envelope.due {
        tracing::warn!(flow, "several scheduled times were missed, of which the latest fires");
    }
    match fire(shared, scheduled, time).await {
        Ok(()) => {}
        Err(error) if matches!(error.code(), Code::Store | Code::Overloaded) => return Err(error),
        Err(error) => tracing::warn!(flow, %error, "a scheduled time is skipped"),
    }
    let next = timetable.next_after(time).map_or_else(|| envelope.removal(), |next| envelope.move_to(next, 0));
    shared.journal.change_letter(next).await.map(|_| true)
}

async fn fire(shared: &Shared, Scheduled { flow, slot, timetable }: &Scheduled, time: Timestamp) -> Result<()> {
    let id = Id::derive(&[slot.as_bytes(), &time.millis().to_le_bytes()]);
    let (to, message) = &contained("making the message", || timetable.message(flow, Moment::new(id, time)))?;
    let delivery = Delivery { maybe_known: true, ..Delivery::new(id, message.clone()) };
    shared.screen(to, &delivery).await?;
    shared.coordinator.deliver(to, delivery, Placement::Anywhere).await.map(drop)
}

/// The latest missed time from `due` on, or `due` if none was missed. It halves the span, which may hold millions.
fn latest_missed(timetable: &dyn Timetable, due: Timestamp, now: Timestamp) -> Timestamp {
    let (mut latest, mut end) = (due, now.millis().saturating_sub(GRACE.as_millis() as u64));
    while latest.millis() < end {
        let middle = latest.millis().midpoint(end);
        match timetable.next_after(Timestamp::from_millis(middle)).filter(|next| next.millis() <= end) {
            Some(next) => latest = next,
            None => end = middle,
        }
    }
    latest
}
