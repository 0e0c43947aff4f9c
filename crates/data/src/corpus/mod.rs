//! Corpora.
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Where a corpus comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum CorpusSource {
    /// A file or folder.
    Path {
        /// Its absolute path.
        path: PathBuf,
    },
    /// A data set on the hub that is known by name, at a pinned revision.
    Hub {
        /// The data set's repository.
        repo: String,
        /// The commit.
        revision: String,
    },
    /// The prose of the Rust toolchain's documentation.
    RustDocs {
        /// What `rustc --version` printed.
        toolchain: String,
    },
}

/// What a study records of its corpus, to open it again and to notice edits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CorpusInfo {
    /// A name to show: `wikitext-2`, `rust-docs`, or the last part of the path.
    pub name: String,
    /// Where the text comes from.
    pub source: CorpusSource,
    /// A hash of the text, in hexadecimal. Compression, line endings and the path do not change it.
    pub content_hash: String,
    /// The length of the text in bytes, both splits together.
    pub bytes: u64,
}

/// Text that has been found, checked and hashed.
#[derive(Clone, Debug)]
pub struct Corpus(CorpusInfo);

impl Corpus {
    /// The description to record.
    pub fn info(&self) -> &CorpusInfo {
        &self.0
    }
    /// Plain sentences to show the user: that the default corpus fell back, or that files were left out.
    pub fn notices(&self) -> &[String] {
        &[]
    }
}
