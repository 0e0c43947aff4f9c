//! Files that any number of processes can share, and that a crash leaves whole.

use std::{
    fs::{File, OpenOptions, TryLockError},
    io::{ErrorKind, Read},
    path::Path,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Result, limits};

/// An exclusive lock on a file. The system releases it when this is dropped or the process dies.
#[derive(Debug)]
pub struct Lock(#[expect(dead_code, reason = "it is held for its lock")] File);

impl Lock {
    pub(crate) fn wait(path: &Path) -> Result<Self> {
        let file = open_for_locking(path)?;
        file.lock().map_err(Error::io(path))?;
        Ok(Self(file))
    }

    /// `None` if someone else holds it.
    pub(crate) fn attempt(path: &Path) -> Result<Option<Self>> {
        let file = open_for_locking(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::io(path)(cause)),
        }
    }

    /// Whether someone holds it, found without writing anything.
    pub(crate) fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

fn open_for_locking(path: &Path) -> Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path).map_err(Error::io(path))
}

/// A file's bytes, or `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut file = match File::open(path) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        opened => opened.map_err(Error::io(path))?,
    };
    if file.metadata().map_err(Error::io(path))?.len() > limits::STORED_FILE_BYTES {
        let limit = limits::STORED_FILE_BYTES / 1_000_000;
        return Err(Error::folder(path, format!("it is past the limit of {limit} MB")));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(Error::io(path))?;
    Ok(Some(bytes))
}

/// A JSON file, or `None` if there is none. `remedy` tells the user what to do with a damaged one.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path, remedy: &str) -> Result<Option<T>> {
    let damaged = |cause| Error::folder(path, format!("it is damaged ({cause}): {remedy}"));
    read(path)?.map(|bytes| serde_json::from_slice(&bytes).map_err(damaged)).transpose()
}

/// Replaces a file in one step.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    Ok(scalelab_data::write_atomically(path, bytes)?)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut bytes = serde_json::to_vec_pretty(value).map_err(|cause| Error::io(path)(cause.into()))?;
    bytes.push(b'\n');
    write(path, &bytes)
}
