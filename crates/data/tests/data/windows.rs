//! Batches. Every token here is its own position.

use std::collections::BTreeSet;

use scalelab_data::{EvalWindows, Tokens, TrainWindows};

use crate::support::assert_refused;

fn counting(len: u32) -> Tokens {
    Tokens::from_ids(&(0..len).collect::<Vec<_>>())
}

/// Where `count` windows with a context of 4 start.
fn starts(windows: &TrainWindows, first: u64, count: u64) -> Vec<u32> {
    let mut ids = vec![0; count as usize * 5];
    windows.fill(first, &mut ids);
    assert!(ids.chunks(5).all(|window| window.iter().copied().eq(window[0]..window[0] + 5)));
    ids.into_iter().step_by(5).collect()
}

#[test]
fn every_epoch_visits_every_window_once_in_a_new_order() {
    for len in (5..90).chain([1025, 1029, 5000]) {
        let windows = TrainWindows::new(&counting(len), 4, len.into()).unwrap();
        let count = windows.per_epoch();
        let epochs = [0, 1, 1 << 40].map(|epoch| starts(&windows, epoch * count, count));
        assert!(count < 12 || (epochs[0] != epochs[1] && !epochs[0].is_sorted()), "{len} tokens");
        for mut epoch in epochs {
            epoch.sort();
            assert!(epoch.into_iter().eq((0..len - 4).step_by(4)), "{len} tokens");
        }
    }
}

#[test]
fn a_window_depends_on_its_seed_and_index_alone() {
    let seeded = |seed| TrainWindows::new(&counting(401), 4, seed).unwrap();
    assert_eq!(starts(&seeded(1), 95, 10), starts(&seeded(1), 0, 105)[95..]);
    assert_ne!(starts(&seeded(1), 0, 10), starts(&seeded(2), 0, 10));
    // Runs resume by recomputing this order, so it is part of the stored format.
    assert_eq!(starts(&seeded(1), 97, 6), [28, 220, 140, 104, 72, 4]);
}

#[test]
fn the_first_two_windows_are_uniform_over_seeds() {
    let (tokens, mut counts) = (counting(41), [[0.0_f64; 10]; 10]);
    for seed in 0..4500 {
        let pair = starts(&TrainWindows::new(&tokens, 4, seed).unwrap(), 0, 2);
        counts[pair[0] as usize / 4][pair[1] as usize / 4] += 1.0;
    }
    let cells = (0..100).filter(|cell| cell / 10 != cell % 10).map(|cell| counts[cell / 10][cell % 10]);
    let chi_squared: f64 = cells.map(|count| (count - 50.0).powi(2) / 50.0).sum();
    // The 99.9th percentile for 89 degrees of freedom.
    assert!(chi_squared < 136.0, "{chi_squared}");
}

#[test]
fn limited_subsets_are_nested_and_the_same_for_every_seed() {
    let subset = |seed, limit| {
        let windows = TrainWindows::new(&counting(4001), 4, seed).unwrap().limited_to(limit).unwrap();
        let seen: BTreeSet<_> = starts(&windows, 0, 3 * windows.per_epoch()).into_iter().collect();
        assert_eq!(windows.unique_tokens(), 4 * seen.len() as u64);
        seen
    };
    assert_eq!((subset(1, 203).len(), subset(1, u64::MAX).len()), (50, 1000));
    assert_eq!(subset(1, 200), subset(2, 200));
    assert!(subset(1, 200).is_subset(&subset(2, 800)) && subset(1, 200).last() > Some(&3000));
}

#[test]
fn validation_windows_are_evenly_spaced() {
    let mut ids = [9; 12];
    let windows = EvalWindows::evenly_spaced(&counting(20), 2, 3).unwrap();
    assert_eq!((windows.count(), windows.targets(), windows.fill(0, &mut ids)), (3, 6, 6));
    assert_eq!(ids, [0, 1, 2, 6, 7, 8, 12, 13, 14, 0, 0, 0]);
    assert_eq!(EvalWindows::evenly_spaced(&counting(20), 2, 1024).unwrap().count(), 9);
}

#[test]
fn a_whole_text_predicts_every_token_but_the_first_once() {
    const PAD: u32 = u32::MAX;
    for len in 2..20 {
        let windows = EvalWindows::whole(&counting(len), 4, PAD).unwrap();
        let mut ids = vec![0; 5 * (windows.count() as usize + 1)];
        assert_eq!((windows.fill(0, &mut ids), windows.targets()), (len as usize - 1, u64::from(len) - 1));
        let targets = ids.chunks(5).flat_map(|window| &window[1..]).copied();
        assert!(targets.eq((1..len).chain(std::iter::repeat(PAD)).take(ids.len() / 5 * 4)), "{len} tokens");
    }
}

#[test]
fn too_few_tokens_are_refused() {
    assert_refused(TrainWindows::new(&counting(4), 4, 0), &["too small", "training", "4 tokens"]);
    assert_refused(TrainWindows::new(&counting(9), 0, 0), &["context"]);
    assert_refused(TrainWindows::new(&counting(9), 4, 0).unwrap().limited_to(3), &["3 unique tokens"]);
    assert_refused(EvalWindows::evenly_spaced(&counting(0), 4, 8), &["too small", "validation"]);
    assert_refused(EvalWindows::evenly_spaced(&counting(9), 4, 0), &["at least 1"]);
    assert_refused(EvalWindows::whole(&counting(1), 4, 0), &["too short"]);
}
