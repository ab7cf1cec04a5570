//! A journal that lasts as long as the process.

mod accounts;
mod letters;

use std::{
    collections::{BTreeMap, HashMap},
    future::ready,
    ops::Bound,
    sync::Arc,
};

use dashmap::DashMap;
use foldhash::fast::RandomState;
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, RwLock};

use super::{
    Accounts, Branch, Branched, Card, Commit, Entry, Envelope, Expired, Extent, InstanceFilter, InstanceInfo, Journal,
    Letter, LetterChange, LetterFilter, RunFilter, RunRow, Snapshot, Source, Spent, Stored,
};
use crate::{Address, Code, Error, Id, Result, Value};

/// Keeps everything in memory. Clones share their contents, so a test can start a second runtime on the same journal.
#[derive(Clone, Default)]
pub struct MemoryJournal(Arc<Tables>);

#[derive(Default)]
struct Tables {
    instances: DashMap<Address, Instance>,
    /// The addresses in order, for listings.
    addresses: RwLock<std::collections::BTreeSet<Address>>,
    /// Where each run's row is: its instance, and its position.
    runs: DashMap<Id, (Address, u64), RandomState>,
    order: RwLock<Order>,
    /// The unfinished runs that each run caused, which is what `pending` counts.
    caused: DashMap<Id, u64>,
    sources: DashMap<Id, Source>,
    meters: DashMap<Id, HashMap<Address, Spent>>,
    cache: DashMap<Id, (Address, Value)>,
    letters: RwLock<letters::Letters>,
    money: Mutex<accounts::Money>,
}

/// The runs by their position, for listings. It is locked last.
#[derive(Default)]
struct Order {
    runs: BTreeMap<u64, Id>,
    last: u64,
}

impl Order {
    fn add(&mut self, run: Id) -> u64 {
        self.last += 1;
        self.runs.insert(self.last, run);
        self.last
    }

    fn next(&self, after: Option<u64>, newest_first: bool) -> Option<(u64, Id)> {
        let cursor = after.map_or(Bound::Unbounded, Bound::Excluded);
        let next = match newest_first {
            true => self.runs.range((Bound::Unbounded, cursor)).next_back(),
            false => self.runs.range((cursor, Bound::Unbounded)).next(),
        };
        next.map(|(position, run)| (*position, *run))
    }
}

#[derive(Default)]
struct Instance {
    entries: Vec<Entry>,
    runs: Vec<RunRow>,
    /// All runs before this place have ended, unless one is resumed.
    first_unfinished: usize,
    snapshot: Option<Box<Snapshot>>,
    card: Option<Arc<Card>>,
}

impl Instance {
    fn entries_after(&self, seq: u64) -> &[Entry] {
        let expired = self.entries.first().map_or(0, |first| first.seq - 1);
        self.entries.get(seq.saturating_sub(expired) as usize..).unwrap_or_default()
    }

    fn place_of(&self, position: u64) -> Option<usize> {
        self.runs.binary_search_by_key(&position, |row| row.info.position).ok()
    }
}

impl Tables {
    fn commit(&self, commit: &Commit) -> Result<()> {
        let address = &commit.address;
        let mut instance = self.instances.entry(address.clone()).or_default();
        let is_new = instance.entries.is_empty();
        let last_seq = instance.entries.last().map_or(0, |last| last.seq);
        if commit.entries.first().is_some_and(|entry| entry.seq != last_seq + 1) {
            return Err(Error::new(Code::Store, format_args!("another runtime has written to {address}")));
        }
        if is_new {
            // Many instances never get a second commit.
            instance.entries.reserve_exact(commit.entries.len());
            instance.runs.reserve_exact(commit.runs.len());
        }
        instance.entries.extend_from_slice(&commit.entries);
        commit.runs.iter().for_each(|row| self.put_row(&mut instance, row.clone()));
        if let Some(snapshot) = &commit.snapshot {
            instance.snapshot = Some(Box::new(snapshot.clone()));
        }
        instance.card = commit.card.clone().or(instance.card.take());
        if !commit.spending.is_empty() || !commit.drawn.is_empty() {
            self.money.lock().add(commit);
        }
        if let Some(expired) = &commit.expired {
            self.expire(&mut instance, expired);
        }
        commit.letters.iter().for_each(|change| _ = self.letters.write().change(change.clone()));
        drop(instance);
        if is_new {
            self.addresses.write().insert(address.clone());
        }
        for source in &commit.sources {
            self.sources.insert(source.hash, source.clone());
        }
        for (meter, spent) in &commit.charges {
            *self.meters.entry(*meter).or_default().entry(address.clone()).or_default() += *spent;
        }
        for (key, result) in &commit.cached {
            self.cache.insert(*key, (address.clone(), result.clone()));
        }
        Ok(())
    }

    fn put_row(&self, instance: &mut Instance, mut row: RunRow) {
        let placed = || (row.info.address.clone(), self.order.write().add(row.info.id));
        row.info.position = self.runs.entry(row.info.id).or_insert_with(placed).1;
        self.count_pending(&row, 1);
        let place = instance.place_of(row.info.position).unwrap_or(instance.runs.len());
        match instance.runs.get_mut(place) {
            Some(earlier) => self.count_pending(&std::mem::replace(earlier, row), -1),
            None => instance.runs.push(row),
        }
        let from = instance.first_unfinished.min(place);
        let ended = instance.runs[from..].iter().take_while(|row| row.info.status.has_ended()).count();
        instance.first_unfinished = from + ended;
    }

    fn expire(&self, instance: &mut Instance, Expired { entries_before, runs }: &Expired) {
        instance.entries.retain(|entry| entry.seq >= *entries_before);
        for (_, (_, position)) in runs.iter().filter_map(|run| self.runs.remove(run)) {
            self.order.write().runs.remove(&position);
        }
        instance.runs.retain(|row| self.runs.contains_key(&row.info.id));
        instance.first_unfinished = instance.runs.iter().take_while(|row| row.info.status.has_ended()).count();
    }

    fn count_pending(&self, row: &RunRow, step: i64) {
        if row.asker.is_none() && !row.info.status.has_ended() {
            for cause in row.parent.into_iter().chain(row.root.filter(|root| Some(*root) != row.parent)) {
                let mut count = self.caused.entry(cause).or_default();
                *count = count.saturating_add_signed(step);
                drop(count);
                self.caused.remove_if(&cause, |_, count| *count == 0);
            }
        }
    }

    fn load(&self, address: &Address) -> Stored {
        self.instances.get(address).map_or_else(Stored::default, |instance| {
            let snapshot = instance.snapshot.as_deref().cloned();
            let skipped = snapshot.as_ref().map_or(0, |snapshot| snapshot.from.saturating_sub(1));
            let unfinished =
                instance.runs[instance.first_unfinished..].iter().filter(|row| !row.info.status.has_ended());
            let entries = instance.entries_after(skipped).to_vec();
            Stored { snapshot, entries, unfinished: unfinished.cloned().collect(), card: instance.card.clone() }
        })
    }

    fn row_if(&self, id: Id, wanted: impl FnOnce(&RunRow) -> bool) -> Option<RunRow> {
        let (address, position) = self.runs.get(&id)?.clone();
        let instance = self.instances.get(&address)?;
        instance.runs.get(instance.place_of(position)?).filter(|row| wanted(row)).cloned()
    }

    fn runs(&self, filter: &RunFilter) -> Vec<RunRow> {
        let Some(address) = &filter.instance else {
            let next = |after| self.order.read().next(after, filter.newest_first);
            let runs = std::iter::successors(next(filter.after), |(position, _)| next(Some(*position)));
            return runs.filter_map(|(_, id)| self.row_if(id, |row| selects(filter, row))).take(filter.limit).collect();
        };
        let Some(instance) = self.instances.get(address) else { return Vec::new() };
        let below = |bound: u64| instance.runs.partition_point(|row| row.info.position < bound);
        let rows: &mut dyn Iterator<Item = &RunRow> = match filter.newest_first {
            true => &mut instance.runs[..below(filter.after.unwrap_or(u64::MAX))].iter().rev(),
            false => &mut instance.runs[below(filter.after.unwrap_or(0).saturating_add(1))..].iter(),
        };
        rows.filter(|row| selects(filter, row)).take(filter.limit).cloned().collect()
    }

    fn instances(&self, filter: &InstanceFilter) -> Vec<InstanceInfo> {
        let addresses = self.addresses.read();
        let from = filter.after.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let matching = addresses.range::<Address, _>((from, Bound::Unbounded)).filter_map(|address| {
            let updated_at = is_of(address, &filter.tenant, &filter.flow)
                .then(|| Some(self.instances.get(address)?.entries.last()?.at))??;
            let old_enough = filter.updated_before.is_none_or(|before| updated_at < before);
            old_enough.then(|| InstanceInfo::new(address.clone(), updated_at))
        });
        matching.take(filter.limit).collect()
    }

    fn erase(&self, address: &Address) {
        self.addresses.write().remove(address);
        for row in self.instances.remove(address).into_iter().flat_map(|(_, instance)| instance.runs) {
            self.count_pending(&row, -1);
            self.runs.remove(&row.info.id);
            self.order.write().runs.remove(&row.info.position);
        }
        self.letters.write().erase(address);
        self.cache.retain(|_, (owner, _)| owner != address);
        self.meters.retain(|_, charges| charges.remove(address).is_none() || !charges.is_empty());
    }
}

fn is_of(address: &Address, tenant: &Option<String>, flow: &Option<String>) -> bool {
    tenant.as_ref().is_none_or(|tenant| tenant == address.tenant())
        && flow.as_ref().is_none_or(|flow| flow == address.flow())
}

fn selects(filter: &RunFilter, row: &RunRow) -> bool {
    let info = &row.info;
    is_of(&info.address, &filter.tenant, &filter.flow)
        && filter.status.is_none_or(|status| status == info.status)
        && !((filter.unfinished || filter.awaited) && info.status.has_ended())
        && !(filter.with_questions && info.questions.is_empty())
        && !(filter.awaited && row.asker.is_none())
}

fn now<'a, T: Send + 'a>(value: T) -> BoxFuture<'a, Result<T>> {
    Box::pin(ready(Ok(value)))
}

impl Journal for MemoryJournal {
    fn branch(&self, branch: Branch) -> BoxFuture<'_, Result<Branched>> {
        let (mut original, mut is_taken) = (Extent::default(), false);
        for instance in &self.0.instances {
            let Some(last) = instance.entries.last() else { continue };
            is_taken |= instance.key().tenant() == branch.to;
            if instance.key().tenant() == branch.from {
                (original.instances, original.entries) = (original.instances + 1, original.entries + last.seq);
            }
        }
        let keep = || branch.commits.iter().try_for_each(|commit| self.0.commit(commit)).map(|()| Branched::Done);
        Box::pin(ready(branch.obstacle(original, is_taken).map_or_else(keep, Ok)))
    }

    fn commit(&self, commit: Arc<Commit>) -> BoxFuture<'_, Result<()>> {
        Box::pin(ready(self.0.commit(&commit)))
    }

    fn load<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Stored>> {
        now(self.0.load(address))
    }

    fn entries<'a>(&'a self, address: &'a Address, after: u64, limit: usize) -> BoxFuture<'a, Result<Vec<Entry>>> {
        let page = |instance: &Instance| instance.entries_after(after).iter().take(limit).cloned().collect();
        now(self.0.instances.get(address).as_deref().map(page).unwrap_or_default())
    }

    fn run(&self, id: Id) -> BoxFuture<'_, Result<Option<RunRow>>> {
        now(self.0.row_if(id, |_| true))
    }

    fn runs<'a>(&'a self, filter: &'a RunFilter) -> BoxFuture<'a, Result<Vec<RunRow>>> {
        now(self.0.runs(filter))
    }

    fn accounts(&self) -> &dyn Accounts {
        self
    }

    fn has_costly_commits(&self) -> bool {
        false
    }

    fn pending(&self, id: Id) -> BoxFuture<'_, Result<u64>> {
        now(self.0.caused.get(&id).map_or(0, |count| *count))
    }

    fn instances<'a>(&'a self, filter: &'a InstanceFilter) -> BoxFuture<'a, Result<Vec<InstanceInfo>>> {
        now(self.0.instances(filter))
    }

    fn source(&self, hash: Id) -> BoxFuture<'_, Result<Option<Source>>> {
        now(self.0.sources.get(&hash).map(|source| source.clone()))
    }

    fn spent(&self, meter: Id) -> BoxFuture<'_, Result<Spent>> {
        let mut total = Spent::default();
        self.0.meters.get(&meter).iter().flat_map(|charges| charges.values()).for_each(|spent| total += *spent);
        now(total)
    }

    fn cached(&self, key: Id) -> BoxFuture<'_, Result<Option<Value>>> {
        now(self.0.cache.get(&key).map(|cached| cached.1.clone()))
    }

    fn letter(&self, slot: Id) -> BoxFuture<'_, Result<Option<Letter>>> {
        now(self.0.letters.read().get(slot))
    }

    fn envelopes<'a>(&'a self, filter: &'a LetterFilter) -> BoxFuture<'a, Result<Vec<Envelope>>> {
        now(self.0.letters.read().list(filter))
    }

    fn change_letter(&self, change: LetterChange) -> BoxFuture<'_, Result<bool>> {
        now(self.0.letters.write().change(change))
    }

    fn erase<'a>(&'a self, address: &'a Address, _fence: u64) -> BoxFuture<'a, Result<()>> {
        self.0.erase(address);
        now(())
    }
}
