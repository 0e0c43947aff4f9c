//! Holding out part of a corpus that names no validation files.

use std::collections::HashSet;

use crate::support::{Lab, json_lines, lines, random};

/// The `#SEED.NUMBER` marks in `text`.
fn marks(text: &str) -> HashSet<&str> {
    text.split_whitespace().filter(|word| word.starts_with('#')).collect()
}

#[test]
fn every_line_lands_on_one_side_and_about_a_twentieth_is_held_out() {
    let lab = Lab::new();
    for (seed, count, words) in [(1, 125, 5), (2, 1000, 3), (3, 300, 100), (4, 9000, 10)] {
        let all = lines(seed, count, words);
        let (train, valid) = lab.splits(&lab.write("book.txt", all.concat()));
        let held = marks(&valid);
        let (expected_valid, expected_train): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|line| held.contains(line.split(' ').next().unwrap()));
        assert!(train == expected_train.concat() && valid == expected_valid.concat(), "seed {seed}");
        let share = valid.len() as f64 / (train.len() + valid.len()) as f64;
        assert!((0.04..0.09).contains(&share), "seed {seed}: {share}");
    }
}

#[test]
fn held_out_blocks_are_long_and_spread_over_the_text() {
    let lab = Lab::new();
    let (_, valid) = lab.splits(&lab.write("book.txt", lines(1, 9000, 10).concat()));
    let mut numbers: Vec<usize> = marks(&valid).iter().map(|mark| mark[3..].parse().unwrap()).collect();
    numbers.sort();
    let blocks: Vec<_> = numbers.chunk_by(|a, b| a + 1 == *b).collect();
    assert!(blocks.len() > 8 && blocks.iter().all(|block| block.len() > 25), "{blocks:?}");
    assert!(numbers[0] < 900 && numbers[numbers.len() - 1] > 8100);
}

#[test]
fn a_text_of_one_line_is_split_between_words() {
    let lab = Lab::new();
    let text = lines(1, 3000, 8).concat().replace('\n', " ");
    let (train, valid) = lab.splits(&lab.write("line.txt", &text));
    assert_eq!(train.len() + valid.len(), text.len());
    assert_eq!(marks(&train).len() + marks(&valid).len(), 3000);
    assert!(valid.len() > text.len() / 25 && marks(&train).is_disjoint(&marks(&valid)));
}

#[test]
fn documents_stay_whole() {
    let lab = Lab::new();
    for seed in 0..12 {
        lab.write(&format!("books/{seed}.txt"), lines(seed, 100, 8).concat());
    }
    let (train, valid) = lab.splits(&lab.path("books"));
    let books = |text| marks(text).iter().map(|mark| mark.split('.').next()).collect::<HashSet<_>>();
    assert_eq!((books(&train).len(), books(&valid).len()), (11, 1));
}

#[test]
fn copies_never_straddle_the_split() {
    let lab = Lab::new();
    let shuffled_copies = |distinct: Vec<String>| -> Vec<String> {
        (0..3 * distinct.len()).map(|index| distinct[random(9, index) % distinct.len()].clone()).collect()
    };
    let corpora = [
        ("rows.jsonl", json_lines(shuffled_copies(lines(1, 800, 3)).iter().map(String::as_str))),
        ("paragraphs.txt", shuffled_copies(lines(2, 300, 40)).concat()),
        ("book-40-times.txt", lines(3, 300, 5).concat().repeat(40)),
    ];
    for (name, text) in corpora {
        let (train, valid) = lab.splits(&lab.write(name, &text));
        let (trained, held) = (marks(&train), marks(&valid));
        assert!(trained.is_disjoint(&held), "{name}");
        assert!(!held.is_empty() && trained.len() > 2 * held.len(), "{name}: {}", held.len());
    }
}
