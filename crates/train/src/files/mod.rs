//! A run's files: the checkpoint that resumes it, and each budget's weights.

mod checkpoint;
pub(crate) mod gpt2;
pub(crate) mod tensors;

use std::{fs, path::Path};

pub(crate) use checkpoint::{Checkpoint, Position};

use crate::{Error, Result};

/// The name of the file from which a run resumes.
pub const CHECKPOINT_FILE: &str = "resume.safetensors";

/// The name of the file that holds the weights after this many [tokens](crate::Outcome::tokens).
pub fn weights_file(tokens: u64) -> String {
    format!("weights-{tokens}.safetensors")
}

/// Removes a finished run's checkpoint, and any tensor file that a crash left half written.
pub fn remove_checkpoint(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder).map_err(Error::io(folder))? {
        let path = entry.map_err(Error::io(folder))?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name == CHECKPOINT_FILE || (name.starts_with('.') && name.contains(".safetensors.partial-")) {
            fs::remove_file(&path).map_err(Error::io(&path))?;
        }
    }
    Ok(())
}
