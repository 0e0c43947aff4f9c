//! Tokenizers.
mod spec;
use crate::Result;
pub use spec::TokenizerSpec;
use std::path::Path;

/// Turns text into ids. Clones share it.
#[derive(Clone, Debug)]
pub struct Tokenizer(());

impl Tokenizer {
    /// The name of a tokenizer's file in a study, a checkpoint or a hub repository.
    pub const FILE_NAME: &str = "tokenizer.json";
    /// The tokenizer whose ids are the bytes of the text.
    pub fn bytes() -> Self {
        unimplemented!()
    }
    /// Reads a `tokenizer.json`, or the one in a folder.
    pub fn load(path: &Path) -> Result<Self> {
        unimplemented!()
    }
    /// Writes `tokenizer.json` into `folder`, atomically.
    pub fn save(&self, folder: &Path) -> Result<()> {
        unimplemented!()
    }
    /// One more than the largest id.
    pub fn vocab_size(&self) -> usize {
        unimplemented!()
    }
    /// The bytes of text that `id` stands for; none for an id outside the vocabulary, such as padding.
    pub fn token_bytes(&self, id: u32) -> &[u8] {
        unimplemented!()
    }
    /// A hash of the tokenizer's definition, in hexadecimal.
    pub fn fingerprint(&self) -> &str {
        unimplemented!()
    }
    /// The ids of `text`, with no special tokens added.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        unimplemented!()
    }
}
