//! Dropout masks come from a counter-based hash, so every back end draws the same mask however it
//! cuts a batch, and the backward pass draws it again instead of storing it.

/// Dropout at one place in a network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dropout {
    /// The probability of dropping a value, in (0, 1).
    pub rate: f32,
    /// Tells this place's masks from those of other places.
    pub site: u32,
}

impl Dropout {
    /// A value is kept when its hash is at least this.
    pub fn threshold(&self) -> u32 {
        (f64::from(self.rate) * 2f64.powi(32)) as u32
    }

    /// What kept values are multiplied by.
    pub fn gain(&self) -> f32 {
        1.0 / (1.0 - self.rate)
    }

    /// The key of one token's mask. `token` counts from the start of the step's whole batch.
    #[inline]
    pub fn token_key(&self, step_key: u32, token: u32) -> u32 {
        combine(combine(step_key, self.site), token)
    }

    /// Whether a feature of the token with this key is kept.
    #[inline]
    pub fn keeps(&self, token_key: u32, feature: u32) -> bool {
        combine(token_key, feature) >= self.threshold()
    }
}

/// The key of all the masks of the step taken after `steps_done` steps.
pub fn step_key(seed: u64, steps_done: u64) -> u32 {
    [seed, seed >> 32, steps_done, steps_done >> 32]
        .into_iter()
        .fold(0, |key, word| combine(key, word as u32))
}

/// Hashes a counter into a key with MurmurHash3's 32-bit finaliser.
#[inline]
pub fn combine(key: u32, counter: u32) -> u32 {
    let mut x = key ^ counter.wrapping_add(1).wrapping_mul(0x9e37_79b9);
    x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b);
    x = (x ^ (x >> 13)).wrapping_mul(0xc2b2_ae35);
    x ^ (x >> 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_drop_at_the_rate_and_are_independent_between_steps() {
        let dropout = Dropout { rate: 0.25, site: 3 };
        let mask = |step| {
            let key = step_key(7, step);
            (0..40_000).map(move |i| dropout.keeps(dropout.token_key(key, i / 100), i % 100))
        };
        let dropped = mask(0).filter(|kept| !kept).count() as f64 / 4e4;
        let dropped_twice = mask(0).zip(mask(1)).filter(|&(a, b)| !a && !b).count() as f64 / 4e4;
        assert!((dropped - 0.25).abs() < 0.01, "{dropped}");
        assert!((dropped_twice - 0.0625).abs() < 0.005, "{dropped_twice}");
    }
}
