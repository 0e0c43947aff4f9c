//! Damaged tables and random conditions give an error or a result whose account adds up, never a panic.

use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

use super::{filters::RUNS, *};

const PIECES: &str = ",~;~\t~|~\n~\r~\"~'~`~#~ ~.~-~+~*~/~(~)~[~]~{~}~:~\\~<~>~=~!~&~0~1~e~e308~e-400~M~B~×10^~⁹~é~İ~\
    \u{feff}~\0~NaN~inf~null~1,300~Total~params~tokens~loss~flops~name~lr~D/N~size (M)~ and ~ or ~ not ~ in ~ln(~```";

/// `seed` with a few pieces put in, stretches cut out, and bytes changed.
fn damage(seed: &[u8], rng: &mut ChaCha8Rng) -> Vec<u8> {
    let pieces: Vec<_> = PIECES.split('~').chain(["~"]).collect();
    let mut bytes = seed.to_vec();
    for _ in 0..*[1, 1, 1, 2, 3, 6].choose(rng).unwrap() {
        let start = rng.random_range(0..=bytes.len());
        let end = (start + [0, 0, 1, 4, 30].choose(rng).unwrap()).min(bytes.len());
        let piece =
            if rng.random_bool(0.1) { &[rng.random()] } else { pieces.choose(rng).unwrap().as_bytes() };
        bytes.splice(start..end, piece.iter().copied());
    }
    bytes
}

/// Whether the table could be read.
fn read_anyhow(bytes: Vec<u8>, options: &ReadOptions) -> bool {
    let input = Input::new("t", bytes);
    let is_valid = |value: f64| value.is_finite() && value > 0.0;
    if let Ok((points, _)) = input.points(options) {
        assert!(points.iter().all(|point| is_valid(point.params) && is_valid(point.tokens)), "{points:?}");
    }
    let Ok(table) = input.runs(options) else {
        return false;
    };
    assert_accounted(&table);
    assert!(
        table.runs.iter().all(|run| [run.params, run.tokens, run.flops, run.loss].into_iter().all(is_valid))
    );
    true
}

/// Both outcomes must be common, or the test explores nothing.
#[track_caller]
fn assert_mixed(outcomes: impl Iterator<Item = bool>) {
    let outcomes: Vec<_> = outcomes.collect();
    let read = outcomes.iter().filter(|&&read| read).count();
    assert!(read.min(outcomes.len() - read) > outcomes.len() / 50, "{read} of {} were read", outcomes.len());
}

#[test]
fn damaged_tables_never_panic() {
    let seeds = [
        CLEAN,
        RUNS,
        "Title\nN;C;ppl;steps;bs;state\nM;PF-days;;;;\n1.300;2,5;12,1;1000;32;ok\n70;0,1;30;10;8;failed\nTotal;2;3;;;\n",
        "params tokens loss\n0 70M 1B 3.1\n1 1B 9B 2.5\n",
        "{\"N\": 7e7, \"m\": {\"tokens\": 1e9}, \"loss\": 3.5}\n{\"N\": 8e7, \"loss\": NaN}\n",
        "{\"params\": {\"0\": 7e7, \"1\": 9e7}, \"tokens\": {\"0\": 1e9, \"1\": 2e9}, \"loss\": 3}",
        "[[\"N\", \"D\", \"L\"], [7e7, 1e9, 3.5]]",
    ];
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let tables = seeds.iter().cycle().take(1500);
    assert_mixed(tables.map(|seed| read_anyhow(damage(seed.as_bytes(), rng), &ReadOptions::default())));
}

#[cfg(feature = "parquet")]
#[test]
fn damaged_parquet_never_panics() {
    let (seed, rng) = (super::formats::clean_parquet(), &mut ChaCha8Rng::seed_from_u64(2));
    assert_mixed((0..500).map(|_| {
        let mut bytes = seed.clone();
        bytes[rng.random_range(0..seed.len())] = rng.random();
        read_anyhow(bytes, &ReadOptions::default())
    }));
}

#[test]
fn random_flags_never_panic() {
    let seeds = [
        "loss < 3.3 and not (name ~ 'b' or D/N in (5, 6))",
        "1e7 < -size (M) * -1e6",
        "ln(eval/loss)",
        "name != 'no such run' or data set = c4",
        "D",
        "",
    ];
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    assert_mixed((0..1500).map(|_| {
        let text = String::from_utf8_lossy(&damage(seeds.choose(rng).unwrap().as_bytes(), rng)).into_owned();
        let options = match rng.random_range(0..4) {
            0 => column(*Role::ALL.choose(rng).unwrap(), &text),
            1 => ReadOptions { best_per: vec![text], ..ReadOptions::default() },
            _ => ReadOptions { filters: vec![text], ..ReadOptions::default() },
        };
        read_anyhow(RUNS.into(), &options)
    }));
}
