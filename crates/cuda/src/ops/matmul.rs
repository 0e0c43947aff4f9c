//! Matrix products: the choice of tiles, and the launches that every GPU can run.

use scalelab_ops::Result;

use super::{CudaOps, buffers::View, partials::parts_of};
use crate::{
    Target,
    driver::Address,
    kernel::{Launch, device_struct},
};

/// How far a pipeline stage advances along the sum.
pub(super) const DEPTH: usize = 64;
/// Hopper's kernel costs more to start, and pays from about this many multiplications on.
const HOPPER_PRODUCTS: usize = 512 << 20;
/// Shorter splits of a weight's gradient cost more to add up than they save.
const SHORTEST_SPLIT: usize = 256;

/// The part of a matrix product that one block forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tiles {
    /// 32 by 32, on `mma.sync`.
    Small,
    /// 64 by 64, on `mma.sync`.
    Medium,
    /// 128 by 128, on `mma.sync`.
    Large,
    /// 128 by 128, on Hopper's `wgmma`.
    Hopper128,
    /// 128 by 192, on Hopper's `wgmma`.
    Hopper192,
    /// 128 by 256, on Hopper's `wgmma`.
    Hopper256,
}

impl Tiles {
    pub(super) const HOPPER: [Self; 3] = [Self::Hopper256, Self::Hopper192, Self::Hopper128];

    /// Those that a GPU can run.
    pub(crate) fn of(target: Target) -> Vec<Self> {
        let hopper = Self::HOPPER.into_iter().filter(|_| target.is_hopper());
        [Self::Small, Self::Medium, Self::Large].into_iter().chain(hopper).collect()
    }

    pub(super) fn width(self) -> usize {
        match self {
            Self::Small => 32,
            Self::Medium => 64,
            Self::Large | Self::Hopper128 => 128,
            Self::Hopper192 => 192,
            Self::Hopper256 => 256,
        }
    }

    fn count(self, rows: usize, columns: usize) -> usize {
        rows.div_ceil(self.width()) * columns.div_ceil(self.width())
    }

    /// Shared memory is asked for only as far as a sum of `length` fills the ring.
    fn launch(self, name: &'static str, args: impl bytemuck::Pod, blocks: usize, length: usize) -> Launch {
        let (threads, stages) = if self == Self::Large { (256, 3) } else { (128, 4usize) };
        let shared = stages.min(length.div_ceil(DEPTH)) * 4 * self.width() * DEPTH;
        Launch::new(name, threads, args)
            .define("TILE", self.width())
            .define("STAGES", stages)
            .grid(blocks, 1)
            .shared(shared)
    }
}

device_struct! {
    /// See `product.cuh`.
    pub(super) struct Product {
        a: Address, b: Address, out: Address, bias: Address, slope: Address, column_sums: Address,
        m: i32, n: i32, k: i32, a_stride: i32, b_stride: i32, out_stride: i32,
        split_length: i32, splits: i32, f16_out: i32, unused: i32,
    }
}

device_struct! {
    struct BackwardArgs { weights: Product, inputs: Product, weight_blocks: i32, unused: i32 }
}

impl Product {
    fn new(a: View, b: View, out: View, k: usize) -> Self {
        Self {
            a: a.address,
            b: b.address,
            out: out.address,
            m: out.rows as i32,
            n: out.columns as i32,
            k: k as i32,
            a_stride: a.stride as i32,
            b_stride: b.stride as i32,
            out_stride: out.stride as i32,
            split_length: k.next_multiple_of(DEPTH) as i32,
            splits: 1,
            ..Self::default()
        }
    }
}

/// `out = input·weightᵀ + bias`. The bias and the GELU's slope may be null.
#[derive(Clone, Copy, Debug)]
pub(super) struct Forward {
    pub input: View,
    pub weight: View,
    pub out: View,
    pub bias: Address,
    pub slope: Address,
    pub f16_out: bool,
}

impl Forward {
    pub fn product(&self) -> Product {
        let product = Product::new(self.input, self.weight, self.out, self.input.columns);
        Product { bias: self.bias, slope: self.slope, f16_out: self.f16_out.into(), ..product }
    }
}

/// `d_input = d_out·weight` times `slope`, `d_weight += d_outᵀ·input` and `d_bias += Σ d_out`.
/// The slope and the bias's gradient may be null.
#[derive(Clone, Copy, Debug)]
pub(super) struct Backward {
    pub input: View,
    pub weight: View,
    pub d_out: View,
    pub d_input: View,
    pub slope: Address,
    pub d_weight: Address,
    pub d_bias: Address,
}

impl Backward {
    pub fn input_product(&self) -> Product {
        Product { slope: self.slope, ..Product::new(self.d_out, self.weight, self.d_input, self.weight.rows) }
    }
}

impl CudaOps {
    /// The largest `mma.sync` tiles of which a `rows` by `columns` result has enough to fill the GPU,
    /// or `None` for Hopper's.
    fn portable_tiles(&self, rows: usize, columns: usize, length: usize) -> Option<Tiles> {
        let target = self.queue.target;
        if let Some(tiles) = self.forced {
            return (!Tiles::HOPPER.contains(&tiles)).then_some(tiles);
        }
        if target.is_hopper() && columns >= 128 && rows * columns * length >= HOPPER_PRODUCTS {
            return None;
        }
        let fills = |tiles: Tiles, percent: usize| {
            columns > tiles.width() / 2
                && 100 * tiles.count(rows, columns) >= percent * target.multiprocessors
        };
        let mut choices = [(Tiles::Large, 200), (Tiles::Medium, 70)].into_iter();
        Some(choices.find(|&(tiles, percent)| fills(tiles, percent)).map_or(Tiles::Small, |(tiles, _)| tiles))
    }

    pub(super) fn multiply(&mut self, job: Forward) -> Result<()> {
        let (tokens, outputs, inputs) = (job.out.rows, job.out.columns, job.input.columns);
        let Some(tiles) = self.portable_tiles(tokens, outputs, inputs) else {
            return self.multiply_on_hopper(job);
        };
        self.queue.push(tiles.launch("matmul", job.product(), tiles.count(tokens, outputs), inputs));
        Ok(())
    }

    pub(super) fn multiply_backward(&mut self, job: Backward) -> Result<()> {
        let (tokens, outputs, inputs) = (job.input.rows, job.weight.rows, job.weight.columns);
        // The two products are as much work as one with twice the rows.
        let Some(tiles) = self.portable_tiles(2 * tokens, inputs, outputs) else {
            return self.multiply_backward_on_hopper(job);
        };
        // A split need be no shorter than the input gradient's sum beside it, nor than fills the GPU twice.
        let weight_tiles = tiles.count(outputs, inputs);
        let most_splits = (2 * self.queue.target.multiprocessors).div_ceil(weight_tiles);
        let length =
            tokens.div_ceil(most_splits).max(outputs).max(SHORTEST_SPLIT).min(tokens).next_multiple_of(DEPTH);
        let splits = tokens.div_ceil(length);
        let args = BackwardArgs {
            weights: self.weight_product(&job, length, parts_of(splits))?,
            inputs: job.input_product(),
            weight_blocks: (weight_tiles * splits) as i32,
            unused: 0,
        };
        let blocks = weight_tiles * splits + tiles.count(tokens, inputs);
        self.queue.push(tiles.launch("matmul_backward", args, blocks, length.max(outputs)));
        Ok(())
    }

    /// The weight's gradient, in splits of `split_length` tokens.
    pub(super) fn weight_product(
        &mut self,
        job: &Backward,
        split_length: usize,
        bias_parts: usize,
    ) -> Result<Product> {
        let (tokens, outputs, inputs) = (job.input.rows, job.weight.rows, job.weight.columns);
        let splits = tokens.div_ceil(split_length);
        let [out, column_sums] = self.partials([
            (job.d_weight, outputs * inputs, parts_of(splits)),
            (job.d_bias, outputs, bias_parts),
        ])?;
        let product = Product::new(job.d_out, job.input, job.weight, tokens);
        Ok(Product { out, column_sums, split_length: split_length as i32, splits: splits as i32, ..product })
    }
}
