//! A model's loss on windows of text.

use std::f64::consts::LN_2;

use scalelab_data::{EvalWindows, Tokenizer};
use scalelab_ops::{BatchShape, Session};
use serde::Serialize;

use crate::Result;

/// How well a model predicts a text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    /// The mean loss, in nats a token.
    pub loss: f64,
    /// The tokens that were predicted.
    pub tokens: u64,
    /// The bytes of text in those tokens.
    pub bytes: u64,
    /// The loss in bits a byte, which does not depend on the tokenizer's unit.
    pub bits_per_byte: f64,
}

/// Scores `windows`, one `call` of them at a time, and tells `progress` how many tokens are done.
pub(crate) fn score(
    session: &mut dyn Session,
    windows: &EvalWindows,
    call: BatchShape,
    tokenizer: &Tokenizer,
    mut progress: impl FnMut(u64),
) -> Result<Score> {
    let (mut nats, mut tokens, mut bytes) = (0.0, 0, 0);
    let mut ids = Vec::new();
    for first in (0..windows.count()).step_by(call.sequences) {
        let sequences = (windows.count() - first).min(call.sequences as u64) as usize;
        ids.resize(BatchShape { sequences, ..call }.ids(), 0);
        tokens += windows.fill(first, &mut ids) as u64;
        let targets = ids.chunks_exact(call.context + 1).flat_map(|window| &window[1..]);
        bytes += targets.map(|&id| tokenizer.token_bytes(id).len() as u64).sum::<u64>();
        // Padding scores zero. One running sum keeps the result the same for any size of call.
        nats = session.evaluate(&ids)?.into_iter().fold(nats, |sum, loss| sum + f64::from(loss));
        progress(tokens);
    }
    Ok(Score { loss: nats / tokens as f64, tokens, bytes, bits_per_byte: nats / LN_2 / bytes.max(1) as f64 })
}
