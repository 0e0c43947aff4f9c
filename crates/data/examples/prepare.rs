//! Prepares a corpus, and prints what came of each step and how long it took.
//!
//! `cargo run --release -p scalelab-data --example prepare -- [CORPUS [TOKENIZER]]`

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use scalelab_data::{Result, Store, TokenizerSpec};

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let Err(error) = prepare(arguments.next(), arguments.next()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::from(if error.is_bad_input() { 2 } else { 1 })
}

fn prepare(corpus: Option<String>, tokenizer: Option<String>) -> Result<()> {
    let spec: TokenizerSpec = tokenizer.map(|name| name.parse()).transpose()?.unwrap_or_default();
    let store = Store::from_env()?;
    let corpus = timed("reading", || store.corpus(corpus.as_deref().map(Path::new)))?;
    corpus.notices().iter().for_each(|notice| eprintln!("{notice}"));
    let tokenizer = timed("tokenizer", || store.tokenizer(&spec, &corpus))?;
    let data = timed("encoding", || store.dataset(&corpus, &tokenizer))?;
    for (split, tokens) in [("train", &data.train), ("valid", &data.valid)] {
        println!("{split}: {} tokens from {} bytes", tokens.len(), tokens.text_bytes());
    }
    println!("vocabulary: {}\nfingerprint: {}", data.vocab_size, data.fingerprint());
    Ok(())
}

fn timed<T>(step: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    eprintln!("{step}: {:.3} s", start.elapsed().as_secs_f64());
    result
}
