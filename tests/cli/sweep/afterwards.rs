//! What other commands make of a finished study.

use std::fs;

use super::{Scratch, TINY};
use crate::support::{json, stdout};

#[test]
fn report_writes_the_sweeps_page_again_and_eval_reads_a_copied_checkpoint() {
    let scratch = Scratch::new(TINY);
    stdout(&mut scratch.command("sweep study.toml --out s"));
    stdout(&mut scratch.command("report s --out elsewhere"));
    let page = scratch.read("elsewhere/report.html");
    assert!(page == scratch.read("s/report.html") && page.contains("id=\"learning-curves\""));

    let weights =
        scratch.files("s").into_iter().find(|(path, _)| path.ends_with("weights-16384.safetensors"));
    fs::write(scratch.path("copy.safetensors"), weights.unwrap().1).unwrap();
    fs::remove_dir_all(scratch.path("s")).unwrap();
    let score = json(&mut scratch.command("eval copy.safetensors --corpus text.txt"));
    assert!(score["bits_per_byte"].as_f64().unwrap() < 6.0, "an untrained model takes 8: {score}");
}
