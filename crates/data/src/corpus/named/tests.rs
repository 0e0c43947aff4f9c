use std::fs;

use super::*;
use crate::corpus::Split;
use crate::hub::mock::{Mock, Reply, response};

fn with_sources(mock: &Mock, test: impl FnOnce(Sources)) {
    test(Sources { cache: mock.home.path(), hub: &mock.hub(&[]), reporter: &Reporter::default() })
}

fn text_of(corpus: &Corpus, split: Split) -> String {
    let mut text = String::new();
    let mut append = |more: &str| {
        text += more;
        Ok(())
    };
    corpus.read(split, &mut append).unwrap();
    text
}

#[test]
fn a_corpus_on_the_hub_keeps_its_own_splits() {
    const LETTERS: HubCorpus = HubCorpus {
        name: "letters",
        repo: "lab/letters",
        revision: "1",
        train: &[PinnedFile {
            path: "abc",
            sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        }],
        valid: &[PinnedFile {
            path: "a",
            sha256: "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb",
        }],
    };
    let mock =
        Mock::serve(|path| Reply::Close(response("200 OK", path.rsplit('/').next().unwrap().as_bytes())));
    with_sources(&mock, |sources| {
        let corpus = sources.open_hub(&LETTERS).unwrap();
        assert_eq!([Split::Train, Split::Valid].map(|split| text_of(&corpus, split)), ["abc", "a"]);
        assert_eq!(
            corpus.info.source,
            CorpusSource::Hub { repo: "lab/letters".into(), revision: "1".into() }
        );
    });
}

#[test]
fn only_the_default_corpus_falls_back_and_a_study_keeps_what_it_got() {
    let mock = Mock::serve(|_| Reply::Close(response("404 Not Found", b"")));
    with_sources(&mock, |sources| {
        assert!(matches!(sources.open(Path::new("WikiText-2")), Err(Error::NotOnHub { status: 404, .. })));

        let corpus = match sources.open_default() {
            Err(error @ Error::BadInput(_)) if std::env::var_os("SCALELAB_REQUIRE_ALL").is_none() => {
                return eprintln!("skipped: {error}");
            }
            corpus => corpus.unwrap(),
        };
        assert!(corpus.notices[0].contains("HTTP 404") && corpus.notices[0].contains("Using rust-docs"));
        assert!((3_000_000..12_000_000).contains(&corpus.info.bytes), "{:?}", corpus.info);

        let requests = mock.requests().len();
        assert_eq!(sources.reopen(&corpus.info).unwrap().info, corpus.info);
        assert_eq!(mock.requests().len(), requests);

        // The text of a toolchain that is gone comes from the cache or not at all.
        let old = CorpusInfo { source: CorpusSource::RustDocs { toolchain: "old".into() }, ..corpus.info };
        assert!(matches!(sources.reopen(&old), Err(Error::CorpusChanged { .. })));
        fs::rename(corpus.root, sources.rust_docs_path("old")).unwrap();
        assert_eq!(sources.reopen(&old).unwrap().info, old);
    });
}
