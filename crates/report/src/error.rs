//! Why a report could not be made.

use std::{io, path::PathBuf};

/// Why a report could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something that no report wrote lies where the report would go. Nothing was written.
    #[error("{} is not part of a report, so it will not be overwritten: move it, or choose another folder", .0.display())]
    InTheWay(PathBuf),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's reason.
        cause: io::Error,
    },
    /// The plotting or template library failed.
    #[error("cannot draw the report: {0}")]
    Render(String),
}

impl Error {
    /// Whether the user mends this by changing an argument or a file.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::InTheWay(_))
    }
}
