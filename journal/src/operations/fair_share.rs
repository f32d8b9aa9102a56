//! Decides who gives up how much when something shared is full.

use crate::{
    error::Result,
    keys::Hash,
    sql::connection::values,
    store::{counters::Pool, transaction::Transaction},
};

/// How many holders are looked at in one round.
const HOLDERS: i64 = 64;

/// The largest holders of a pool and their amounts, the largest first.
pub(crate) fn largest(tx: &mut Transaction, pool: Pool) -> Result<Vec<(Hash, i64)>> {
    let query = "SELECT holder, amount FROM shares WHERE pool = $1 ORDER BY amount DESC LIMIT $2";
    tx.select(query, values![pool as i64, HOLDERS], |row| Ok((row.hash()?, row.int()?)))
}

/// What each of the `largest` gives up to free `wanted`, and to hold no more than `cap`.
///
/// They are cut down to one level, so nobody loses anything while another holds more.
pub(crate) fn cuts(largest: &[(Hash, i64)], wanted: i64, cap: i64) -> Vec<(Hash, i64)> {
    let (mut level, mut sum) = (i64::MAX, 0);
    for (count, (_, amount)) in (1..).zip(largest) {
        sum += amount;
        level = (sum - wanted).div_euclid(count);
        if largest.get(count as usize).is_none_or(|(_, next)| level >= *next) {
            break;
        }
    }
    // Holders that were not looked at may have as much as the last one.
    let unseen = largest.get(HOLDERS as usize - 1).map_or(0, |(_, amount)| amount - 1);
    let level = level.max(unseen).min(cap);
    largest.iter().filter(|it| it.1 > level).map(|(holder, it)| (*holder, it - level)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(amounts: &[i64], wanted: i64, cap: i64) -> Vec<i64> {
        let largest: Vec<_> = amounts.iter().map(|amount| ([0; 16], *amount)).collect();
        cuts(&largest, wanted, cap).into_iter().map(|(_, cut)| cut).collect()
    }

    #[test]
    fn the_largest_are_cut_to_one_level() {
        assert_eq!(cut(&[100, 50, 10], 30, i64::MAX), [30]);
        assert_eq!(cut(&[100, 50, 10], 70, i64::MAX), [60, 10]);
        assert_eq!(cut(&[100, 50, 10], 999, i64::MAX), [100, 50, 10]);
        assert_eq!(cut(&[100, 50, 10], -5, i64::MAX), [0; 0]);
        assert_eq!(cut(&[100, 50, 10], 0, 40), [60, 10]);
        assert_eq!(cut(&[7; 64], 999, i64::MAX), [1; 64]);
    }
}
