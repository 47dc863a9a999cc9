//! The hash table of deleted keys that the rows of data files are checked against.
//!
//! Keys stay in the order of their deletes, so "deleted after this file was written" is "found at or past
//! this index", and one table serves files of every age. A Bloom filter small enough for the processor's
//! cache turns most rows away before they reach the table.

use super::keys::Keys;

const FILTER_BITS_PER_KEY: usize = 16;
/// A small table's filter is roomier than that, since it is still near the core and a false hit is dear.
const MIN_FILTER_WORDS: usize = 512;
const STRIDE: usize = 1024;

pub struct KeyTable {
    keys: Keys,
    filter: Vec<u64>,
    /// For each bucket, the index of its last key plus one. Zero ends a chain.
    heads: Vec<u32>,
    /// For each key, the same for the one before it in its bucket.
    earlier: Vec<u32>,
}

/// `slots` is a power of two.
fn slot(hash: u64, slots: usize) -> usize {
    (hash >> 32) as usize & (slots - 1)
}

fn filter_bits(hash: u64) -> u64 {
    1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63)
}

impl KeyTable {
    pub fn new(keys: Keys) -> Self {
        let buckets = keys.len().next_power_of_two();
        let words = (buckets * FILTER_BITS_PER_KEY / 64).max(MIN_FILTER_WORDS);
        let (mut filter, mut heads) = (vec![0; words], vec![0; buckets]);
        let link = |(hash, number): (&u64, u32)| {
            filter[slot(*hash, words)] |= filter_bits(*hash);
            std::mem::replace(&mut heads[slot(*hash, buckets)], number)
        };
        let earlier = keys.low_halves().iter().zip(1..).map(link).collect();
        Self { keys, filter, heads, earlier }
    }

    /// Adds to `found` the position of each row whose key is in the table at index `since` or later.
    /// The first of `rows` has the position `first`.
    pub fn find(&self, rows: &Keys, since: u32, first: u32, found: &mut Vec<u32>) {
        // Three short loops rather than one, so that the processor overlaps their cache misses.
        let mut candidates = [(0u32, 0u32); STRIDE];
        for (hashes, start) in rows.low_halves().chunks(STRIDE).zip((0u32..).step_by(STRIDE)) {
            let mut count = 0;
            for (hash, row) in hashes.iter().zip(start..) {
                let bits = filter_bits(*hash);
                candidates[count % STRIDE].0 = row;
                count += usize::from(self.filter[slot(*hash, self.filter.len())] & bits == bits);
            }
            for (row, link) in &mut candidates[..count] {
                *link = self.heads[slot(rows.low_halves()[*row as usize], self.heads.len())];
            }
            for (row, mut link) in candidates[..count].iter().copied() {
                let key = rows.get(row as usize);
                while link > since && self.keys.get(link as usize - 1) != key {
                    link = self.earlier[link as usize - 1];
                }
                if link > since {
                    found.push(first + row);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::keys::Key;
    use super::*;

    #[test]
    fn it_finds_what_a_search_of_the_list_finds() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let pool: Vec<Key> = (0..300)
                .map(|_| Key { low: random.u64(..) & 0xf_0000_00ff, high: random.u64(0..3) })
                .collect();
            let mut pick = |count| (0..count).map(|_| pool[random.usize(..300)]).collect::<Vec<_>>();
            let (deleted, rows) = (pick(seed * 20), pick(2500));
            let table = KeyTable::new(deleted.iter().copied().collect());
            for since in [0, deleted.len() / 2, deleted.len()] {
                let mut found = Vec::new();
                table.find(&rows.iter().copied().collect(), since as u32, 7, &mut found);
                let expected =
                    (7..).zip(&rows).filter(|(_, key)| deleted[since..].contains(key)).map(|row| row.0);
                assert_eq!(found, expected.collect::<Vec<u32>>(), "seed {seed}");
            }
        }
    }
}
