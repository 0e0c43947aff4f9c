//! Text to tokenizer to token files to batches.
//!
//! A [`Store`] knows the cache folder and the hub. It opens a [`Corpus`], trains or fetches a [`Tokenizer`],
//! and turns the two into a [`Dataset`] of memory-mapped [`Tokens`]. [`TrainWindows`] and [`EvalWindows`]
//! cut those into batches.
//!
//! ```
//! use scalelab_data::{EvalWindows, Store, TrainWindows};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (cache, path) = (folder.path().join("cache"), folder.path().join("squares.txt"));
//! let text: String = (0..5000).map(|n| format!("{n} squared is {}.\n", n * n)).collect();
//! std::fs::write(&path, text)?;
//!
//! let store = Store::at(cache); // Or `Store::from_env()?`, for the user's own cache.
//! let corpus = store.corpus(Some(&path))?;
//! let tokenizer = store.tokenizer(&"bpe:300".parse()?, &corpus)?;
//! let data = store.dataset(&corpus, &tokenizer)?;
//!
//! let (context, batch, seed, step) = (64, 16, 0, 1000);
//! let mut ids = vec![0; batch * (context + 1)];
//! TrainWindows::new(&data.train, context, seed)?.fill(step * batch as u64, &mut ids);
//! EvalWindows::evenly_spaced(&data.valid, context, batch)?.fill(0, &mut ids);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod corpus;
mod error;
mod files;
mod guard;
mod hub;
mod progress;
mod shuffle;
mod store;
#[cfg(all(test, feature = "hub"))]
#[path = "../tests/data/common.rs"]
mod test_support;
mod tokenizer;
mod tokens;
mod windows;

pub use corpus::{Corpus, CorpusInfo, CorpusSource};
pub use error::{Error, Result};
pub use files::write_atomically;
pub use hub::is_hub_id;
pub use progress::{Progress, Step};
pub use store::Store;
pub use tokenizer::{Tokenizer, TokenizerSpec};
pub use tokens::{Dataset, Tokens};
pub use windows::{EvalWindows, TrainWindows};

/// Takes a text a piece at a time.
type TextSink<'a> = dyn FnMut(&str) -> Result<()> + 'a;
