//! Token sequences and their file format.
//!
//! A file is a 48-byte header and then the ids, all little-endian:
//!
//! | Bytes | Field |
//! |---|---|
//! | 8 | `SLTOKENS` |
//! | 4 | format version |
//! | 4 | bytes an id: 2 or 4 |
//! | 8 | number of ids |
//! | 8 | bytes of the text |
//! | 16 | XXH3-128 of the ids as stored |

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use crate::files::{hash_of, hex};
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"SLTOKENS";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 48;
/// Larger files are checked by their length alone, since a short run reads little of them.
const MAX_HASHED_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug)]
struct Header {
    id_bytes: u32,
    len: u64,
    text_bytes: u64,
    digest: u128,
}

impl Header {
    fn to_bytes(self) -> Vec<u8> {
        let fields: [&[u8]; 6] = [
            MAGIC,
            &VERSION.to_le_bytes(),
            &self.id_bytes.to_le_bytes(),
            &self.len.to_le_bytes(),
            &self.text_bytes.to_le_bytes(),
            &self.digest.to_le_bytes(),
        ];
        fields.concat()
    }

    fn version_of(file: &[u8]) -> Option<u32> {
        Some(u32::from_le_bytes(*file.strip_prefix(MAGIC)?.first_chunk()?))
    }

    /// The header of `file`, if the rest of the file agrees with it.
    fn of(file: &[u8]) -> Option<Self> {
        let (head, ids) = file.split_first_chunk::<HEADER_BYTES>()?;
        let header = Self {
            id_bytes: u32::from_le_bytes(*head[12..].first_chunk()?),
            len: u64::from_le_bytes(*head[16..].first_chunk()?),
            text_bytes: u64::from_le_bytes(*head[24..].first_chunk()?),
            digest: u128::from_le_bytes(*head[32..].first_chunk()?),
        };
        let intact = matches!(header.id_bytes, 2 | 4)
            && header.len.checked_mul(header.id_bytes.into()) == Some(ids.len() as u64)
            && (ids.len() > MAX_HASHED_BYTES || xxh3_128(ids) == header.digest);
        intact.then_some(header)
    }
}

/// A sequence of token ids, usually a memory-mapped file. Clones share it.
#[derive(Clone)]
pub struct Tokens {
    header: Header,
    /// The ids are the last bytes of this.
    storage: Arc<dyn AsRef<[u8]> + Send + Sync>,
}

impl Tokens {
    /// Holds `ids` in memory. They count as one byte of text each.
    pub fn from_ids(ids: &[u32]) -> Self {
        let (stored, len) = (pack(ids, 4), ids.len() as u64);
        let header = Header { id_bytes: 4, len, text_bytes: len, digest: xxh3_128(&stored) };
        Self { header, storage: Arc::new(stored) }
    }

    /// Maps a token file, or gives `None` if it is missing or damaged.
    pub(crate) fn open(path: &Path) -> Result<Option<Self>> {
        let file = match File::open(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.map_err(Error::io(path))?,
        };
        // SAFETY: token files are never changed in place. A rebuilt one is renamed over the old name, which
        // leaves this mapping as it was.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::io(path))?;
        match Header::version_of(&map) {
            Some(VERSION) => Ok(Header::of(&map).map(|header| Self { header, storage: Arc::new(map) })),
            Some(version) if version > VERSION => Err(Error::bad_file(
                path,
                format!(
                    "token format {version} is from a newer scalelab: upgrade, or delete this cache file"
                ),
            )),
            _ => Ok(None),
        }
    }

    /// The number of tokens.
    pub fn len(&self) -> u64 {
        self.header.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length in bytes of the text that the tokens came from.
    pub fn text_bytes(&self) -> u64 {
        self.header.text_bytes
    }

    /// A hash of the ids as they are stored, in hexadecimal.
    pub fn fingerprint(&self) -> String {
        hex(self.header.digest)
    }

    /// Copies the ids from position `start` on into `out`.
    ///
    /// # Panics
    /// If that runs past the end.
    pub fn read(&self, start: u64, out: &mut [u32]) {
        let (storage, id_bytes) = ((*self.storage).as_ref(), self.header.id_bytes as usize);
        let ids = &storage[storage.len() - self.len() as usize * id_bytes..];
        let stored = &ids[start as usize * id_bytes..][..out.len() * id_bytes];
        if id_bytes == 2 {
            out.iter_mut().zip(stored.as_chunks().0).for_each(|(id, &b)| *id = u16::from_le_bytes(b).into());
        } else {
            out.iter_mut().zip(stored.as_chunks().0).for_each(|(id, &b)| *id = u32::from_le_bytes(b));
        }
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tokens").field(&self.header).finish()
    }
}

fn pack(ids: &[u32], id_bytes: u32) -> Vec<u8> {
    if id_bytes == 2 {
        ids.iter().flat_map(|&id| (id as u16).to_le_bytes()).collect()
    } else {
        ids.iter().flat_map(|id| id.to_le_bytes()).collect()
    }
}

/// Writes a token file as a stream.
pub(crate) struct TokenWriter<'a> {
    file: &'a mut File,
    header: Header,
    hasher: Xxh3Default,
}

impl<'a> TokenWriter<'a> {
    pub fn new(file: &'a mut File, vocab_size: usize) -> io::Result<Self> {
        file.seek(SeekFrom::Start(HEADER_BYTES as u64))?;
        let id_bytes = if vocab_size <= 1 << 16 { 2 } else { 4 };
        let header = Header { id_bytes, len: 0, text_bytes: 0, digest: 0 };
        Ok(Self { file, header, hasher: Xxh3Default::new() })
    }

    /// Appends the ids of `text_bytes` bytes of text.
    pub fn push(&mut self, ids: &[u32], text_bytes: usize) -> io::Result<()> {
        let stored = pack(ids, self.header.id_bytes);
        self.hasher.update(&stored);
        self.header.len += ids.len() as u64;
        self.header.text_bytes += text_bytes as u64;
        self.file.write_all(&stored)
    }

    pub fn finish(self) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(&Header { digest: self.hasher.digest128(), ..self.header }.to_bytes())
    }
}

/// A corpus as tokens. Clones share the tokens.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The training split.
    pub train: Tokens,
    /// The held-out split.
    pub valid: Tokens,
    /// The tokenizer's vocabulary size. Every id is below it.
    pub vocab_size: usize,
}

impl Dataset {
    /// A hash of everything that a run sees of the data, in hexadecimal. It is the same on every machine.
    pub fn fingerprint(&self) -> String {
        hash_of([&*self.vocab_size.to_string(), &self.train.fingerprint(), &self.valid.fingerprint()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EvalWindows, TrainWindows};

    #[test]
    fn the_largest_id_survives_on_either_side_of_16_bits() {
        let folder = tempfile::tempdir().unwrap();
        for (vocab_size, file_bytes) in [(65_536, 48 + 6), (65_537, 48 + 12)] {
            let (path, ids) = (folder.path().join(vocab_size.to_string()), [0, 258, vocab_size - 1]);
            let mut file = File::create(&path).unwrap();
            let mut writer = TokenWriter::new(&mut file, vocab_size as usize).unwrap();
            writer.push(&ids, 7).unwrap();
            writer.finish().unwrap();

            let (tokens, mut read) = (Tokens::open(&path).unwrap().unwrap(), [9; 3]);
            tokens.read(0, &mut read);
            assert_eq!((read, tokens.text_bytes(), file.metadata().unwrap().len()), (ids, 7, file_bytes));
        }
    }

    #[test]
    #[cfg(all(unix, target_pointer_width = "64"))] // The file is sparse, so it takes no room.
    fn windows_reach_past_2_to_the_32_tokens() {
        let len = (1 << 32) + 9;
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&Header { id_bytes: 2, len, text_bytes: len, digest: 0 }.to_bytes()).unwrap();
        file.seek(SeekFrom::Current(2 << 32)).unwrap();
        file.write_all(&pack(&[1, 2, 3, 4, 5, 6, 7, 8, 9], 2)).unwrap();

        let (tokens, mut window) = (Tokens::open(file.path()).unwrap().unwrap(), [0; 9]);
        assert_eq!(EvalWindows::whole(&tokens, 8, 0).unwrap().fill(1 << 29, &mut window), 8);
        assert_eq!(window, [1, 2, 3, 4, 5, 6, 7, 8, 9]);
        assert_eq!(TrainWindows::new(&tokens, 1, 0).unwrap().per_epoch(), len - 1);
    }
}
