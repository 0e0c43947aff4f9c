//! Launches of the residual sum with dropout and LayerNorm.

use scalelab_ops::{Error, Norm, NormGradients, Result, dropout::Dropout};

use super::{
    CudaOps,
    buffers::{Acts, Batch, Flat, Stream, padded_row},
};
use crate::{
    driver::Address,
    kernel::{Launch, device_struct},
};

/// A row is held in registers, at most this many runs of four values a thread.
const MOST_VECTORS: usize = 8;
const MOST_LANES: usize = 256;

device_struct! {
    struct DropoutArgs { pass: Address, site: u32, threshold: u32, gain: f32, unused: i32 }
}
device_struct! {
    struct Args {
        residual: Address, branch: Address, gain: Address, bias: Address, sum: Address, normed: Address,
        dropout: DropoutArgs, tokens: i32, width: i32,
    }
}
device_struct! {
    struct BackwardArgs {
        sum: Address, d_normed: Address, gain: Address, d_stream: Address, d_branch: Address,
        d_gain: Address, d_bias: Address, dropout: DropoutArgs, tokens: i32, width: i32, from_above: i32, unused: i32,
    }
}

fn dropout_args(dropout: Option<(Dropout, &Batch)>) -> DropoutArgs {
    dropout.map_or_else(DropoutArgs::default, |(dropout, batch)| DropoutArgs {
        pass: batch.key.address,
        site: dropout.site,
        threshold: dropout.threshold(),
        gain: dropout.gain(),
        unused: 0,
    })
}

/// How threads share a row; see `norm.cuh`.
struct Sharing {
    lanes: usize,
    vectors: usize,
    threads: usize,
}

impl Sharing {
    fn of(width: usize) -> Result<Self> {
        let runs = padded_row(width) / 4;
        if runs > MOST_LANES * MOST_VECTORS {
            return Err(Error::Unsupported(format!(
                "a width of {width} is too large for the GPU's kernels, which take up to {}",
                4 * MOST_LANES * MOST_VECTORS
            )));
        }
        let lanes = if runs > 32 * MOST_VECTORS { MOST_LANES } else { runs.next_power_of_two().clamp(8, 32) };
        Ok(Self { lanes, vectors: runs.div_ceil(lanes), threads: lanes.max(128) })
    }

    fn blocks(&self, tokens: usize) -> usize {
        tokens.div_ceil(self.threads / self.lanes)
    }

    fn launch(&self, name: &'static str, args: impl bytemuck::Pod) -> Launch {
        Launch::new(name, self.threads, args).define("LANES", self.lanes).define("VECTORS", self.vectors)
    }
}

impl CudaOps {
    pub(super) fn normalize(
        &mut self,
        (params, norm): (&Flat, Norm),
        dropout: Option<(Dropout, &Batch)>,
        (residual, branch): (Option<&Stream>, &Acts),
        sum: &Stream,
        normed: &Acts,
    ) -> Result<()> {
        let (operation, tokens, width) = ("add_norm", sum.shape.tokens(), norm.gain.cols);
        let sharing = Sharing::of(width)?;
        let args = Args {
            residual: residual.map_or(Ok(0), |residual| residual.sized(operation, tokens, width))?,
            branch: branch.sized(operation, tokens, width)?,
            gain: params.at(norm.gain)?,
            bias: params.at(norm.bias)?,
            sum: sum.sized(operation, tokens, width)?,
            normed: normed.sized(operation, tokens, width)?,
            dropout: dropout_args(dropout),
            tokens: tokens as i32,
            width: width as i32,
        };
        self.queue.push(sharing.launch(operation, args).grid(sharing.blocks(tokens), 1).with_block_sum());
        Ok(())
    }

    pub(super) fn normalize_backward(
        &mut self,
        (params, norm): (&Flat, Norm),
        grads: &Flat,
        dropout: Option<(Dropout, &Batch)>,
        sum: &Stream,
        flow: NormGradients<'_, Self>,
    ) -> Result<()> {
        let (operation, tokens, width) = ("add_norm_backward", sum.shape.tokens(), norm.gain.cols);
        let sharing = Sharing::of(width)?;
        // One wave of blocks, of which fewer fit the more of a row each thread holds.
        let resident = [8, 5, 4, 3, 3, 2, 2, 2][sharing.vectors - 1] * 128 / sharing.threads;
        let blocks = sharing.blocks(tokens).min(resident * self.queue.target.multiprocessors);
        let [d_gain, d_bias] =
            self.partials([(grads.at(norm.gain)?, width, blocks), (grads.at(norm.bias)?, width, blocks)])?;
        let args = BackwardArgs {
            sum: sum.sized(operation, tokens, width)?,
            d_normed: flow.normed.sized(operation, tokens, width)?,
            gain: params.at(norm.gain)?,
            d_stream: flow.stream.sized(operation, tokens, width)?,
            d_branch: flow.branch.sized(operation, tokens, width)?,
            d_gain,
            d_bias,
            dropout: dropout_args(dropout),
            tokens: tokens as i32,
            width: width as i32,
            from_above: flow.from_above.into(),
            unused: 0,
        };
        self.queue.push(
            sharing.launch(operation, args).grid(blocks, 1).shared(16 * sharing.vectors * sharing.threads),
        );
        Ok(())
    }
}
