//! Compiled kernels on disk. A file is named by a hash of all that made it, and holds a cubin and then
//! the cubin's checksum. The cache only saves time: a file that cannot be read or written is done without.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use scalelab_kernels::{HEADERS, SOURCES};
use scalelab_ops::Result;
use sha2::{Digest, Sha256};

use super::nvrtc;
use crate::{Kernel, Target};

const FORMAT: u32 = 1;

/// Where compiled kernels are kept: `kernels` under `SCALELAB_CACHE`, or under `scalelab` in the user's
/// cache folder.
pub fn cache_folder() -> Option<PathBuf> {
    let chosen = env::var_os("SCALELAB_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(chosen.or_else(|| Some(dirs::cache_dir()?.join("scalelab")))?.join("kernels"))
}

pub(super) fn path(kernel: &Kernel, target: Target, compiler: (u32, u32)) -> Option<PathBuf> {
    let mut hash =
        Sha256::new_with_prefix(format!("{FORMAT} {compiler:?} {:?}", nvrtc::options(kernel, target)));
    for source in HEADERS.iter().chain(SOURCES) {
        hash.update(source.text);
    }
    Some(cache_folder()?.join(format!("{}-{:.32x}.cubin", kernel.name, hash.finalize())))
}

/// The cubin kept at `path`, or else a fresh one, which is then kept there.
pub(super) fn fetch(path: Option<&Path>, compile: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    if let Some(cubin) = path.and_then(read) {
        return Ok(cubin);
    }
    let cubin = compile()?;
    if let Some(path) = path {
        write(path, &cubin).ok();
    }
    Ok(cubin)
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let mut cubin = fs::read(path).ok()?;
    let checksum = cubin.split_off(cubin.len().checked_sub(Sha256::output_size())?);
    (Sha256::digest(&cubin)[..] == checksum).then_some(cubin)
}

fn write(path: &Path, cubin: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(cubin)?;
    file.write_all(&Sha256::digest(cubin))?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_cubin_is_reused_and_a_damaged_one_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/kernel.cubin");
        let fetch = |fresh: &[u8]| fetch(Some(&path), || Ok(fresh.to_vec())).unwrap();
        assert_eq!(fetch(b"first"), b"first");
        assert_eq!(fetch(b"second"), b"first");
        for length in [0, 35] {
            fs::write(&path, &fs::read(&path).unwrap()[..length]).unwrap();
            assert_eq!(fetch(b"third"), b"third");
        }
        assert_eq!(fetch(b"fourth"), b"third");
    }

    #[test]
    fn an_unwritable_cache_is_done_without() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(fetch(Some(&file.path().join("kernel.cubin")), || Ok(vec![7])).unwrap(), [7]);
    }

    #[test]
    fn macros_target_and_compiler_each_change_the_name() {
        let kernel = |tile| Kernel { name: "matmul", threads: 128, macros: vec![("TILE", tile)] };
        let paths = std::collections::BTreeSet::from([
            path(&kernel(32), Target::new(8, 0), (13, 0)),
            path(&kernel(64), Target::new(8, 0), (13, 0)),
            path(&kernel(32), Target::new(8, 9), (13, 0)),
            path(&kernel(32), Target::new(8, 0), (13, 1)),
        ]);
        assert_eq!(paths.len(), 4);
    }
}
