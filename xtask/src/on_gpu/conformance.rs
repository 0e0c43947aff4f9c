//! Holds a GPU to the f64 reference: every operation with every size of tile, then whole steps.

use anyhow::{Result, ensure};
use scalelab_cuda::{Gpu, Tiles};
use scalelab_model::{Backend, ModelConfig, Positions, Transformer, compare_step};
use scalelab_ops::{
    Attention, BatchShape,
    conformance::{self, Case, Operation},
    reference::ReferenceDevice,
};

use super::sessions;

/// Run the back-end conformance suite on the first GPU
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cargo xtask conformance --random 100")]
pub struct Args {
    /// Also run this many cases of random sizes
    #[arg(long, default_value_t = 0)]
    random: u64,
    /// Run a few large cases instead; they take minutes on the emulator
    #[arg(long, conflicts_with = "random")]
    large: bool,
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
    RegroupedSteps,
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
            Self::MovedCheckpoint => sessions::move_checkpoint(gpu),
            Self::RegroupedSteps => sessions::regroup_steps(gpu),
        }
    }
}

fn case(sequences: usize, context: usize, operation: Operation) -> Case {
    Case { shape: BatchShape { sequences, context }, operation }
}

fn attend(heads: usize, head_size: usize, rotary: bool) -> Operation {
    let attention = Attention { heads, head_size, rotary_base: rotary.then_some(1000.0) };
    Operation::Attention { attention, sharpness: 1.0 }
}

fn head(vocabulary: usize, width: usize) -> Operation {
    Operation::HeadLoss { vocabulary, width, sharpness: 1.0 }
}

fn norm(width: usize) -> Operation {
    Operation::AddNorm { width, residual: true, dropout: true }
}

/// Sizes at which the kernels change shape, and that the common suite does not reach.
fn boundaries() -> [Case; 4] {
    [
        case(1, 5, norm(2050)),
        case(1, 64, attend(1, 64, true)),
        case(1, 130, attend(2, 32, true)),
        case(1, 70, head(130, 128)),
    ]
}

/// Sizes that wrap pipelines many times, and cut the logits into chunks.
fn large() -> [Case; 14] {
    [
        case(2, 700, attend(3, 64, true)),
        case(2, 300, attend(2, 96, true)),
        case(2, 300, attend(2, 48, false)),
        case(1, 500, attend(2, 128, false)),
        case(1, 200, attend(2, 50, true)),
        case(8, 128, head(9001, 128)),
        case(8, 128, head(9001, 48)),
        case(1, 100, head(50_257, 192)),
        case(5, 1000, head(1001, 200)),
        case(9, 1000, Operation::Embed { vocabulary: 30, width: 300, positions: true }),
        case(9, 1000, norm(768)),
        case(3, 100, norm(2050)),
        case(4, 1000, Operation::Linear { inputs: 384, outputs: 776, gelu: true }),
        case(3, 333, Operation::Linear { inputs: 520, outputs: 600, gelu: true }),
    ]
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
    fn tests(&self, gpu: &Gpu) -> Vec<Test> {
        let with_each_tile = |case: Case| {
            let multiplies = matches!(case.operation, Operation::Linear { .. } | Operation::HeadLoss { .. });
            let forced = gpu.tiles().into_iter().filter(move |_| multiplies).map(Some);
            std::iter::once(None).chain(forced).map(move |tiles| Test::Operation(case, tiles))
        };
        if self.large {
            // The reference is slow, so only the smallest product meets every tile.
            let [others @ .., last] = large();
            return others
                .map(|case| Test::Operation(case, None))
                .into_iter()
                .chain(with_each_tile(last))
                .collect();
        }
        let cases =
            conformance::cases().into_iter().chain(boundaries()).chain((0..self.random).map(Case::random));
        cases
            .flat_map(with_each_tile)
            .chain(steps())
            .chain([Test::MovedCheckpoint, Test::RegroupedSteps])
            .collect()
    }

    pub fn run(self) -> Result<()> {
        let gpu = super::first_gpu()?;
        let mut tests = self.tests(&gpu);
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
