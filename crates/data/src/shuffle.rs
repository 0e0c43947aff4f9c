//! A keyed permutation of `0..len` that needs no table: a Feistel network with cycle walking.
//!
//! Studies resume by recomputing this order, so it must never change.

const ROUNDS: u64 = 8;

/// One step of SplitMix64: a bijection whose every output bit depends on every input bit.
pub(crate) const fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Where the permutation of `0..len` that `key` picks sends `index`.
pub(crate) fn permute(index: u64, len: u64, key: u64) -> u64 {
    debug_assert!(index < len);
    // Halves of under three bits mix too slowly to be uniform.
    let half_bits = (u64::BITS - (len - 1).leading_zeros()).div_ceil(2).max(3);
    let mask = (1 << half_bits) - 1;
    let mut value = index;
    loop {
        let (mut left, mut right) = (value >> half_bits, value & mask);
        for round in 0..ROUNDS {
            (left, right) = (right, left ^ (mix(mix(key ^ round) ^ right) & mask));
        }
        value = (left << half_bits) | right;
        if value < len {
            return value;
        }
    }
}
