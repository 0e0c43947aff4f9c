//! The entry point.
use crate::*;
use std::path::{Path, PathBuf};

/// The cache folder, the hub and a progress callback: all that preparing data needs from outside.
#[derive(Clone, Debug)]
pub struct Store(());

impl Store {
    /// A store in `SCALELAB_CACHE`, or else in the user's cache folder.
    pub fn from_env() -> Result<Self> {
        unimplemented!()
    }
    /// A store in the folder `cache`.
    pub fn at(cache: impl Into<PathBuf>) -> Self {
        unimplemented!()
    }
    /// Reports the progress of long steps to `callback`, from any thread.
    pub fn with_progress(self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        unimplemented!()
    }
    /// Opens a path, `wikitext-2` or `rust-docs`; `None` is the default corpus. Print its [`Corpus::notices`].
    pub fn corpus(&self, name: Option<&Path>) -> Result<Corpus> {
        unimplemented!()
    }
    /// Opens a recorded corpus again. Fails with [`Error::CorpusChanged`] if its text differs.
    pub fn reopen(&self, info: &CorpusInfo) -> Result<Corpus> {
        unimplemented!()
    }
    /// Trains, fetches or reads a tokenizer.
    pub fn tokenizer(&self, spec: &TokenizerSpec, corpus: &Corpus) -> Result<Tokenizer> {
        unimplemented!()
    }
    /// Both splits of `corpus` as tokens.
    pub fn dataset(&self, corpus: &Corpus, tokenizer: &Tokenizer) -> Result<Dataset> {
        unimplemented!()
    }
    /// All the text at a path (or of a named corpus) as tokens, with no split, however short.
    pub fn tokenize_all(&self, name: &Path, tokenizer: &Tokenizer) -> Result<Tokens> {
        unimplemented!()
    }
    /// The local path of `file` in the hub's model repository `repo`, downloaded if need be.
    pub fn model_file(&self, repo: &str, file: &str) -> Result<PathBuf> {
        unimplemented!()
    }
}
