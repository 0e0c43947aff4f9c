//! A run's files: the checkpoint that resumes it, and each budget's weights.

mod checkpoint;
pub(crate) mod gpt2;
pub(crate) mod tensors;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    process,
    sync::atomic::{AtomicU64, Ordering},
};

pub(crate) use checkpoint::{Checkpoint, Position};

use crate::{Error, Result};

/// The name of the file from which a run resumes.
pub const CHECKPOINT_FILE: &str = "resume.safetensors";

const PARTIAL: &str = "partial";

/// The name of the file that holds the weights after this many [tokens](crate::Outcome::tokens).
pub fn weights_file(tokens: u64) -> String {
    format!("weights-{tokens}.safetensors")
}

/// Removes a finished run's checkpoint, and any file that a crash left half written.
pub fn remove_checkpoint(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder).map_err(Error::io(folder))? {
        let path = entry.map_err(Error::io(folder))?.path();
        if path.ends_with(CHECKPOINT_FILE) || path.extension().is_some_and(|ending| ending == PARTIAL) {
            fs::remove_file(&path).map_err(Error::io(&path))?;
        }
    }
    Ok(())
}

/// Replaces `path` so that it holds either the old bytes or the new, even after a power cut.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    static WRITES: AtomicU64 = AtomicU64::new(0);
    let unique = WRITES.fetch_add(1, Ordering::Relaxed);
    let partial = path.with_added_extension(format!("{}-{unique}.{PARTIAL}", process::id()));
    File::create(&partial)
        .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()))
        .and_then(|()| fs::rename(&partial, path))
        .inspect_err(|_| drop(fs::remove_file(&partial)))?;
    // The rename is only durable once its folder is. Not every system can open or sync a folder.
    let _ = File::open(path.with_file_name(".")).and_then(|folder| folder.sync_all());
    Ok(())
}
