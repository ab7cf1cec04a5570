//! Attention of one layer over the keys and values of one sequence.

use rayon::prelude::*;

use super::activation::softmax;
use super::product::{F32Line, WIDTH, multiply};

/// The queries that are scored at once, which keeps the scores' memory linear in the length of the sequence.
const BLOCK: usize = 24;

#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    /// A token sees itself and those before it.
    Backward,
    Whole,
}

/// All keys and values so far.
pub struct Past {
    heads: Vec<Head>,
    size: usize,
}

#[derive(Clone)]
struct Head {
    /// Panels with a column for each position.
    keys: Vec<F32Line>,
    /// Panels with a line for each position.
    values: Vec<Vec<F32Line>>,
    length: usize,
}

impl Past {
    /// Room for so many heads of keys and values, each of `size` numbers.
    pub fn new(heads: usize, size: usize) -> Self {
        let head = Head { keys: Vec::new(), values: vec![Vec::new(); size.div_ceil(WIDTH)], length: 0 };
        Self { heads: vec![head; heads], size }
    }

    /// A copy of the first `length` positions, or of all if there are fewer.
    pub fn prefix(&self, length: usize) -> Self {
        let cut = |head: &Head| {
            let length = length.min(head.length);
            let keys = head.keys[..length.div_ceil(WIDTH) * self.size].to_vec();
            Head { keys, values: head.values.iter().map(|panel| panel[..length].to_vec()).collect(), length }
        };
        Self { heads: self.heads.iter().map(cut).collect(), size: self.size }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let panels = self.heads.iter().flat_map(|head| head.values.iter().chain([&head.keys]));
        panels.map(|lines| lines.capacity() * size_of::<F32Line>()).sum()
    }

    /// Takes in the next tokens, and returns what each of their queries finds. All are laid out by token, then head.
    pub fn attend(&mut self, queries: &[f32], keys: &[f32], values: &[f32], sight: Sight) -> Vec<f32> {
        let (size, heads) = (self.size, self.heads.len());
        for (index, (key, value)) in keys.chunks(size).zip(values.chunks(size)).enumerate() {
            self.heads[index % heads].push(key, value);
        }
        let tokens = keys.len() / (heads * size);
        // So many queries of a token share one head of keys and values.
        let group = queries.len() / keys.len();
        let step = BLOCK.div_ceil(group) * heads * group * size;

        let mut found = vec![0.0; queries.len()];
        found.par_chunks_mut(step).zip(queries.par_chunks(step)).enumerate().for_each(|(block, (found, queries))| {
            let by_head = self.heads.par_iter().enumerate().map(|(index, head)| {
                let own: Vec<_> = queries.chunks(group * size).skip(index).step_by(heads).collect();
                let first = head.length - tokens + block * BLOCK.div_ceil(group);
                let seen = |row| if sight == Sight::Whole { head.length } else { first + row / group + 1 };
                head.attend(&own.concat(), size, seen)
            });
            let by_head: Vec<_> = by_head.collect();
            for (index, found) in found.chunks_mut(size).enumerate() {
                let row = index / (heads * group) * group + index % group;
                found.copy_from_slice(&by_head[index / group % heads][row * size.next_multiple_of(WIDTH)..][..size]);
            }
        });
        found
    }
}

impl Head {
    fn push(&mut self, key: &[f32], value: &[f32]) {
        let panel = self.length / WIDTH * key.len();
        self.keys.resize(panel + key.len(), F32Line::default());
        for (line, number) in self.keys[panel..].iter_mut().zip(key) {
            line.0[self.length % WIDTH] = *number;
        }
        for (panel, numbers) in self.values.iter_mut().zip(value.chunks(WIDTH)) {
            let mut line = F32Line::default();
            line.0[..numbers.len()].copy_from_slice(numbers);
            panel.push(line);
        }
        self.length += 1;
    }

    /// A row for each query, padded to whole panels. `seen` says how many positions a row sees; the last sees most.
    fn attend(&self, queries: &[f32], size: usize, seen: impl Fn(usize) -> usize) -> Vec<f32> {
        let rows = queries.len() / size;
        let length = seen(rows - 1);
        let stride = length.next_multiple_of(WIDTH);
        let mut scores = vec![0.0; rows * stride];
        for (panel, start) in self.keys.chunks(size).zip((0..length).step_by(WIDTH)) {
            multiply(queries, size, panel, &mut scores[start..], stride);
        }
        for (row, scores) in scores.chunks_mut(stride).enumerate() {
            let (visible, hidden) = scores.split_at_mut(seen(row));
            softmax(visible, (size as f32).sqrt().recip());
            hidden.fill(0.0);
        }
        let padded = self.values.len() * WIDTH;
        let mut found = vec![0.0; rows * padded];
        for (index, panel) in self.values.iter().enumerate() {
            multiply(&scores, stride, &panel[..length], &mut found[index * WIDTH..], padded);
        }
        found
    }
}
