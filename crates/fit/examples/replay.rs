//! Replays `next` on finished tables, beside cheapest-first and random choice.
//!
//! ```sh
//! cargo run --release -p scalelab-fit --example replay -- FOLDER [SHARE]
//! ```
//!
//! In each table of FOLDER, the runs below 1/30 of the largest compute are on offer, and those above 1/3 of it
//! are to be forecast. Each way of choosing may spend SHARE (0.25) of what all the runs on offer cost, and sees a
//! run's loss only after paying for it.

use std::{env, error::Error, fs};

use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use scalelab_fit::table::{Input, ReadOptions};
use scalelab_fit::{Adviser, Candidate, FitError, Model, Options, Point, Run};

/// `next` is asked once for each of these, and may bring its spending up to that part of its allowance.
const ROUNDS: [f64; 4] = [0.04, 0.2, 1.0, 1.0];
const RUNS_A_ROUND: usize = 12;
/// Random choice is averaged over this many orders that give a forecast, out of at most `MOST_ORDERS`.
const RANDOM_ORDERS: usize = 40;
const MOST_ORDERS: u64 = 4000;

fn cost(run: &Run) -> f64 {
    6.0 * run.params * run.tokens
}

fn total(runs: &[Run]) -> f64 {
    runs.iter().map(cost).sum()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The mean relative error of the forecasts of `hidden`; `None` if `bought` gives none.
fn error(bought: &[Run], hidden: &[Run]) -> Option<f64> {
    // The resamples set only the intervals.
    let model = Model::fit(bought, &Options { resamples: 20, ..Options::default() }).ok()?;
    let miss = |run: &Run| {
        Some((model.predict(Point::new(run.params, run.tokens)).ok()?.loss / run.loss - 1.0).abs())
    };
    Some(mean(&hidden.iter().map(miss).collect::<Option<Vec<_>>>()?))
}

/// Each run in turn that can still be paid for.
fn in_order(offered: &[Run], mut allowance: f64) -> Vec<Run> {
    let pay = |run: &&Run| (cost(run) <= allowance).then(|| allowance -= cost(run)).is_some();
    offered.iter().filter(pay).cloned().collect()
}

/// Starts from the cheapest run alone. `offered` is sorted by cost.
fn by_next(offered: &[Run], allowance: f64, target: f64) -> Result<Vec<Run>, FitError> {
    let (mut bought, mut left) = (offered[..1].to_vec(), offered[1..].to_vec());
    for part in ROUNDS {
        let spend = part * allowance - total(&bought);
        if spend <= 0.0 {
            continue;
        }
        let candidates: Vec<Candidate> =
            left.iter().map(|run| Candidate::new(run.params, run.tokens)).collect();
        let adviser = Adviser::new(&bought, &Options::default(), target, None)?;
        let mut chosen = adviser.choose(&candidates, spend, RUNS_A_ROUND)?;
        chosen.sort_unstable();
        bought.extend(chosen.into_iter().rev().map(|index| left.remove(index)));
    }
    Ok(bought)
}

fn print_row(name: &str, errors: [f64; 4], remark: &str) {
    let cells: String = errors.iter().map(|error| format!("{:>9.2}%", 100.0 * error)).collect();
    println!("{name:18}{cells}   {remark}");
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = env::args().nth(1).ok_or("usage: replay FOLDER [SHARE]")?;
    let share: f64 = env::args().nth(2).map_or(Ok(0.25), |share| share.parse())?;
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();

    println!("{:18}{:>10}{:>10}{:>10}{:>10}", "", "all", "next", "cheapest", "random");
    let mut rows = Vec::new();
    for path in paths {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut runs = Input::open(&path)?.runs(&ReadOptions::default())?.runs;
        runs.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        let largest = runs.last().map_or(0.0, cost);
        let offered = &runs[..runs.partition_point(|run| cost(run) <= largest / 30.0)];
        let hidden = &runs[runs.partition_point(|run| cost(run) < largest / 3.0)..];
        let all = error(offered, hidden).ok_or(format!("{name}: its smaller runs give no forecast"))?;

        let allowance = share * total(offered);
        let chosen = by_next(offered, allowance, largest)?;
        let mut tried = 0;
        let shuffled = |seed| {
            tried += 1;
            let mut order = offered.to_vec();
            order.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
            error(&in_order(&order, allowance), hidden)
        };
        let random: Vec<f64> = (0..MOST_ORDERS).filter_map(shuffled).take(RANDOM_ORDERS).collect();
        let [next, cheapest] =
            [&chosen, &in_order(offered, allowance)].map(|runs| error(runs, hidden).unwrap_or(f64::NAN));
        let errors = [all, next, cheapest, mean(&random)];
        let remark = format!(
            "next bought {} of {} runs for {:.0}%; {} of {tried} random orders gave a forecast",
            chosen.len(),
            offered.len(),
            100.0 * total(&chosen) / total(offered),
            random.len()
        );
        print_row(&name, errors, &remark);
        rows.push(errors);
    }
    print_row(
        "mean",
        std::array::from_fn(|way| mean(&rows.iter().map(|row| row[way]).collect::<Vec<_>>())),
        "",
    );
    Ok(())
}
