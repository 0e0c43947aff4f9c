//! Files that have been read once, checked and hashed, and that can be read again as one text.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3Default;

use super::layout::list_files;
use super::read::{Piece, PieceSink, read_file};
use crate::files::{hash_of, hex};
use crate::progress::{Reporter, Step};
use crate::{Error, Result, TextSink};

const REPORT_EVERY_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Summary {
    /// Covers the text and where its documents end.
    hash: String,
    bytes: u64,
    is_blank: bool,
}

/// The text of some files, each starting on a new line.
#[derive(Clone, Debug)]
pub(crate) struct Text {
    files: Vec<(PathBuf, Summary)>,
}

impl Text {
    /// Every file at `path`, whatever it is named.
    pub fn at(path: &Path, reporter: &Reporter) -> Result<Self> {
        Self::scan(list_files(path)?, reporter)?.not_blank(path, "the corpus")
    }

    pub fn scan(paths: Vec<PathBuf>, reporter: &Reporter) -> Result<Self> {
        let done = AtomicU64::new(0);
        let summarise = |(index, path): (usize, &PathBuf)| {
            read_and_summarise(path, index + 1 < paths.len(), &mut |piece| {
                if let Piece::Text(text) = piece {
                    let before = done.fetch_add(text.len() as u64, Ordering::Relaxed);
                    let after = before + text.len() as u64;
                    if after / REPORT_EVERY_BYTES > before / REPORT_EVERY_BYTES {
                        reporter.report(Step::Read, after, None);
                    }
                }
                Ok(())
            })
        };
        // Collecting first makes the error that of the first bad file, whichever thread was quickest.
        let summaries: Vec<_> = paths.par_iter().enumerate().map(summarise).collect();
        let files = paths.into_iter().zip(summaries).map(|(path, summary)| Ok((path, summary?)));
        Ok(Self { files: files.collect::<Result<_>>()? })
    }

    /// Refuses a text of nothing but white space, as `what` at `path`.
    pub fn not_blank(self, path: &Path, what: &str) -> Result<Self> {
        if self.files.iter().all(|(_, summary)| summary.is_blank) {
            return Err(Error::bad_file(path, format!("{what} is empty: it holds no text")));
        }
        Ok(self)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(|(path, _)| path.clone()).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, summary)| summary.bytes).sum()
    }

    pub fn hash(&self) -> String {
        hash_of(self.files.iter().map(|(_, summary)| &*summary.hash))
    }

    /// Reads the files again, and fails if one has changed, so that no cache entry gets the wrong name.
    pub(super) fn read_documents(&self, sink: &mut PieceSink) -> Result<()> {
        for (index, (path, summary)) in self.files.iter().enumerate() {
            if read_and_summarise(path, index + 1 < self.files.len(), sink)? != *summary {
                return Err(Error::CorpusChanged { name: path.display().to_string() });
            }
        }
        Ok(())
    }

    pub fn read(&self, sink: &mut TextSink) -> Result<()> {
        self.read_documents(&mut |piece| match piece {
            Piece::Text(text) => sink(text),
            Piece::EndOfDocument => Ok(()),
        })
    }
}

fn read_and_summarise(path: &Path, end_line: bool, sink: &mut PieceSink) -> Result<Summary> {
    let (mut hasher, mut bytes, mut is_blank) = (Xxh3Default::new(), 0, true);
    read_file(path, end_line, &mut |piece| {
        match piece {
            Piece::Text(text) => {
                hasher.update(text.as_bytes());
                bytes += text.len() as u64;
                is_blank = is_blank && text.trim_start().is_empty();
            }
            // No UTF-8 text holds this byte.
            Piece::EndOfDocument => hasher.update(&[0xff]),
        }
        sink(piece)
    })?;
    Ok(Summary { hash: hex(hasher.digest128()), bytes, is_blank })
}
