//! Files that appear whole or not at all, and the hash that names them.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use xxhash_rust::xxh3::Xxh3Default;

use crate::{Error, Result};

/// A 128-bit hash of a list of strings, in hexadecimal. It tells contents apart, but resists no forgery.
pub(crate) fn hash_of<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = Xxh3Default::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part.as_bytes());
    }
    hex(hasher.digest128())
}

pub(crate) fn hex(digest: u128) -> String {
    format!("{digest:032x}")
}

/// Has `write` fill a temporary file, and renames that to `path` once it is safely on disk.
pub(crate) fn stream_atomically(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let folder = make_folder_for(path)?;
    // `make_in` gives the file the user's usual permissions, so that a team can share a cache.
    let mut partial = tempfile::Builder::new()
        .prefix(&partial_prefix(path))
        .make_in(folder, |name| File::create_new(name))
        .map_err(Error::io(path))?;
    write(partial.as_file_mut())?;
    partial.as_file().sync_all().map_err(Error::io(path))?;
    partial.persist(path).map(drop).map_err(|failure| Error::io(path)(failure.error))
}

/// Puts `bytes` at `path`, making its folder if need be. After a crash the file is the old one or the new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    stream_atomically(path, |file| file.write_all(bytes).map_err(Error::io(path)))
}

/// Opens a cache entry, first building it if `open` finds it missing or damaged.
///
/// Of several processes that want one entry, one builds it and the rest wait.
pub(crate) fn open_or_build<T>(
    path: &Path,
    open: impl Fn() -> Result<Option<T>>,
    build: impl FnOnce(&mut File) -> Result<()>,
) -> Result<T> {
    if let Some(entry) = open()? {
        return Ok(entry);
    }
    let folder = make_folder_for(path)?;
    let lock = File::create(path.with_extension("lock")).map_err(Error::io(folder))?;
    // Some cluster file systems have no locks. The rename keeps them correct, at the cost of repeated work.
    if lock.lock().is_ok() {
        if let Some(entry) = open()? {
            return Ok(entry);
        }
        remove_partial_files(folder, path);
    }
    stream_atomically(path, build)?;
    open()?.ok_or_else(|| Error::io(path)(std::io::Error::other("was damaged as soon as it was written")))
}

/// Clears away what killed processes left of `path`.
fn remove_partial_files(folder: &Path, path: &Path) {
    let prefix = partial_prefix(path);
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&prefix) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn partial_prefix(path: &Path) -> String {
    format!(".{}.partial-", path.file_name().unwrap_or_default().display())
}

fn make_folder_for(path: &Path) -> Result<&Path> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    Ok(folder)
}
