//! A Bloom filter of the contexts that one broker has. It may take an id for one of them that is
//! not, and never the other way round.
//!
//! A broker sends its bytes to the daemon, which may be of another release. So the choice of bits
//! is part of `daemon.proto`, and is not left to a library.

const MIN_BYTES: usize = 16 << 10;
/// The size of the largest filter.
pub const MAX_BYTES: usize = 1 << 20;
/// A new filter has so many bits for each id, and one with fewer than the second is full. That is
/// wrong about one id in 300.
const NEW_BITS_PER_ID: usize = 32;
const FULL_BITS_PER_ID: usize = 12;
const BITS_SET_PER_ID: u64 = 8;

/// The ids are hashes already.
#[derive(Clone, Debug)]
pub struct ContextFilter(Vec<u8>);

impl ContextFilter {
    /// A filter of these ids, with room for more.
    pub fn of(ids: &[u64]) -> Self {
        let bytes = (ids.len() * NEW_BITS_PER_ID / 8).clamp(MIN_BYTES, MAX_BYTES);
        let mut filter = Self(vec![0; bytes]);
        ids.iter().for_each(|id| filter.insert(*id));
        filter
    }

    /// Returns nothing if no filter has that size.
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        (1..=MAX_BYTES).contains(&bytes.len()).then_some(Self(bytes))
    }

    /// The form in which it is sent.
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// With more ids than this it is wrong too often.
    pub fn capacity(&self) -> usize {
        self.0.len() * 8 / FULL_BITS_PER_ID
    }

    /// Adds an id.
    pub fn insert(&mut self, id: u64) {
        self.bits_of(id).for_each(|(byte, bit)| self.0[byte] |= bit);
    }

    /// False only for an id that was never added.
    pub fn may_have(&self, id: u64) -> bool {
        self.bits_of(id).all(|(byte, bit)| self.0[byte] & bit != 0)
    }

    fn bits_of(&self, id: u64) -> impl Iterator<Item = (usize, u8)> + use<> {
        let (first, step, bits) = (id & 0xffff_ffff, id >> 32, self.0.len() as u64 * 8);
        let positions = (0..BITS_SET_PER_ID).map(move |number| (first + number * step) % bits);
        positions.map(|at| (at as usize / 8, 1 << (at % 8)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_filter_has_all_its_ids_and_few_others() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut ids = |count| (0..count).map(|_| random.u64(..)).collect::<Vec<_>>();
        let first = ids(20_000);
        let mut filter = ContextFilter::of(&first);
        let later = ids(filter.capacity() - first.len());
        later.iter().for_each(|id| filter.insert(*id));
        assert!(first.iter().chain(&later).all(|id| filter.may_have(*id)));
        let wrong = ids(100_000).into_iter().filter(|id| filter.may_have(*id)).count();
        assert!(wrong < 400, "{wrong}");
    }

    #[test]
    fn the_bits_of_an_id_are_those_that_other_releases_set() {
        let mut filter = ContextFilter::from_bytes(vec![0; 4]).unwrap();
        filter.insert(3 << 32 | 20);
        assert_eq!(filter.into_bytes(), [0b0100_1001, 0b0000_0010, 0b1001_0000, 0b0010_0100]);
    }
}
