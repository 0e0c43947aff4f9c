//! Windows of `context + 1` ids: a window's first `context` ids are the inputs, and its last `context` the
//! targets.
//!
//! Windows start `context` tokens apart, so no two share an input or a target, and one pass predicts each
//! token once.

use crate::shuffle::{mix, permute};
use crate::{Error, Result, Tokens};

/// An endless stream of shuffled training windows, reshuffled every epoch.
///
/// Window `i` is a pure function of the seed and `i`, so a run can resume or branch at any step.
#[derive(Clone, Debug)]
pub struct TrainWindows {
    tokens: Tokens,
    context: usize,
    per_epoch: u64,
    seed: u64,
}

impl TrainWindows {
    /// Windows over all of `tokens`. Fails if they are too few for one window.
    pub fn new(tokens: &Tokens, context: usize, seed: u64) -> Result<Self> {
        let per_epoch = full_windows(tokens, context, "training")?;
        Ok(Self { tokens: tokens.clone(), context, per_epoch, seed })
    }

    /// Keeps to a subset of at most `unique_tokens` targets, and repeats it.
    ///
    /// The subset is drawn from the whole text, is the same for every seed, and contains every smaller one.
    pub fn limited_to(mut self, unique_tokens: u64) -> Result<Self> {
        self.per_epoch = self.per_epoch.min(unique_tokens / self.context as u64);
        if self.per_epoch == 0 {
            return Err(Error::BadInput(format!(
                "a limit of {unique_tokens} unique tokens is less than one window of {}",
                self.context
            )));
        }
        Ok(self)
    }

    /// The windows in one epoch.
    pub fn per_epoch(&self) -> u64 {
        self.per_epoch
    }

    /// The targets in one epoch.
    pub fn unique_tokens(&self) -> u64 {
        self.per_epoch * self.context as u64
    }

    /// Writes windows `first`, `first + 1` and so on into `out`, one after another.
    ///
    /// # Panics
    /// If the length of `out` is not a multiple of `context + 1`.
    pub fn fill(&self, first: u64, out: &mut [u32]) {
        const SUBSET_KEY: u64 = 0;
        let in_text = (self.tokens.len() - 1) / self.context as u64;
        for (index, window) in (first..).zip(rows(out, self.context)) {
            let epoch_key = mix(mix(self.seed) ^ (index / self.per_epoch));
            let in_subset = permute(index % self.per_epoch, self.per_epoch, epoch_key);
            self.tokens.read(permute(in_subset, in_text, SUBSET_KEY) * self.context as u64, window);
        }
    }
}

/// A fixed list of windows, in the order of the text, to measure a loss on.
#[derive(Clone, Debug)]
pub struct EvalWindows {
    tokens: Tokens,
    context: usize,
    count: u64,
    in_text: u64,
    pad: u32,
}

impl EvalWindows {
    /// `count` full windows spread evenly over `tokens`, or all of them if there are fewer.
    pub fn evenly_spaced(tokens: &Tokens, context: usize, count: usize) -> Result<Self> {
        let in_text = full_windows(tokens, context, "validation")?;
        if count == 0 {
            return Err(Error::BadInput("the number of validation windows must be at least 1".into()));
        }
        Ok(Self { tokens: tokens.clone(), context, count: in_text.min(count as u64), in_text, pad: 0 })
    }

    /// Windows in which every token but the first is a target once. The last is filled out with `pad`.
    pub fn whole(tokens: &Tokens, context: usize, pad: u32) -> Result<Self> {
        check_context(context)?;
        if tokens.len() < 2 {
            return Err(Error::BadInput(format!(
                "the text is too short to score: it takes 2 tokens to predict one, and it has {}",
                tokens.len()
            )));
        }
        let count = (tokens.len() - 1).div_ceil(context as u64);
        Ok(Self { tokens: tokens.clone(), context, count, in_text: count, pad })
    }

    /// The number of windows, which is at least one.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The targets in all windows together, without padding.
    pub fn targets(&self) -> u64 {
        (self.count * self.context as u64).min(self.tokens.len() - 1)
    }

    /// Writes windows `first`, `first + 1` and so on into `out`, and returns how many real targets they hold.
    ///
    /// Windows past the last are all padding (id 0 for evenly spaced windows).
    ///
    /// # Panics
    /// If the length of `out` is not a multiple of `context + 1`.
    pub fn fill(&self, first: u64, out: &mut [u32]) -> usize {
        let mut targets = 0;
        for (index, window) in (first..).zip(rows(out, self.context)) {
            window.fill(self.pad);
            if index < self.count {
                let place = u128::from(index) * u128::from(self.in_text) / u128::from(self.count);
                let start = place as u64 * self.context as u64;
                let real = (self.tokens.len() - start).min(window.len() as u64) as usize;
                self.tokens.read(start, &mut window[..real]);
                targets += real - 1;
            }
        }
        targets
    }
}

fn rows(out: &mut [u32], context: usize) -> impl Iterator<Item = &mut [u32]> {
    assert!(
        out.len().is_multiple_of(context + 1),
        "{} ids are not whole windows of {context} + 1",
        out.len()
    );
    out.chunks_exact_mut(context + 1)
}

fn check_context(context: usize) -> Result<()> {
    if context == 0 {
        return Err(Error::BadInput("the context must be at least 1 token".into()));
    }
    Ok(())
}

fn full_windows(tokens: &Tokens, context: usize, split: &str) -> Result<u64> {
    check_context(context)?;
    match tokens.len().saturating_sub(1) / context as u64 {
        0 => Err(Error::BadInput(format!(
            "the corpus is too small: its {split} split has {} tokens, too few for one window with a context \
             of {context}; use more text or a shorter context",
            tokens.len()
        ))),
        windows => Ok(windows),
    }
}
