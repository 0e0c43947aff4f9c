//! Parameter and FLOP counts. Papers count differently, and the choice moves a scaling law's exponents.

use serde::{Deserialize, Serialize};

use crate::{ModelConfig, Positions};

/// One quantity under each convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// The blocks' weight matrices alone, as in Kaplan et al.
    pub body: u64,
    /// The body and the output head: the default, after Porian et al.
    pub body_head: u64,
    /// Everything.
    pub all: u64,
}

impl ModelConfig {
    /// The number of parameters. `all` adds biases, LayerNorms and learned positions; the token table is
    /// the head, so it counts once.
    pub fn params(&self) -> Counts {
        let [width, mlp, layers, context, vocab] =
            [self.d_model, self.d_mlp, self.layers, self.context, self.vocab].map(|size| size as u64);
        let body = 2 * width * layers * (2 * width + mlp);
        let body_head = body + width * vocab;
        let biases = layers * (5 * width + mlp);
        let norms = (2 * layers + 1) * 2 * width;
        let positions = if self.positions == Positions::Learned { context * width } else { 0 };
        Counts { body, body_head, all: body_head + biases + norms + positions }
    }

    /// The FLOPs of matrix products in training on one token, forward and backward: 6N for `body` and
    /// `body_head`, while `all` adds causal attention's `6·layers·context·d_model`.
    pub fn flops_per_token(&self) -> Counts {
        let params = self.params();
        let attention = self.layers as u64 * self.context as u64 * self.d_model as u64;
        Counts {
            body: 6 * params.body,
            body_head: 6 * params.body_head,
            all: 6 * (params.body_head + attention),
        }
    }
}

#[cfg(test)]
mod tests {
    use scalelab_ops::Network;

    use super::*;
    use crate::Transformer;

    #[test]
    fn gpt2_small_has_its_published_size() {
        let gpt2 = ModelConfig {
            layers: 12,
            heads: 12,
            context: 1024,
            vocab: 50257,
            positions: Positions::Learned,
            ..ModelConfig::of_width(768)
        };
        assert_eq!(gpt2.params().all, 124_439_808);
        assert_eq!(gpt2.params().body, 12 * 12 * 768 * 768);
        let forward = 2 * 12 * 12 * 768 * 768 + 2 * 12 * 1024 * 768 + 2 * 768 * 50257;
        assert_eq!(gpt2.flops_per_token().all, 3 * forward);
    }

    #[test]
    fn all_counts_every_tensor() {
        for positions in [Positions::Learned, Positions::default()] {
            let config =
                ModelConfig { d_mlp: 37, layers: 3, vocab: 101, positions, ..ModelConfig::of_width(22) };
            let model = Transformer::new(config).unwrap();
            let stored: usize =
                model.layout().tensors().iter().map(|tensor| tensor.matrix.range().len()).sum();
            assert_eq!(config.params().all, stored as u64);
        }
    }
}
