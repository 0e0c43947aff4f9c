//! The output head with its loss. A narrow model's logits never leave registers (`head.cuh`).
//! A wide model's are formed for one chunk of tokens at a time, and overwritten by their gradient.

use scalelab_ops::Result;

use super::{
    CudaOps,
    buffers::{Batch, Bf16, View},
    matmul::{Backward, Forward},
    mixing::{Footprint, MOST_FEATURES, ROWS, THREADS},
    partials::parts_of,
};
use crate::{
    driver::Address,
    kernel::{Launch, device_struct},
};

const CHUNK_TOKENS: usize = 4096;
const CHUNK_BYTES: usize = 512 << 20;

device_struct! {
    struct NarrowArgs {
        input: Address, table: Address, targets: Address, losses: Address, slice_sums: Address,
        slice_mixtures: Address, notes: Address, d_input: Address, d_table: Address,
        tokens: i32, vocabulary: i32, width: i32, slices: i32, slice_tiles: i32, splits: i32, split_tiles: i32,
        scale: f32,
    }
}
device_struct! {
    struct LossArgs {
        logits: Address, targets: Address, losses: Address,
        vocabulary: i32, stride: i32, cached: i32, gradient: i32, scale: f32, unused: i32,
    }
}

/// Where the head's gradients go.
#[derive(Clone, Copy, Debug)]
pub(super) struct HeadGradient {
    pub d_table: Address,
    pub d_input: View,
    pub scale: f32,
}

impl CudaOps {
    pub(super) fn score(
        &mut self,
        table: View,
        input: View,
        batch: &Batch,
        gradient: Option<HeadGradient>,
    ) -> Result<()> {
        if table.columns <= MOST_FEATURES {
            self.score_narrow(table, input, batch, gradient)
        } else {
            self.score_wide(table, input, batch, gradient)
        }
    }

    fn score_narrow(
        &mut self,
        table: View,
        input: View,
        batch: &Batch,
        gradient: Option<HeadGradient>,
    ) -> Result<()> {
        let (tokens, vocabulary, width) = (input.rows, table.rows, table.columns);
        let features = width.next_multiple_of(16);
        let (token_tiles, table_tiles) = (tokens.div_ceil(ROWS), vocabulary.div_ceil(ROWS));
        let target = self.queue.target;
        let footprint = Footprint { features, own: 1, streamed: 1, stages: 3, blocks: [4, 3] };
        // Cuts a stream of `long` tiles into runs, until the blocks for `own` tiles fill the GPU once.
        let room = footprint.resident(target) * target.multiprocessors;
        let cut = |long: usize, own: usize| {
            let run = long.div_ceil((room / own).max(1)).max(2);
            (long.div_ceil(run), run)
        };
        let ((slices, slice_tiles), (splits, split_tiles)) =
            (cut(table_tiles, token_tiles), cut(token_tiles, table_tiles));

        let (targets, losses) = batch.scoring(0);
        let mut args = NarrowArgs {
            input: input.address,
            table: table.address,
            targets,
            losses,
            slice_sums: self.queue.scratch::<[f32; 2]>("the slices' sums", [0; 2], slices * tokens)?,
            tokens: tokens as i32,
            vocabulary: vocabulary as i32,
            width: width as i32,
            slices: slices as i32,
            slice_tiles: slice_tiles as i32,
            splits: splits as i32,
            split_tiles: split_tiles as i32,
            ..NarrowArgs::default()
        };
        if let Some(HeadGradient { d_table, d_input, scale }) = gradient {
            args.slice_mixtures =
                self.queue.scratch::<f32>("the slices' mixtures", [0; 2], slices * tokens * features)?;
            args.notes = self.queue.scratch::<[f32; 2]>("the head's notes", [0; 2], token_tiles * ROWS)?;
            [args.d_table] = self.partials([(d_table, vocabulary * width, parts_of(splits))])?;
            (args.d_input, args.scale) = (d_input.address, scale);
        }

        let scores = Launch::new("head_scores", THREADS, args).define("GRADIENT", gradient.is_some());
        self.queue.push(footprint.apply(target, scores.grid(token_tiles, slices)));
        self.queue.push(Launch::new("head_merge", 256, args).covering(32 * token_tiles * ROWS));
        if gradient.is_some() {
            let launch = Launch::new("head_table_gradient", THREADS, args).grid(table_tiles, splits);
            self.queue.push(footprint.apply(target, launch));
        }
        Ok(())
    }

    fn score_wide(
        &mut self,
        table: View,
        input: View,
        batch: &Batch,
        gradient: Option<HeadGradient>,
    ) -> Result<()> {
        let (tokens, vocabulary) = (input.rows, table.rows);
        // Rows start on whole cache lines.
        let stride = vocabulary.next_multiple_of(64);
        // Forced tiles get short chunks, so that small tests still have several.
        let most =
            if self.forced.is_some() { 64 } else { (CHUNK_BYTES / (2 * stride)).clamp(1, CHUNK_TOKENS) };
        let chunk = tokens.div_ceil(tokens.div_ceil(most)).next_multiple_of(256).min(most).min(tokens);
        let address = self.queue.scratch::<Bf16>("logits", [0; 2], chunk * stride)?;
        let cached = vocabulary.div_ceil(8).min(6 << 10);

        for first in (0..tokens).step_by(chunk) {
            let rows = chunk.min(tokens - first);
            let (input, logits) =
                (input.slice(first, rows), View { address, rows, columns: vocabulary, stride });
            self.multiply(Forward { input, weight: table, out: logits, bias: 0, slope: 0, f16_out: true })?;

            let (targets, losses) = batch.scoring(first);
            let args = LossArgs {
                logits: address,
                targets,
                losses,
                vocabulary: vocabulary as i32,
                stride: stride as i32,
                cached: cached as i32,
                gradient: gradient.is_some().into(),
                scale: gradient.map_or(0.0, |gradient| gradient.scale),
                unused: 0,
            };
            let threads = if cached > 2048 { 512 } else { 128 };
            self.queue.push(
                Launch::new("cross_entropy", threads, args)
                    .grid(rows, 1)
                    .shared(16 * cached)
                    .with_block_sum(),
            );

            if let Some(HeadGradient { d_table, d_input, .. }) = gradient {
                let d_input = d_input.slice(first, rows);
                self.multiply_backward(Backward {
                    input,
                    weight: table,
                    d_out: logits,
                    d_input,
                    slope: 0,
                    d_weight: d_table,
                    d_bias: 0,
                })?;
            }
        }
        Ok(())
    }
}
