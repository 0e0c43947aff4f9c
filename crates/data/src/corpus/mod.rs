//! Corpora: where they come from, and their two splits as streams of text.

mod holdout;
mod layout;
mod named;
mod read;
mod records;
mod rust_docs;
mod text;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use self::holdout::Holdout;
use self::layout::Layout;
pub(crate) use self::named::Sources;
use self::text::Text;
use crate::files::hash_of;
use crate::progress::Reporter;
use crate::{Error, Result, TextSink};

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

#[derive(Clone, Copy, Debug)]
pub(crate) enum Split {
    Train,
    Valid,
}

#[derive(Clone, Debug)]
enum Splits {
    Named {
        train: Text,
        valid: Text,
    },
    /// Choosing the held-out part takes a pass over the text, so it waits until a cache misses.
    Chosen {
        all: Text,
        holdout: Arc<OnceLock<Holdout>>,
    },
}

/// Text that has been found, checked and hashed.
#[derive(Clone, Debug)]
pub struct Corpus {
    info: CorpusInfo,
    notices: Vec<String>,
    /// The place to name in errors.
    root: PathBuf,
    splits: Splits,
}

impl Corpus {
    fn open(
        name: &str,
        source: CorpusSource,
        root: &Path,
        layout: Layout,
        reporter: &Reporter,
    ) -> Result<Self> {
        let train = Text::scan(layout.train, reporter)?;
        let (content_hash, bytes, splits) = if layout.valid.is_empty() {
            let all = train.not_blank(root, "the corpus")?;
            Holdout::check_size(&all, root)?;
            (all.hash(), all.bytes(), Splits::Chosen { all, holdout: Arc::default() })
        } else {
            let train = train.not_blank(root, "the training split")?;
            let valid = Text::scan(layout.valid, reporter)?.not_blank(root, "the validation split")?;
            if train.hash() == valid.hash() {
                return Err(Error::bad_file(
                    root,
                    "the training and validation files hold the same text; name the training file alone to \
                     have part of it held out",
                ));
            }
            let content_hash = hash_of([&*train.hash(), &valid.hash()]);
            (content_hash, train.bytes() + valid.bytes(), Splits::Named { train, valid })
        };
        let info = CorpusInfo { name: name.to_owned(), source, content_hash, bytes };
        Ok(Self { info, notices: layout.notices, root: root.to_owned(), splits })
    }

    /// The description to record.
    pub fn info(&self) -> &CorpusInfo {
        &self.info
    }

    /// Plain sentences to show the user: that the default corpus fell back, or that files were left out.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    pub(crate) fn read(&self, split: Split, sink: &mut TextSink) -> Result<()> {
        match (&self.splits, split) {
            (Splits::Named { train, .. }, Split::Train) => train.read(sink),
            (Splits::Named { valid, .. }, Split::Valid) => valid.read(sink),
            (Splits::Chosen { all, holdout }, _) => {
                let holdout = match holdout.get() {
                    Some(holdout) => holdout,
                    None => Holdout::choose(all).map(|chosen| holdout.get_or_init(|| chosen))?,
                };
                match split {
                    Split::Train => holdout.read_train(all, &self.root, sink),
                    Split::Valid => sink(holdout.valid()),
                }
            }
        }
    }
}
