//! The default corpus, with the hub played by a loopback server.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    path::Path,
    process::Command,
    sync::mpsc,
    thread,
};

use super::{Scratch, TINY};
use crate::support::{json, or_skip, stdout};

#[test]
fn only_an_unnamed_corpus_falls_back_and_a_study_keeps_it() {
    let sysroot = stdout(Command::new("rustc").args(["--print", "sysroot"]));
    let docs = Path::new(sysroot.trim_end()).join("share/doc/rust/html");
    if or_skip(docs.exists().then_some(()), "the rust-docs component").is_none() {
        return;
    }
    // A hub that hangs up on every request.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let request = BufReader::new(&stream).lines().next();
            let _ = sender.send(request.and_then(Result::ok).unwrap_or_default());
        }
    });
    let scratch = Scratch::new(&TINY.replace("corpus = 'text.txt'", ""));
    let command = |words: &str| {
        let mut command = scratch.command(words);
        command
            .env("HF_ENDPOINT", &endpoint)
            .env("HF_HOME", scratch.path("hub"))
            .env("NO_PROXY", "127.0.0.1");
        command.env_remove("HF_HUB_CACHE").env_remove("HF_HUB_OFFLINE").env_remove("HF_TOKEN");
        command
    };

    let named = command("sweep study.toml --corpus wikitext-2").output().unwrap();
    assert_eq!(named.status.code(), Some(1), "{}", String::from_utf8_lossy(&named.stderr));
    assert!(!scratch.path("studies").exists());
    assert!(requests.try_iter().count() > 0);

    let text = stdout(&mut command("plan study.toml"));
    assert!(text.contains("WikiText-2 could not be fetched") && text.contains("rust-docs"), "{text}");
    let asked: Vec<String> = requests.try_iter().collect();
    assert!(asked.iter().any(|request| request.contains("Salesforce/wikitext")), "{asked:?}");

    let answer = json(&mut command("sweep study.toml"));
    assert_eq!(answer["corpus"], "rust-docs");
    assert!(scratch.read(answer["report"].as_str().unwrap()).contains("rust-docs"));
    assert_eq!(requests.try_iter().count(), 0, "a resumed study does not ask the hub again");
}
