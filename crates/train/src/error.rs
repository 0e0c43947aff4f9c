//! What can go wrong, and whether the user's input is to blame.

use std::{
    io,
    path::{Path, PathBuf},
};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to train, load or score a model. A diverged run is not one: see [`Status`](crate::Status).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting that cannot be used.
    #[error("{0}")]
    Setting(String),
    /// The shape describes no model.
    #[error(transparent)]
    Model(#[from] scalelab_model::ConfigError),
    /// The corpus or the tokenizer cannot be used.
    #[error(transparent)]
    Data(#[from] scalelab_data::Error),
    /// The device failed, or the model does not fit in it.
    #[error(transparent)]
    Device(#[from] scalelab_ops::Error),
    /// A file is missing, damaged or not what it should be.
    #[error("{}: {problem}", path.display())]
    BadFile {
        /// The file.
        path: PathBuf,
        /// The cause.
        problem: String,
    },
    /// A checkpoint was written by a later release.
    #[error("{}: this checkpoint has format version {version}, so it needs a later scalelab", path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its format version.
        version: u32,
    },
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's reason.
        cause: io::Error,
    },
}

impl Error {
    /// Whether the user mends this by changing a setting or a file, rather than the machine.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Data(error) => error.is_bad_input(),
            Self::Device(error) => matches!(error, scalelab_ops::Error::OutOfMemory { .. }),
            Self::Io { cause, .. } => cause.kind() == io::ErrorKind::NotFound,
            _ => true,
        }
    }

    pub(crate) fn bad_file(path: &Path, problem: impl ToString) -> Self {
        Self::BadFile { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
