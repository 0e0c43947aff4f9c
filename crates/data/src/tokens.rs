//! Token sequences.
use std::sync::Arc;

/// A sequence of token ids, usually a memory-mapped file. Clones share it.
#[derive(Clone, Debug)]
pub struct Tokens(Arc<Vec<u32>>);

impl Tokens {
    /// Holds `ids` in memory. They count as one byte of text each.
    pub fn from_ids(ids: &[u32]) -> Self {
        Self(Arc::new(ids.to_vec()))
    }
    /// The number of tokens.
    pub fn len(&self) -> u64 {
        self.0.len() as u64
    }
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
    /// The length in bytes of the text that the tokens came from.
    pub fn text_bytes(&self) -> u64 {
        self.len()
    }
    /// A hash of the ids, in hexadecimal.
    pub fn fingerprint(&self) -> String {
        unimplemented!()
    }
    /// Copies the ids from position `start` on into `out`.
    pub fn read(&self, start: u64, out: &mut [u32]) {
        out.copy_from_slice(&self.0[start as usize..][..out.len()])
    }
}

/// A corpus as tokens. Clones share the tokens.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The training split.
    pub train: Tokens,
    /// The held-out split.
    pub valid: Tokens,
    /// The tokenizer's vocabulary size. Every id is below it.
    pub vocab_size: usize,
}

impl Dataset {
    /// A hash of everything that a run sees of the data, in hexadecimal. It is the same on every machine.
    pub fn fingerprint(&self) -> String {
        unimplemented!()
    }
}
