//! The entry point: corpora, tokenizers and tokens, through the cache.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::corpus::{Sources, Split};
use crate::files::{hash_of, open_or_build};
use crate::hub::Hub;
use crate::progress::{Reporter, Tally};
use crate::tokenizer::train_bpe;
use crate::tokens::TokenWriter;
use crate::{
    Corpus, CorpusInfo, Dataset, Error, Progress, Result, Step, TextSink, Tokenizer, TokenizerSpec, Tokens,
};

/// The cache's subfolder. A release that reads, splits or tokenizes differently must take a new one.
const CACHE_VERSION: &str = "v1";

/// The cache folder, the hub and a progress callback: all that preparing data needs from outside.
///
/// Its methods work on the current rayon pool and wait for others who are building the same cache entry, so call
/// them from ordinary threads and not from tasks that run side by side in that pool.
#[derive(Clone, Debug)]
pub struct Store {
    cache: PathBuf,
    hub: Hub,
    reporter: Reporter,
}

impl Store {
    /// A store in `SCALELAB_CACHE`, or else in the user's cache folder.
    pub fn from_env() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let user_cache = || {
            let usual = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
            let named = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
            Some(named.or_else(|| Some(env::home_dir()?.join(usual)))?.join("scalelab"))
        };
        let cache = variable("SCALELAB_CACHE").or_else(user_cache);
        cache
            .map(Self::at)
            .ok_or_else(|| Error::BadInput("there is no home folder: set SCALELAB_CACHE".into()))
    }

    /// A store in the folder `cache`, which is made when first needed. The hub's settings come from `HF_*`.
    pub fn at(cache: impl Into<PathBuf>) -> Self {
        let hub = Hub::from_variables(|name| env::var(name).ok());
        Self { cache: cache.into().join(CACHE_VERSION), hub, reporter: Reporter::default() }
    }

    /// Reports the progress of long steps to `callback`, from any thread.
    pub fn with_progress(self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(callback), ..self }
    }

    /// Opens a file, a folder, `wikitext-2` or `rust-docs`. Show the user its [`Corpus::notices`].
    ///
    /// `None` is `wikitext-2` if the hub serves it promptly, and `rust-docs` if not.
    pub fn corpus(&self, name: Option<&Path>) -> Result<Corpus> {
        match name {
            Some(name) => self.sources().open(name),
            None => self.sources().open_default(),
        }
    }

    /// Opens a recorded corpus again. Fails with [`Error::CorpusChanged`] if its text differs.
    pub fn reopen(&self, info: &CorpusInfo) -> Result<Corpus> {
        self.sources().reopen(info)
    }

    /// Trains, fetches or reads a tokenizer. A BPE comes out smaller than asked if the corpus has too few words.
    pub fn tokenizer(&self, spec: &TokenizerSpec, corpus: &Corpus) -> Result<Tokenizer> {
        match spec {
            TokenizerSpec::Bytes => Ok(Tokenizer::bytes()),
            TokenizerSpec::File(path) => Tokenizer::load(path),
            TokenizerSpec::Hub(repo) => Tokenizer::load(&self.model_file(repo, Tokenizer::FILE_NAME)?),
            TokenizerSpec::Bpe(size) => {
                let path =
                    self.cache.join(format!("tokenizers/{}-bpe{size}.json", corpus.info().content_hash));
                open_or_build(
                    &path,
                    || Ok(Tokenizer::load(&path).ok()),
                    |file| {
                        file.write_all(train_bpe(corpus, *size, &self.reporter)?.as_bytes())
                            .map_err(Error::io(&path))
                    },
                )
            }
        }
    }

    /// Both splits of `corpus` as tokens.
    pub fn dataset(&self, corpus: &Corpus, tokenizer: &Tokenizer) -> Result<Dataset> {
        let CorpusInfo { content_hash, bytes, .. } = corpus.info();
        let mut progress = Tally::new(&self.reporter, Step::Tokenize, *bytes);
        let mut tokens = |split, label| {
            self.tokens(content_hash, label, tokenizer, |sink| corpus.read(split, sink), &mut progress)
        };
        let (train, valid) = (tokens(Split::Train, "train")?, tokens(Split::Valid, "valid")?);
        Ok(Dataset { train, valid, vocab_size: tokenizer.vocab_size() })
    }

    /// All the text at a path (or of a named corpus) as tokens, with no split, however short.
    pub fn tokenize_all(&self, name: &Path, tokenizer: &Tokenizer) -> Result<Tokens> {
        let text = self.sources().all_text(name)?;
        let mut progress = Tally::new(&self.reporter, Step::Tokenize, text.bytes());
        self.tokens(&text.hash(), "all", tokenizer, |sink| text.read(sink), &mut progress)
    }

    /// The local path of `file` in the hub's model repository `repo`, downloaded if need be.
    pub fn model_file(&self, repo: &str, file: &str) -> Result<PathBuf> {
        self.hub.model_file(repo, file, &self.reporter)
    }

    fn sources(&self) -> Sources<'_> {
        Sources { cache: &self.cache, hub: &self.hub, reporter: &self.reporter }
    }

    fn tokens(
        &self,
        content_hash: &str,
        label: &str,
        tokenizer: &Tokenizer,
        read: impl FnOnce(&mut TextSink) -> Result<()> + Send,
        progress: &mut Tally,
    ) -> Result<Tokens> {
        let key = hash_of([content_hash, tokenizer.fingerprint()]);
        let path = self.cache.join(format!("tokens/{key}-{label}.tokens"));
        open_or_build(
            &path,
            || Tokens::open(&path),
            |file| {
                let mut writer = TokenWriter::new(file, tokenizer.vocab_size()).map_err(Error::io(&path))?;
                tokenizer.encode_stream(read, |ids, text_bytes| {
                    progress.add(text_bytes);
                    writer.push(&ids, text_bytes).map_err(Error::io(&path))
                })?;
                writer.finish().map_err(Error::io(&path))
            },
        )
    }
}
