//! The crate as its callers see it, and the tables that the tests share.

mod advice;
mod degenerate;
mod forecasts;
mod properties;
mod references;

use std::io::Write;
use std::path::{Path, PathBuf};

use rand::Rng;
use rand_distr::StandardNormal;

use crate::bootstrap::stream;
use crate::table::{Input, ReadOptions, Role};
use crate::{Allocation, Goal, Model, Options, Request, Run};

/// Besiroglu et al.'s E, A, B, α and β.
const TRUTH: [f64; 5] = [1.8172, 482.01, 2085.43, 0.3478, 0.3658];

fn true_loss(n: f64, d: f64) -> f64 {
    let [e, a, b, alpha, beta] = TRUTH;
    e + a / n.powf(alpha) + b / d.powf(beta)
}

/// `side` sizes from 20M by `side` token counts from 400M, each twice the last.
fn grid(side: i32, loss: impl Fn(f64, f64) -> f64) -> Vec<Run> {
    let cell = |i: i32| (2e7 * 2f64.powi(i / side), 4e8 * 2f64.powi(i % side));
    (0..side * side).map(cell).map(|(n, d)| Run::new(n, d, loss(n, d))).collect()
}

fn with_noise(mut runs: Vec<Run>, deviation: f64, seed: u64) -> Vec<Run> {
    let mut rng = stream(seed, usize::MAX);
    runs.iter_mut().for_each(|run| run.loss *= (deviation * rng.sample::<f64, _>(StandardNormal)).exp());
    runs
}

/// A WikiText-2 ladder measured in PyTorch: five sizes, each one run with five cooldown branches, then three
/// branches of a larger size.
fn ladder() -> Vec<Run> {
    let tokens = [262_144.0, 524_288.0, 1_048_576.0, 2_097_152.0, 4_194_304.0, 10_485_760.0];
    let sizes: [(f64, usize, &[f64]); 6] = [
        (14_336.0, 0, &[3.986, 3.828, 3.683, 3.574, 3.494]),
        (26_112.0, 0, &[3.836, 3.616, 3.438, 3.319, 3.232]),
        (40_960.0, 0, &[3.711, 3.452, 3.247, 3.109, 3.014]),
        (79_872.0, 0, &[3.596, 3.305, 3.087, 2.937, 2.834]),
        (131_072.0, 0, &[3.516, 3.205, 2.978, 2.820, 2.719]),
        (458_752.0, 3, &[2.651, 2.533, 2.423]),
    ];
    let mut runs = Vec::new();
    for (n, first, losses) in sizes {
        let branch = |(&d, &loss)| Run { group: Some(n.to_string()), ..Run::new(n, d, loss) };
        runs.extend(tokens[first..].iter().zip(losses).map(branch));
    }
    runs
}

fn with_law(law: crate::Law) -> Options {
    Options { law: Some(law), ..Options::default() }
}

fn default_model(runs: &[Run]) -> Model {
    Model::fit(runs, &Options::default()).unwrap()
}

#[track_caller]
fn allocate(model: &Model, goal: Goal) -> Allocation {
    allocate_for(model, &Request::new(goal))
}

#[track_caller]
fn allocate_for(model: &Model, request: &Request) -> Allocation {
    let advice = model.recommend(request).unwrap();
    advice.allocation.unwrap_or_else(|| panic!("{:?}", advice.reasons))
}

#[track_caller]
fn assert_near(got: f64, expected: f64, relative: f64) {
    assert!((got / expected - 1.0).abs() <= relative, "{got} is not within {relative} of {expected}");
}

/// The public run tables beside the checkout.
struct Shared(PathBuf);

impl Shared {
    fn find() -> Option<Self> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/runs");
        if !folder.is_dir() {
            assert!(std::env::var_os("SCALELAB_REQUIRE_ALL").is_none(), "../shared/runs is missing");
            // The test harness hides `eprintln!` when a test passes.
            writeln!(std::io::stderr(), "skipped a test of the fitter: it needs ../shared/runs").unwrap();
        }
        folder.is_dir().then_some(Self(folder))
    }

    fn expected(&self) -> serde_json::Value {
        serde_json::from_slice(&std::fs::read(self.0.join("expected.json")).unwrap()).unwrap()
    }

    /// The rows of `file` that pass `filter`, if it is not empty.
    fn runs(&self, file: &str, filter: &str, columns: &[(Role, &str)]) -> Vec<Run> {
        let options = ReadOptions {
            columns: columns.iter().map(|&(role, name)| (role, name.into())).collect(),
            filters: Some(filter.into()).into_iter().filter(|filter: &String| !filter.is_empty()).collect(),
            ..ReadOptions::default()
        };
        Input::open(&self.0.join(file)).unwrap().runs(&options).unwrap().runs
    }

    fn step_law(&self) -> Vec<Run> {
        let columns = [(Role::Loss, "smooth loss"), (Role::Batch, "bs*2048"), (Role::LearningRate, "lr")];
        self.runs("published/steplaw/dense_lr_bs_loss.csv", "", &columns)
    }
}

/// The lowest loss for each N and D.
fn best_per_cell(runs: &[Run]) -> Vec<Run> {
    let rows = crate::run::canonical(runs).unwrap();
    rows.chunk_by(|a, b| a.same_cell(b)).map(|cell| cell[0].clone()).collect()
}
