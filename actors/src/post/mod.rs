//! What happens at a time of its own: delayed messages, schedules, and reports to the outside.
//!
//! Each is a [letter](crate::journal::Letter) in the store, written in the commit that causes it. So it takes no memory
//! while it waits, outlasts a crash, and can be dealt with by any node.

mod courier;
pub(crate) mod delayed;
mod reports;
mod schedules;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use parking_lot::RwLock;
use tokio::sync::watch;

use crate::{
    Id,
    journal::{Commit, LetterChange},
    shared::Shared,
};
use courier::{Courier, Duty};
pub use reports::{Report, Reporter};
pub(crate) use schedules::Scheduled;
pub use schedules::Timetable;

/// The lanes are stored, so their ids never change.
const fn lane(name: &[u8; 16]) -> Id {
    Id::from_bytes(*name)
}

pub(crate) const DELAYED: Id = lane(b"delayed messages");
pub(crate) const RECEIPTS: Id = lane(b"signals' receipt");
const SCHEDULES: Id = lane(b"schedules' times");
/// No courier works through this one. A letter's time is where its tenant's virtual clock stands.
pub(crate) const CLOCKS: Id = lane(b"tenants' clocks.");

pub(crate) struct Post {
    couriers: RwLock<Vec<Arc<Courier>>>,
    reporters: RwLock<Vec<Arc<dyn Reporter>>>,
    schedules: watch::Sender<Vec<Scheduled>>,
    has_started: AtomicBool,
}

impl Default for Post {
    fn default() -> Self {
        let couriers = [Courier::new(delayed::Delivering), Courier::new(delayed::Forgetting)];
        let (reporters, schedules, has_started) = Default::default();
        Self { couriers: RwLock::new(couriers.into()), reporters, schedules, has_started }
    }
}

impl Post {
    /// A program that came for one run never calls this, and leaves the letters to a runtime that stays.
    pub fn start(&self, shared: &Arc<Shared>) {
        let couriers = self.couriers.read();
        if !self.has_started.swap(true, SeqCst) {
            couriers.iter().for_each(|courier| courier.start(shared));
            schedules::start(shared, self.schedules.subscribe());
        }
    }

    pub fn has_started(&self) -> bool {
        self.has_started.load(SeqCst)
    }

    pub fn set_schedules(&self, schedules: Vec<Scheduled>) {
        self.schedules.send_if_modified(|present| std::mem::replace(present, schedules) != *present);
    }

    fn add_courier(&self, shared: &Arc<Shared>, duty: impl Duty) {
        let (mut couriers, courier) = (self.couriers.write(), Courier::new(duty));
        if self.has_started.load(SeqCst) {
            courier.start(shared);
        }
        couriers.push(courier);
    }

    pub fn committed(&self, commit: &Commit) {
        for change in &commit.letters {
            if let LetterChange::Put(letter) | LetterChange::Add(letter) = change {
                self.couriers.read().iter().for_each(|courier| courier.expect(&letter.envelope));
            }
        }
    }
}
