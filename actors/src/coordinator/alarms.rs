//! Loads an unloaded instance when its timer or deadline is due.

use std::{
    collections::{BTreeSet, HashMap},
    future::pending,
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{Coordinator, WakeUp};
use crate::{Address, Timestamp, backlog::Backlog, command::Command, gauge::Held, registry::Registry};

/// How many instances are woken together. The next ones wait until these are loaded, or for `LOADING`.
const AT_ONCE: usize = 32;
const LOADING: Duration = Duration::from_secs(1);
/// The pause after each group while more instances are loaded than the limit has room for, or the backlog is full.
const CROWDED_PAUSE: Duration = Duration::from_millis(20);
const FULL_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Alarms {
    registry: Arc<Registry>,
    backlog: Arc<Backlog>,
    live_instances: usize,
    table: Mutex<Table>,
    changed: Notify,
}

#[derive(Default)]
struct Table {
    by_time: BTreeSet<(Timestamp, Address)>,
    /// A sleeping run counts as activity, and the deadline of one that waits for a person does not.
    by_address: HashMap<Address, (Timestamp, Option<Held>)>,
}

impl Table {
    fn remove(&mut self, address: &Address) -> Option<Held> {
        let (at, active) = self.by_address.remove(address)?;
        self.by_time.remove(&(at, address.clone()));
        active
    }
}

impl Alarms {
    pub fn new(registry: Arc<Registry>, backlog: Arc<Backlog>, live_instances: usize) -> Self {
        Self { registry, backlog, live_instances, table: Mutex::default(), changed: Notify::new() }
    }

    pub fn set(&self, address: &Address, wake_up: WakeUp) {
        let (at, active) = match wake_up {
            WakeUp::Timer(at) => (at, Some(self.registry.activity.hold_asleep())),
            WakeUp::Deadline(at) => (at, None),
            WakeUp::OtherNode(_) => return,
        };
        let mut table = self.table.lock();
        table.remove(address);
        table.by_address.insert(address.clone(), (at, active));
        table.by_time.insert((at, address.clone()));
        if table.by_time.first().is_some_and(|(first, _)| *first == at) {
            self.changed.notify_one();
        }
    }

    pub fn clear(&self, address: &Address) {
        self.table.lock().remove(address);
    }

    /// The alarm is set first, because the next incarnation clears it and may start as soon as this one is gone.
    pub fn retire(&self, address: &Address, received: u64, wake_up: Option<WakeUp>) -> bool {
        if let Some(wake_up) = wake_up {
            self.set(address, wake_up);
        }
        let has_left = self.registry.retire(address, received);
        if !has_left {
            self.clear(address);
        }
        has_left
    }

    pub async fn ring(&self, coordinator: &Arc<dyn Coordinator>) {
        loop {
            let first = self.table.lock().by_time.first().map(|(at, _)| *at);
            match first {
                Some(at) if at <= Timestamp::now() => self.wake_group(coordinator).await,
                _ => tokio::select! {
                    biased;
                    () = self.changed.notified() => {}
                    () = async { if let Some(at) = first { at.reached().await } else { pending().await } } => {}
                },
            }
        }
    }

    async fn wake_group(&self, coordinator: &Arc<dyn Coordinator>) {
        let (now, mut loads) = (Timestamp::now(), Vec::new());
        while loads.len() < AT_ONCE {
            let Some((_, address)) = self.table.lock().by_time.first().filter(|(at, _)| *at <= now).cloned() else {
                break;
            };
            let _active = self.table.lock().remove(&address);
            loads.push(coordinator.request(&address, Command::Wake));
        }
        if loads.len() == AT_ONCE {
            let _ = timeout(LOADING, join_all(loads)).await;
            if self.backlog.is_full() {
                sleep(FULL_PAUSE).await;
            } else if self.registry.loaded.count() > self.live_instances + AT_ONCE {
                sleep(CROWDED_PAUSE).await;
            }
        }
    }
}
