//! From what the user named, or did not, to a corpus.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::layout::Layout;
use super::text::Text;
use super::{Corpus, CorpusInfo, CorpusSource, Splits, rust_docs};
use crate::files::{hash_of, open_or_build};
use crate::hub::{Hub, PinnedFile};
use crate::progress::Reporter;
use crate::{Error, Result};

const RUST_DOCS: &str = "rust-docs";
/// How long the hub may stay silent before the default corpus falls back.
const DEFAULT_CORPUS_PATIENCE: Duration = Duration::from_secs(4);

/// A data set on the hub that goes by a short name.
struct HubCorpus {
    name: &'static str,
    repo: &'static str,
    revision: &'static str,
    train: &'static [PinnedFile<'static>],
    valid: &'static [PinnedFile<'static>],
}

const WIKITEXT_2: HubCorpus = HubCorpus {
    name: "wikitext-2",
    repo: "Salesforce/wikitext",
    revision: "b08601e04326c79dfdd32d625aee71d232d685c3",
    train: &[PinnedFile {
        path: "wikitext-2-raw-v1/train-00000-of-00001.parquet",
        sha256: "e83889baabc497075506f91975be5fac0d45c5290b6b20582c8cd1e853d0c9f7",
    }],
    valid: &[PinnedFile {
        path: "wikitext-2-raw-v1/validation-00000-of-00001.parquet",
        sha256: "204929b7ff9d6184953f867dedb860e40aa69c078fc1e54b3baaa8fb28511c4c",
    }],
};
const HUB_CORPORA: [&HubCorpus; 1] = [&WIKITEXT_2];

/// The places that corpora come from.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    pub cache: &'a Path,
    pub hub: &'a Hub,
    pub reporter: &'a Reporter,
}

impl Sources<'_> {
    pub fn open_default(self) -> Result<Corpus> {
        self.open_or_fall_back(&WIKITEXT_2)
    }

    /// Tests pass `wikitext` with the checksums of files that they can serve.
    fn open_or_fall_back(self, wikitext: &HubCorpus) -> Result<Corpus> {
        let hub = self.hub.with_patience(DEFAULT_CORPUS_PATIENCE);
        let why = match (Sources { hub: &hub, ..self }).open_hub(wikitext) {
            Err(failure @ (Error::Download { .. } | Error::NotOnHub { .. })) => {
                format!("WikiText-2 could not be fetched from the Hugging Face hub ({failure})")
            }
            Err(failure @ Error::WrongChecksum { .. }) => {
                format!(
                    "WikiText-2 from the hub does not match the checksum pinned in this release ({failure})"
                )
            }
            result => return result,
        };
        let mut corpus = self.open(Path::new(RUST_DOCS)).map_err(|error| {
            if !error.is_bad_input() {
                return error;
            }
            Error::BadInput(format!("name a corpus: {why}, and there is nothing to fall back on ({error})"))
        })?;
        let notice = format!("{why}. Using {RUST_DOCS}, the prose of the Rust documentation, instead.");
        corpus.notices.push(notice);
        Ok(corpus)
    }

    /// A file or folder comes before a corpus of the same name.
    pub fn open(self, name: &Path) -> Result<Corpus> {
        let is_named = |known: &str| name.as_os_str().eq_ignore_ascii_case(known);
        if name.exists() {
            self.open_path(name)
        } else if is_named(RUST_DOCS) {
            self.open_rust_docs(&rust_docs::toolchain()?)
        } else if let Some(corpus) = HUB_CORPORA.iter().find(|corpus| is_named(corpus.name)) {
            self.open_hub(corpus)
        } else {
            let names = HUB_CORPORA.map(|corpus| corpus.name).join(", ");
            let problem = format!("no such file or folder (corpora known by name: {names}, {RUST_DOCS})");
            Err(Error::bad_file(name, problem))
        }
    }

    pub fn reopen(self, info: &CorpusInfo) -> Result<Corpus> {
        let changed = || Error::CorpusChanged { name: info.name.clone() };
        let corpus = match &info.source {
            CorpusSource::Path { path } => self.open_path(path)?,
            CorpusSource::RustDocs { toolchain } => self.open_rust_docs(toolchain)?,
            CorpusSource::Hub { repo, revision } => {
                let is_it = |known: &&HubCorpus| {
                    (known.name, known.repo, known.revision) == (&info.name, repo, revision)
                };
                self.open_hub(HUB_CORPORA.into_iter().find(is_it).ok_or_else(changed)?)?
            }
        };
        if corpus.info.content_hash == info.content_hash { Ok(corpus) } else { Err(changed()) }
    }

    /// All the text at a path, or both splits of a named corpus.
    pub fn all_text(self, name: &Path) -> Result<Text> {
        if name.exists() {
            return Text::at(name, self.reporter);
        }
        match self.open(name)?.splits {
            Splits::Named { train, valid } => {
                Text::scan([train.paths(), valid.paths()].concat(), self.reporter)
            }
            Splits::Chosen { all, .. } => Ok(all),
        }
    }

    fn open_path(self, path: &Path) -> Result<Corpus> {
        let absolute = std::path::absolute(path).map_err(Error::reading(path))?;
        let name = absolute.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
        let source = CorpusSource::Path { path: absolute };
        Corpus::open(&name, source, path, Layout::of(path)?, self.reporter)
    }

    fn open_hub(self, corpus: &HubCorpus) -> Result<Corpus> {
        let HubCorpus { name, repo, revision, train, valid } = *corpus;
        let fetch = |files: &[PinnedFile]| -> Result<Vec<PathBuf>> {
            files.iter().map(|file| self.hub.dataset_file(repo, revision, file, self.reporter)).collect()
        };
        let layout = Layout { train: fetch(train)?, valid: fetch(valid)?, notices: Vec::new() };
        let source = CorpusSource::Hub { repo: repo.into(), revision: revision.into() };
        Corpus::open(name, source, Path::new(name), layout, self.reporter)
    }

    /// The text is cached by toolchain, so a study keeps it when Rust is upgraded. Gzip's checksum guards it.
    fn rust_docs_path(self, toolchain: &str) -> PathBuf {
        self.cache.join(format!("corpora/{RUST_DOCS}-{}.txt.gz", hash_of([toolchain])))
    }

    fn open_rust_docs(self, toolchain: &str) -> Result<Corpus> {
        let path = self.rust_docs_path(toolchain);
        let open = || {
            let source = CorpusSource::RustDocs { toolchain: toolchain.into() };
            let layout = Layout { train: vec![path.clone()], ..Layout::default() };
            Ok(Corpus::open(RUST_DOCS, source, &path, layout, self.reporter).ok())
        };
        open_or_build(&path, open, |file| {
            if rust_docs::toolchain()? != toolchain {
                return Err(Error::CorpusChanged { name: format!("{RUST_DOCS} of {toolchain}") });
            }
            let text = rust_docs::extract(self.reporter)?;
            let mut packer = GzEncoder::new(file, Compression::fast());
            packer.write_all(text.as_bytes()).and_then(|()| packer.try_finish()).map_err(Error::io(&path))
        })
    }
}

#[cfg(all(test, feature = "hub"))]
mod tests;
