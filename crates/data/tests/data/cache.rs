//! The cache: reuse, damage and races.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use scalelab_data::{Result, Step, Store, TokenizerSpec};

use crate::support::{Lab, assert_refused, lines};

fn prepare(lab: &Lab, store: &Store, size: usize) -> Result<String> {
    let corpus = store.corpus(Some(&lab.path("book.txt")))?;
    Ok(store.dataset(&corpus, &store.tokenizer(&TokenizerSpec::Bpe(size), &corpus)?)?.fingerprint())
}

fn lab_with_book() -> Lab {
    let lab = Lab::new();
    lab.write("book.txt", lines(1, 300, 8).concat());
    lab
}

/// The lab's store, and the steps that it reports.
fn watched(lab: &Lab) -> (Store, Arc<Mutex<Vec<Step>>>) {
    let steps = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&steps);
    (lab.store.clone().with_progress(move |progress| record.lock().unwrap().push(progress.step)), steps)
}

fn cache_file(lab: &Lab, folder: &str, suffix: &str) -> PathBuf {
    let mut paths =
        fs::read_dir(lab.path("cache/v1").join(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.to_string_lossy().ends_with(suffix)).unwrap()
}

#[test]
fn the_fingerprint_is_fixed_and_follows_the_text_and_the_tokenizer() {
    let lab = lab_with_book();
    // Studies name their jobs by this, so a change here stops existing ones from resuming.
    let first = prepare(&lab, &lab.store, 280).unwrap();
    assert_eq!(first, "ca3032f90766be4b585c31238e046639");
    assert_ne!(prepare(&lab, &lab.store, 281).unwrap(), first);
    lab.write("book.txt", lines(1, 300, 8).concat() + ".");
    assert_ne!(prepare(&lab, &lab.store, 280).unwrap(), first);
}

#[test]
fn racing_callers_do_the_work_once() {
    let lab = lab_with_book();
    let (store, steps) = watched(&lab);
    let fingerprints = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| prepare(&lab, &store, 280).unwrap()))
            .map(|racer| racer.join().unwrap())
    });
    assert!(fingerprints.iter().all(|fingerprint| *fingerprint == fingerprints[0]));
    assert_eq!(*steps.lock().unwrap(), [Step::TrainTokenizer, Step::Tokenize, Step::Tokenize]);
}

#[test]
fn damaged_entries_are_rebuilt() {
    let lab = lab_with_book();
    let fingerprint = prepare(&lab, &lab.store, 280).unwrap();
    for path in [cache_file(&lab, "tokens", "train.tokens"), cache_file(&lab, "tokenizers", ".json")] {
        let whole = fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        *flipped.last_mut().unwrap() ^= 1;
        for damaged in [&[][..], &whole[..20], &whole[..whole.len() - 2], &flipped] {
            fs::write(&path, damaged).unwrap();
            let leftover = path.with_file_name(format!(".{}.partial-x", path.file_name().unwrap().display()));
            fs::write(&leftover, "from a killed process").unwrap();
            assert_eq!(prepare(&lab, &lab.store, 280).unwrap(), fingerprint);
            assert!(fs::read(&path).unwrap() == whole && !leftover.exists());
        }
    }
}

#[test]
fn a_newer_token_file_is_refused() {
    let lab = lab_with_book();
    prepare(&lab, &lab.store, 280).unwrap();
    let path = cache_file(&lab, "tokens", "valid.tokens");
    fs::write(&path, b"SLTOKENS\x02\0\0\0").unwrap();
    assert_refused(prepare(&lab, &lab.store, 280), &["valid.tokens", "newer scalelab"]);
}

#[test]
fn an_unusable_cache_is_not_blamed_on_the_corpus() {
    let lab = lab_with_book();
    lab.write("cache", "a file, not a folder");
    let error = prepare(&lab, &lab.store, 280).unwrap_err();
    assert!(!error.is_bad_input() && error.to_string().contains("cache"), "{error}");
}
