//! Decides which rows run now: a bounded number at once, and those of one instance in order.

use std::collections::{HashMap, VecDeque, hash_map::Entry};

use crate::Address;

/// How much is read past rows that must wait their turn, in search of rows for other instances.
const LOOK_AHEAD_BYTES: usize = 16 << 20;
/// What a row takes in memory besides its text.
const ROW_OVERHEAD_BYTES: usize = 512;

/// A lane for each instance that has a row running, with the rows that wait behind it.
pub(super) struct Lanes<T> {
    lanes: HashMap<Address, VecDeque<(T, usize)>>,
    most: usize,
    waiting_bytes: usize,
}

impl<T> Lanes<T> {
    pub fn new(most: usize) -> Self {
        Self { lanes: HashMap::new(), most, waiting_bytes: 0 }
    }

    pub fn have_room(&self) -> bool {
        self.lanes.len() < self.most && self.waiting_bytes < LOOK_AHEAD_BYTES
    }

    /// Gives the row back if it may start now.
    pub fn enter(&mut self, address: Address, row: T, bytes: usize) -> Option<T> {
        match self.lanes.entry(address) {
            Entry::Occupied(mut lane) => {
                self.waiting_bytes += bytes + ROW_OVERHEAD_BYTES;
                lane.get_mut().push_back((row, bytes + ROW_OVERHEAD_BYTES));
                None
            }
            Entry::Vacant(free) => {
                free.insert(VecDeque::new());
                Some(row)
            }
        }
    }

    /// The instance's running row has ended. Gives the one that starts in its place.
    pub fn advance(&mut self, address: &Address) -> Option<T> {
        let Some((row, bytes)) = self.lanes.get_mut(address)?.pop_front() else {
            self.lanes.remove(address);
            return None;
        };
        self.waiting_bytes -= bytes;
        Some(row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_one_instance_are_read_ahead_only_so_far_and_come_out_in_order() {
        let (mut lanes, address) = (Lanes::new(8), Address::new("talk", "x").unwrap());
        let mut read = 0;
        while lanes.have_room() {
            assert_eq!(lanes.enter(address.clone(), read, 1 << 20), (read == 0).then_some(0));
            read += 1;
        }
        assert_eq!(read, 17);
        assert!(std::iter::from_fn(|| lanes.advance(&address)).eq(1..17));
        assert!(lanes.lanes.is_empty() && lanes.waiting_bytes == 0);
    }
}
