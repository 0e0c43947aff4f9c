//! `sweep`, `plan`, `run` and `status`, each test in a scratch folder with a corpus in it.

mod advice;
mod afterwards;
mod answers;
mod default_corpus;
mod refusals;
mod resuming;
mod stages;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use crate::support::scalelab;

/// Four tiny models of three budgets each.
const TINY: &str = "
corpus = 'text.txt'
tokenizer = 'bytes'
widths = [8, 12, 16, 24]

[recipe]
layers = 1
context = 16
batch = 8
tokens = [4096, 8192, 16384]
validation_windows = 32
";

/// A working folder that holds `text.txt` and `study.toml`.
struct Scratch(TempDir);

impl Scratch {
    fn new(study: &str) -> Self {
        let scratch = Self(TempDir::new().unwrap());
        scratch.write("text.txt", &prose(1, 120_000));
        scratch.write("study.toml", study);
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// The command with these words as its arguments, in this folder, with any GPU hidden.
    fn command(&self, words: &str) -> Command {
        let mut command = scalelab();
        command.current_dir(self.0.path()).args(words.split_whitespace()).env("CUDA_VISIBLE_DEVICES", "");
        command
    }

    /// One column of a study's `runs.csv`, as it is written.
    fn column(&self, study: &str, name: &str) -> Vec<String> {
        let mut table = csv::Reader::from_path(self.path(study).join("runs.csv")).unwrap();
        let place = table.headers().unwrap().iter().position(|heading| heading == name).unwrap();
        table.records().map(|row| row.unwrap()[place].to_owned()).collect()
    }

    /// Every file under a folder, with its bytes.
    fn files(&self, folder: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(self.0.path().join(folder)).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                files.extend(self.files(path));
            } else {
                files.insert(path.clone(), fs::read(path).unwrap());
            }
        }
        files
    }
}

/// Sentences of made-up words in which each word hints at the next, so that there is much to learn.
fn prose(seed: u64, bytes: usize) -> String {
    const SYLLABLES: [&str; 12] =
        ["ka", "to", "mi", "ren", "sol", "va", "du", "pe", "lin", "or", "sha", "bu"];
    let mut state = seed;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % limit
    };
    let words: Vec<String> =
        (0..400).map(|_| (0..=below(3)).map(|_| SYLLABLES[below(12)]).collect()).collect();
    let (mut text, mut word) = (String::new(), 0);
    while text.len() < bytes {
        for _ in 0..12 + below(12) {
            word = if below(3) == 0 { below(400) * below(400) / 400 } else { (7 * word + below(3)) % 400 };
            text.push_str(&words[word]);
            text.push(' ');
        }
        text.push_str(".\n");
    }
    text
}
