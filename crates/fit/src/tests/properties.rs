//! What must hold on any table.

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::*;
use crate::bootstrap::{Purpose, resample};
use crate::fitting::{Curve, Sample};
use crate::run::canonical;
use crate::stats::Interval;
use crate::{Analysis, FORMAT_VERSION, Law, Point, Verdict, analyze, fit};

/// A table with every column, whose target follows `curve` exactly.
fn exact_table(curve: Curve) -> Vec<Run> {
    let mut runs = grid(7, true_loss);
    for (index, run) in runs.iter_mut().enumerate() {
        run.batch = Some(65_536.0 * 2f64.powi(index as i32 % 5));
        match curve.law {
            Law::Repeated => run.unique_tokens = Some(run.tokens / [1.0, 3.0, 10.0, 40.0][index % 4]),
            Law::CriticalBatch => (run.params, run.loss) = (1e8, 3.0 + 0.02 * index as f64),
            _ => {}
        }
        run.learning_rate = Some(1.0);
        let value = curve.at(run).unwrap();
        match curve.law {
            Law::CriticalBatch => run.steps = Some(value),
            Law::LearningRate => run.learning_rate = Some(value),
            Law::Batch => run.batch = Some(value),
            _ => run.loss = value,
        }
    }
    if matches!(curve.law, Law::LearningRate | Law::Batch) {
        let worse = |run: &Run| Run {
            loss: run.loss * 1.01,
            batch: Some(7.0),
            learning_rate: Some(7.0),
            ..run.clone()
        };
        runs.extend(runs.iter().map(worse).collect::<Vec<_>>());
    }
    runs
}

#[test]
fn noise_free_laws_are_recovered() {
    for &law in Law::ALL {
        let typical: &[f64] = match law {
            Law::Chinchilla => &TRUTH,
            Law::WeightedCoupled | Law::Coupled => &[1.7, 3e4, 4e5, 0.6, 0.65, 0.55],
            Law::Tied => &[1.87, 520.0, 1490.0, 0.353],
            Law::Repeated => &[1.87, 520.0, 1490.0, 0.353, 15.4, 5.3],
            Law::KaplanN => &[8.8e13, 0.076],
            Law::KaplanD => &[5.4e13, 0.095],
            Law::KaplanC => &[2.7e28, 0.05],
            Law::KaplanNd => &[6.4e13, 1.8e13, 0.076, 0.103],
            Law::KaplanNs => &[6.5e13, 2.1e3, 0.077, 0.76],
            Law::CriticalBatch => &[2e8, 0.21, 2.1e3, 0.76, 2.4],
            Law::LearningRate => &[1.79, -0.713, 0.307],
            Law::Batch => &[0.58, 0.1, 0.571],
        };
        for seed in 0..8 {
            let mut rng = stream(seed, 0);
            let constants: Vec<f64> =
                typical.iter().map(|value| value * rng.random_range(0.85..1.15)).collect();
            let found = fit(&exact_table(Curve::from_values(law, &constants)), law).unwrap();
            let close =
                found.constants.values().zip(&constants).all(|(got, truth)| (got / truth - 1.0).abs() < 1e-4);
            assert!(close, "{law}: {found:?} for {constants:?}");
        }
    }
}

#[test]
fn every_estimate_finds_a_known_exponent() {
    let analysis = analyze(&grid(8, true_loss), &Options::default()).unwrap();
    let (exponent, isoflop) = (TRUTH[4] / (TRUTH[3] + TRUTH[4]), analysis.isoflop.unwrap());
    assert_near(analysis.parametric.unwrap().exponent.value, exponent, 1e-5);
    assert_near(isoflop.scaling.unwrap().exponent.value, exponent, 0.02);
    assert_near(analysis.frontier.unwrap().scaling.unwrap().exponent.value, exponent, 0.1);
    assert_eq!(analysis.verdict, Verdict::Supported);
}

#[test]
fn minima_on_an_edge_are_marked_and_left_out() {
    // Every slice's best size lies above the largest that was tried.
    let slice =
        |flops: f64| [1e6, 2e6, 4e6].map(|n| Run::new(n, flops / 6.0 / n, true_loss(n, flops / 6.0 / n)));
    let analysis = analyze(&[1e18, 3e18, 1e19, 3e19].map(slice).concat(), &Options::default()).unwrap();
    let (isoflop, frontier) = (analysis.isoflop.unwrap(), analysis.frontier.unwrap());
    assert!(!isoflop.interpolated && isoflop.slices.len() == 4);
    assert!(isoflop.slices.iter().map(|slice| slice.minimum).chain(frontier.points).all(|best| best.on_edge));
    assert_eq!((isoflop.scaling, frontier.scaling, analysis.verdict), (None, None, Verdict::Refused));
}

#[test]
fn row_order_and_threads_change_nothing() {
    let mut runs = with_noise([grid(6, true_loss), grid(4, true_loss)].concat(), 0.005, 0);
    runs.iter_mut().step_by(2).for_each(|run| run.group = Some(run.params.to_string()));
    let on = |threads: usize, runs: &[Run]| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| analyze(runs, &Options { resamples: 100, ..Options::default() }).unwrap())
    };
    let first = on(1, &runs);
    for threads in [2, 5] {
        runs.shuffle(&mut stream(0, threads));
        assert_eq!(on(threads, &runs), first);
    }
}

#[test]
fn units_change_nothing() {
    let runs = with_noise(grid(6, true_loss), 0.005, 1);
    for options in [Options::default(), with_law(Law::Chinchilla)] {
        let answer = |n: f64, d: f64, loss: f64| {
            let scaled: Vec<Run> =
                runs.iter().map(|run| Run::new(run.params * n, run.tokens * d, run.loss * loss)).collect();
            let run = allocate(&Model::fit(&scaled, &options).unwrap(), Goal::Flops(1e21 * n * d));
            [run.params / n, run.loss / loss, run.loss_interval.high / loss, run.params_interval.low / n]
        };
        let plain = answer(1.0, 1.0, 1.0);
        for scaled in
            [answer(1e-9, 1e-9, 1.0), answer(1e-6, 1e3, std::f64::consts::LOG2_E), answer(1.0, 1.0, 1e-4)]
        {
            [1e-4, 1e-6, 1e-3, 1e-2]
                .into_iter()
                .enumerate()
                .for_each(|(i, within)| assert_near(scaled[i], plain[i], within));
        }
    }
}

/// How often each constant's interval holds the truth, over simulated sweeps.
fn coverage(law: Law, truth: &[f64], sweep: impl Fn(Vec<Run>, u64) -> Vec<Run> + Sync) -> Vec<f64> {
    const SWEEPS: u64 = 300;
    let curve = Curve::from_values(law, truth);
    let covered = |seed| {
        let runs = sweep(grid(7, |n, d| curve.at(&Run::new(n, d, 1.0)).unwrap()), seed);
        let sample = Sample::new(law, &canonical(&runs).unwrap()).unwrap();
        let solution = sample.solve().unwrap();
        let resamples = resample(&sample, &solution, Purpose::Constants, 100, seed);
        let holds = |(i, truth): (usize, &f64)| {
            let interval = Interval::central(
                solution.curve.constants[i],
                resamples.iter().map(|curve| curve.constants[i]),
            );
            interval.low <= *truth && *truth <= interval.high
        };
        truth.iter().enumerate().map(holds).collect::<Vec<bool>>()
    };
    let sweeps: Vec<_> = (0..SWEEPS).into_par_iter().map(covered).collect();
    let shares: Vec<f64> =
        (0..truth.len()).map(|i| sweeps.iter().filter(|hit| hit[i]).count() as f64 / SWEEPS as f64).collect();
    println!("{law}: {shares:?}");
    shares
}

#[track_caller]
fn assert_about_90_percent(shares: &[f64]) {
    assert!(shares.iter().all(|share| (0.85..=0.95).contains(share)), "{shares:?}");
}

#[test]
fn intervals_cover_chinchillas_constants() {
    assert_about_90_percent(&coverage(Law::Chinchilla, &TRUTH, |runs, seed| with_noise(runs, 0.005, seed)));
}

#[test]
fn intervals_cover_the_default_laws_constants() {
    let truth = [&TRUTH[..], &[1.0]].concat();
    let shares = coverage(Law::WeightedCoupled, &truth, |runs, seed| with_noise(runs, 0.005, seed));
    assert_about_90_percent(&shares[1..]);
    // E rests on the few largest runs, whose residuals the weights shrink, so its interval is a little narrow.
    assert!(shares[0] >= 0.8);
}

#[test]
fn intervals_cover_when_branches_share_a_runs_luck() {
    let branched = |grouped: bool| {
        move |mut runs: Vec<Run>, seed| {
            let mut rng = stream(seed, 7);
            for trunk in runs.chunks_mut(7) {
                let luck = 0.005 * rng.sample::<f64, _>(StandardNormal);
                trunk.iter_mut().for_each(|run| {
                    (run.loss, run.group) = (run.loss * luck.exp(), grouped.then(|| run.params.to_string()))
                });
            }
            with_noise(runs, 0.002, seed)
        }
    };
    let [by_run, by_row] = [true, false].map(|grouped| coverage(Law::Chinchilla, &TRUTH, branched(grouped)));
    assert!(by_run.iter().all(|&share| share >= 0.85) && by_row[3] < 0.7);
}

#[test]
fn forecast_intervals_widen_with_distance() {
    let model = default_model(&with_noise(grid(6, true_loss), 0.003, 2));
    let width = |times: f64| {
        let forecast = model.predict(Point::new(6.4e8 * times, 1.28e10 * times)).unwrap();
        forecast.high / forecast.low
    };
    assert!([1.0, 3.0, 10.0, 100.0].map(width).is_sorted_by(|a, b| a < b));
}

#[test]
fn a_huge_table_is_fitted_on_all_its_rows() {
    let runs = with_noise(vec![grid(10, true_loss); 200].concat(), 0.01, 3);
    let found = fit(&runs, Law::Chinchilla).unwrap();
    assert_eq!(found.rows, 20_000);
    assert_near(found.constants["alpha"], TRUTH[3], 0.01);
}

#[test]
fn a_fit_saved_in_format_1_still_answers() {
    let model = Analysis::from_json(include_str!("format-1.json")).unwrap().model;
    let forecast = model.predict(Point::new(7e9, 1.4e11)).unwrap();
    assert_near(forecast.loss, 2.2487927995, 1e-9);
    assert_near(forecast.high, 2.5156380695, 1e-9);
}

#[test]
fn a_saved_fit_gives_the_same_answers() {
    let analysis = analyze(&ladder(), &Options::default()).unwrap();
    let text = serde_json::to_string(&analysis).unwrap();
    assert_eq!(Analysis::from_json(&text).unwrap(), analysis);
    assert_eq!(
        allocate(&analysis.model, Goal::Flops(1e15)),
        allocate(&default_model(&ladder()), Goal::Flops(1e15))
    );

    let damaged =
        |from: &str, to: &str| Analysis::from_json(&text.replacen(from, to, 1)).unwrap_err().to_string();
    assert!(
        damaged(&format!("\"format_version\":{FORMAT_VERSION}"), "\"format_version\":99")
            .contains("version 99")
    );
    assert!(damaged("\"alpha\"", "\"gamma\"").contains("needs the constants"));
}
