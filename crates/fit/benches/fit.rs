//! The time of one fit, of a forecast's fit, and of a whole analysis.
//!
//! `SCALELAB_BENCH_TABLE` names a table to time them on; without it they run on 240 simulated runs.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use rand::{Rng, SeedableRng};
use scalelab_fit::table::{Input, ReadOptions};
use scalelab_fit::{Law, Model, Options, Run, analyze, fit};

fn simulated(rows: usize) -> Vec<Run> {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let run = |_| {
        let (n, d) = (10f64.powf(rng.random_range(7.5..10.0)), 10f64.powf(rng.random_range(9.0..11.5)));
        let loss = 1.8172 + 482.01 / n.powf(0.3478) + 2085.43 / d.powf(0.3658);
        Run::new(n, d, loss * rng.random_range(0.99..1.01))
    };
    (0..rows).map(run).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runs = match std::env::var_os("SCALELAB_BENCH_TABLE") {
        Some(path) => Input::open(path.as_ref())?.runs(&ReadOptions::default())?.runs,
        None => simulated(240),
    };
    let options = Options::default();
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    criterion.bench_function("one-fit", |b| b.iter(|| fit(black_box(&runs), Law::Chinchilla)));
    criterion.bench_function("model", |b| b.iter(|| Model::fit(black_box(&runs), &options)));
    criterion.bench_function("analysis", |b| b.iter(|| analyze(black_box(&runs), &options)));

    let mut growth = criterion.benchmark_group("rows");
    for rows in [1_000, 10_000, 100_000] {
        growth.throughput(Throughput::Elements(rows as u64));
        growth.bench_function(BenchmarkId::from_parameter(rows), |b| {
            let runs = simulated(rows);
            b.iter(|| analyze(black_box(&runs), &options));
        });
    }
    growth.finish();
    criterion.final_summary();
    Ok(())
}
