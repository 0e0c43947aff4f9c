//! `scalelab bench`.

use std::time::Duration;

use scalelab_model::{ModelConfig, Positions, StepTimer, Transformer};
use scalelab_ops::{Error, Precision};
use serde::Serialize;

use crate::{device::DeviceArgs, exit::bad_input, output::Output};

/// Time the real training step: forward, backward, clipping and AdamW
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  scalelab bench --d-model 128 --d-mlp 512 --layers 4 --vocab 50257")]
pub struct Args {
    /// The model's width
    #[arg(long, default_value_t = 64)]
    d_model: usize,
    /// The MLP's hidden width
    #[arg(long, default_value_t = 256)]
    d_mlp: usize,
    /// Transformer blocks
    #[arg(long, default_value_t = 3)]
    layers: usize,
    /// Attention heads
    #[arg(long, default_value_t = 4)]
    heads: usize,
    /// Token ids
    #[arg(long, default_value_t = 2048)]
    vocab: usize,
    /// Tokens in a sequence
    #[arg(long, default_value_t = 64)]
    seq: usize,
    /// Sequences in a step
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    batch: u16,
    /// Use rotary positions instead of learned ones
    #[arg(long)]
    rotary: bool,
    /// How long to time for
    #[arg(long, default_value = "2", value_parser = seconds)]
    seconds: Duration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    device: DeviceArgs,
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

#[derive(Serialize)]
struct Outcome {
    tokens_per_s: f64,
    flops_per_s: f64,
    median_step_ms: f64,
    steps: usize,
    params: u64,
    first_loss: f32,
    last_loss: f32,
    device: String,
    precision: Precision,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Self { d_model, d_mlp, layers, heads, vocab, seq: context, .. } = self;
        let positions = if self.rotary { Positions::default() } else { Positions::Learned };
        let config = ModelConfig { d_model, d_mlp, layers, heads, context, vocab, positions, dropout: 0.0 };
        let model = Transformer::new(config).map_err(bad_input)?;
        let device = self.device.open()?.swap_remove(0);
        let mut timer = StepTimer::new(&*device, &model, self.batch.into()).map_err(|error| match error {
            Error::Device(_) => error.into(),
            _ => bad_input(error),
        })?;

        let timing = timer.measure(self.seconds)?;
        let tokens_per_s = f64::from(self.batch) * context as f64 / timing.seconds;
        let outcome = Outcome {
            tokens_per_s,
            flops_per_s: tokens_per_s * config.flops_per_token().all as f64,
            median_step_ms: 1e3 * timing.seconds,
            steps: timing.steps,
            params: config.params().all,
            first_loss: timing.first_loss,
            last_loss: timing.last_loss,
            device: device.name(),
            precision: device.precision(),
        };
        self.output.print(&outcome, || {
            let Outcome { flops_per_s, median_step_ms, steps, params, device, precision, .. } = &outcome;
            format!(
                "{tokens_per_s:.0} tokens/s, {:.0} GFLOP/s\n\
                 {params} parameters on {device} in {precision}: {median_step_ms:.3} ms a step, the median over {steps}",
                flops_per_s / 1e9
            )
        })
    }
}
