//! A fresh model's weights.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use scalelab_ops::{Matrix, Network};
use serde::{Deserialize, Serialize};

use crate::Transformer;

/// The standard deviation of a fresh model's matrices. The two that write to the residual stream are
/// further divided by `√(2·layers)`; biases start at 0 and gains at 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Init {
    /// This number over the root of the matrix's inputs. The tables count `d_model` inputs.
    FanIn(f64),
    /// This number at any width; GPT-2 has 0.02.
    Fixed(f64),
}

impl Default for Init {
    fn default() -> Self {
        Self::FanIn(0.5)
    }
}

impl Transformer {
    /// Draws parameters, the same on every machine for one seed.
    pub fn initial_params(&self, init: Init, seed: u64) -> Vec<f32> {
        let mut params = vec![0.0; self.layout().len()];
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut draw = |matrix: Matrix, shrink: f64| {
            let deviation = match init {
                Init::FanIn(scale) => scale / (matrix.cols as f64).sqrt(),
                Init::Fixed(deviation) => deviation,
            };
            params[matrix.range()]
                .fill_with(|| (rng.sample::<f64, _>(StandardNormal) * deviation / shrink) as f32);
        };
        let residual_shrink = (2.0 * self.blocks.len() as f64).sqrt();
        draw(self.embedding.tokens, 1.0);
        for block in &self.blocks {
            draw(block.qkv.weight, 1.0);
            draw(block.attention_out.weight, residual_shrink);
            draw(block.mlp_in.weight, 1.0);
            draw(block.mlp_out.weight, residual_shrink);
        }
        // Drawn last, so that one seed gives both kinds of positions the same other weights.
        if let Some(positions) = self.embedding.positions {
            draw(positions, 1.0);
        }
        let norms = self.blocks.iter().flat_map(|block| [block.attention_norm, block.mlp_norm]);
        for norm in norms.chain([self.final_norm]) {
            params[norm.gain.range()].fill(1.0);
        }
        params
    }
}
