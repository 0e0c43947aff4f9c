//! Launches of attention and of rotary positions.

use scalelab_ops::{Attention, AttentionSaved, BatchShape, Error, Result};

use super::{
    CudaOps,
    buffers::Acts,
    mixing::{Footprint, MOST_FEATURES, ROWS, THREADS},
};
use crate::{
    driver::Address,
    kernel::{Launch, device_struct},
};

device_struct! {
    struct Args {
        qkv: Address, mixed: Address, log_sums: Address, turns: Address,
        context: i32, heads: i32, scale: f32, unused: i32,
    }
}
device_struct! {
    struct BackwardArgs { forward: Args, d_mixed: Address, d_qkv: Address, notes: Address }
}
device_struct! {
    struct RotaryArgs {
        qkv: Address, turns: Address, tokens: i32, context: i32, heads: i32, head_size: i32, direction: f32, unused: i32,
    }
}

impl CudaOps {
    fn attention_args(&mut self, attention: Attention, saved: &AttentionSaved<Self>) -> Result<Args> {
        let Attention { heads, head_size, .. } = attention;
        if head_size > MOST_FEATURES {
            return Err(Error::Unsupported(format!(
                "heads of {head_size} features are too large for the GPU's kernels, which take up to \
                 {MOST_FEATURES}: use more heads, or the CPU"
            )));
        }
        let (tokens, context) = (saved.qkv.shape.tokens(), saved.qkv.shape.context);
        Ok(Args {
            qkv: saved.qkv.sized("attention", tokens, 3 * heads * head_size)?,
            mixed: saved.mixed.sized("attention", tokens, heads * head_size)?,
            log_sums: saved.log_sums.sized("attention", tokens, heads)?,
            turns: self.turns(attention, context)?,
            context: context as i32,
            heads: heads as i32,
            scale: (head_size as f32).sqrt().recip(),
            unused: 0,
        })
    }

    /// The cosine and sine of each position's rotary angles, or null if nothing turns.
    fn turns(&mut self, attention: Attention, context: usize) -> Result<Address> {
        let pairs = attention.head_size / 2;
        let Some(base) = attention.rotary_base.filter(|_| pairs > 0) else {
            return Ok(0);
        };
        let key = (base.to_bits(), pairs, context);
        if !self.turns.contains_key(&key) {
            let angles = (0..context * pairs).map(|i| attention.rotary_angle(i / pairs, i % pairs));
            let table: Vec<_> = angles.map(|angle| [angle.cos() as f32, angle.sin() as f32]).collect();
            self.turns.insert(key, self.queue.constant(&table)?);
        }
        Ok(self.turns[&key])
    }

    fn rotate(
        &mut self,
        attention: Attention,
        shape: BatchShape,
        qkv: Address,
        turns: Address,
        direction: f32,
    ) {
        let pairs = attention.head_size / 2;
        let vector: usize = if attention.head_size.is_multiple_of(16) { 8 } else { 1 };
        let args = RotaryArgs {
            qkv,
            turns,
            tokens: shape.tokens() as i32,
            context: shape.context as i32,
            heads: attention.heads as i32,
            head_size: attention.head_size as i32,
            direction,
            unused: 0,
        };
        let threads = shape.tokens() * 2 * attention.heads * pairs / vector;
        self.queue.push(Launch::new("rotary", 256, args).define("VECTOR", vector).covering(threads));
    }

    pub(super) fn attend(&mut self, attention: Attention, saved: &AttentionSaved<Self>) -> Result<()> {
        let (mut args, shape) = (self.attention_args(attention, saved)?, saved.qkv.shape);
        if args.turns != 0 && shape.context > ROWS {
            self.rotate(attention, shape, args.qkv, std::mem::take(&mut args.turns), 1.0);
        }
        let launch = Launch::new("attention", THREADS, args)
            .grid(shape.sequences * attention.heads, shape.context.div_ceil(ROWS));
        let footprint =
            Footprint { features: attention.head_size, own: 1, streamed: 2, stages: 2, blocks: [4, 2] };
        self.queue.push(footprint.apply(self.queue.target, launch));
        Ok(())
    }

    pub(super) fn attend_backward(
        &mut self,
        attention: Attention,
        saved: &AttentionSaved<Self>,
        d_mixed: &Acts,
        d_qkv: &Acts,
    ) -> Result<()> {
        let (forward, shape) = (self.attention_args(attention, saved)?, saved.qkv.shape);
        let (heads, tiles) = (shape.sequences * attention.heads, shape.context.div_ceil(ROWS));
        let args = BackwardArgs {
            forward,
            d_mixed: d_mixed.sized("attention_backward", shape.tokens(), saved.mixed.width)?,
            d_qkv: d_qkv.sized("attention_backward", shape.tokens(), saved.qkv.width)?,
            notes: self.queue.scratch::<[f32; 2]>("attention's notes", [0; 2], heads * tiles * ROWS)?,
        };
        let parts: &[_] = if tiles == 1 { &[(true, true)] } else { &[(true, false), (false, true)] };
        for &(queries, keys) in parts {
            let launch = Launch::new("attention_backward", THREADS, args)
                .define("QUERIES", queries)
                .define("KEYS", keys);
            let footprint =
                Footprint { features: attention.head_size, own: 2, streamed: 2, stages: 2, blocks: [3, 2] };
            self.queue.push(footprint.apply(self.queue.target, launch.grid(heads, tiles)));
        }
        if forward.turns != 0 && !attention.head_size.is_multiple_of(16) {
            self.rotate(attention, shape, args.d_qkv, forward.turns, -1.0);
        }
        Ok(())
    }
}
