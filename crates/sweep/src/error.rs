//! What can go wrong with a study.

use std::{
    io,
    path::{Path, PathBuf},
};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure whose message is complete: it names the place, the cause and what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The study file or the flags describe no ladder that can be trained.
    #[error("{0}")]
    Settings(String),
    /// A folder or one of its files is not the study that was asked for.
    #[error("{}: {problem}", path.display())]
    Folder {
        /// The folder or file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The corpus or the tokenizer cannot be prepared.
    #[error(transparent)]
    Data(#[from] scalelab_data::Error),
    /// A device failed.
    #[error(transparent)]
    Device(#[from] scalelab_ops::Error),
    /// A study's file cannot be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's reason.
        cause: io::Error,
    },
}

impl Error {
    /// Whether the user's input is at fault, rather than the machine or the network.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Settings(_) | Self::Folder { .. } => true,
            Self::Data(error) => error.is_bad_input(),
            Self::Device(error) => matches!(error, scalelab_ops::Error::Unsupported(_)),
            Self::Io { .. } => false,
        }
    }

    pub(crate) fn folder(path: &Path, problem: impl Into<String>) -> Self {
        Self::Folder { path: path.to_owned(), problem: problem.into() }
    }

    /// For `map_err` on a file of the study.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
