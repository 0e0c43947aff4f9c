//! Holds a GPU to the f64 reference: every operation with every size of tile, then whole steps.

use anyhow::{Result, ensure};
use scalelab_cuda::{Gpu, Tiles};
use scalelab_model::{Backend, Init, ModelConfig, Positions, Transformer, compare_step};
use scalelab_ops::{
    AdamW, BatchShape, SessionSpec, State,
    conformance::{self, Case, Operation},
    dropout::combine,
    reference::ReferenceDevice,
};

/// Run the back-end conformance suite on the first GPU
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cargo xtask conformance --random 100")]
pub struct Args {
    /// Also run this many cases of random sizes
    #[arg(long, default_value_t = 0)]
    random: u64,
    /// Run only the cases whose description holds this, such as Linear, Attention or Step
    #[arg(long, default_value = "")]
    only: String,
}

#[derive(Debug)]
enum Test {
    /// With no tiles named, the back end chooses them.
    Operation(Case, Option<Tiles>),
    Step {
        config: ModelConfig,
        batch: BatchShape,
        micro_batch: Option<usize>,
    },
    MovedCheckpoint,
}

impl Test {
    /// The largest error as a share of its tolerance.
    fn run(&self, gpu: &Gpu) -> Result<f64> {
        match *self {
            Self::Operation(case, tiles) => {
                let mut ops = gpu.ops()?;
                if let Some(tiles) = tiles {
                    ops.force_tiles(tiles);
                }
                Ok(case.check(&mut ops)?)
            }
            Self::Step { config, batch, micro_batch } => {
                let found =
                    compare_step(gpu, &ReferenceDevice, &Transformer::new(config)?, batch, micro_batch)?;
                Ok(found.error / found.tolerance)
            }
            Self::MovedCheckpoint => move_checkpoint(gpu),
        }
    }
}

/// A run that goes from the reference to the GPU and back must end where one that stayed does.
fn move_checkpoint(gpu: &Gpu) -> Result<f64> {
    const STEPS: usize = 3;
    let config = ModelConfig { layers: 1, context: 16, vocab: 40, dropout: 0.1, ..ModelConfig::of_width(16) };
    let (model, batch) = (Transformer::new(config)?, BatchShape { sequences: 2, context: 16 });
    // A large ε keeps the update smooth where the gradient is near zero.
    let optimizer = Some(AdamW { epsilon: 1e-3, ..AdamW::default() });
    let spec = SessionSpec { batch, micro_batch: None, optimizer, seed: 5 };
    let windows: Vec<_> = (0..STEPS * batch.ids()).map(|index| combine(0, index as u32) % 40).collect();
    let start = State::fresh(model.initial_params(Init::default(), 0));
    let train = |devices: [&dyn Backend; 3]| {
        devices.into_iter().try_fold(start.clone(), |state, device| -> Result<State> {
            let mut session = device.open(&model, &spec)?;
            session.load(&state)?;
            ensure!(state.moments.is_none() || session.state()? == state, "loading a state changed it");
            session.train(&windows, &[0.004; STEPS])?;
            Ok(session.state()?)
        })
    };
    let (moved, stayed) = (train([&ReferenceDevice, gpu, &ReferenceDevice])?, train([&ReferenceDevice; 3])?);
    let distance = |from: &State| {
        from.params.iter().zip(&stayed.params).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt()
    };
    let share = distance(&moved) / distance(&start) / (4.0 * gpu.precision().unit_roundoff());
    ensure!(share <= 1.0, "the moved run's parameters are off by {share:.1} times what rounding explains");
    Ok(share)
}

fn steps() -> [Test; 3] {
    let step = |config: ModelConfig, sequences, micro_batch| Test::Step {
        config,
        batch: BatchShape { sequences, context: config.context },
        micro_batch,
    };
    let plain = ModelConfig { context: 32, vocab: 128, ..ModelConfig::of_width(32) };
    let ragged = ModelConfig { d_model: 21, d_mlp: 37, heads: 3, context: 19, vocab: 53, ..plain };
    [
        step(plain, 2, None),
        step(ModelConfig { positions: Positions::Learned, dropout: 0.1, ..ragged }, 5, Some(2)),
        step(
            ModelConfig { layers: 1, heads: 1, context: 72, vocab: 200, ..ModelConfig::of_width(64) },
            1,
            None,
        ),
    ]
}

impl Args {
    pub fn run(self) -> Result<()> {
        let gpu = super::first_gpu()?;
        let mut tests = Vec::new();
        for case in conformance::cases().into_iter().chain((0..self.random).map(Case::random)) {
            tests.push(Test::Operation(case, None));
            if matches!(case.operation, Operation::Linear { .. } | Operation::HeadLoss { .. }) {
                tests.extend(gpu.tiles().iter().map(|&tiles| Test::Operation(case, Some(tiles))));
            }
        }
        tests.extend(steps());
        tests.push(Test::MovedCheckpoint);
        tests.retain(|test| format!("{test:?}").contains(&self.only));
        ensure!(!tests.is_empty(), "no case's description holds `{}`", self.only);

        let (mut worst, mut failures) = (0f64, 0);
        for test in &tests {
            // Said first, so that the log of a crash ends with its case.
            eprintln!("case {test:?}");
            match test.run(&gpu) {
                Ok(share) => worst = worst.max(share),
                Err(error) => {
                    eprintln!("FAILED: {error:#}");
                    failures += 1;
                }
            }
        }
        ensure!(failures == 0, "{failures} of {} cases failed on {}", tests.len(), gpu.name());
        println!("{} cases pass; the worst error is {:.0}% of its tolerance", tests.len(), 100.0 * worst);
        Ok(())
    }
}
