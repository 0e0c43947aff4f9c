//! The shape of a transformer.

use scalelab_ops::Attention;
use serde::{Deserialize, Serialize};

/// How a model knows where a token stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Positions {
    /// Queries and keys turn by an angle that grows with position.
    Rotary {
        /// The slowest pair of features turns by about `1 / base` radians a token.
        base: f64,
    },
    /// A trained table, added to the token embeddings as in GPT-2.
    Learned,
}

impl Default for Positions {
    fn default() -> Self {
        Self::Rotary { base: 1000.0 }
    }
}

/// Everything that fixes a model but its weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    /// The width of the residual stream.
    pub d_model: usize,
    /// The MLP's hidden width.
    pub d_mlp: usize,
    /// The number of blocks.
    pub layers: usize,
    /// Attention heads in each block; they divide `d_model`.
    pub heads: usize,
    /// The length of the sequences it is trained on, and with learned positions the longest it takes.
    pub context: usize,
    /// The number of token ids.
    pub vocab: usize,
    /// How positions are encoded.
    pub positions: Positions,
    /// In training, the probability of dropping a value of the embedding or of a residual branch.
    pub dropout: f32,
}

/// Why a [`ModelConfig`] describes no model.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ConfigError {
    /// A size is zero or past its limit.
    #[error("{name} is {value}, but must be from 1 to {limit}")]
    Size {
        /// The field.
        name: &'static str,
        /// Its value.
        value: usize,
        /// The largest value allowed.
        limit: usize,
    },
    /// The heads cannot share the width equally.
    #[error("{heads} heads do not divide a width of {d_model}")]
    Heads {
        /// The width.
        d_model: usize,
        /// The number of heads.
        heads: usize,
    },
    /// The dropout rate is not a probability below 1.
    #[error("dropout is {0}, but must be at least 0 and below 1")]
    Dropout(f32),
    /// The rotary base is not a finite number of at least 1.
    #[error("the rotary base is {0}, but must be a finite number of at least 1")]
    RotaryBase(f64),
}

impl ModelConfig {
    /// The default family's model of this width: two layers, an MLP four times as wide, the most heads
    /// that each have at least 16 features, rotary positions, a context of 64 and 512 tokens.
    pub fn of_width(d_model: usize) -> Self {
        let most_heads = (d_model / 16).min(Self::MAX_WIDTH);
        Self {
            d_model,
            d_mlp: d_model.saturating_mul(4),
            layers: 2,
            heads: (1..=most_heads).rfind(|&heads| d_model.is_multiple_of(heads)).unwrap_or(1),
            context: 64,
            vocab: 512,
            positions: Positions::default(),
            dropout: 0.0,
        }
    }

    // The limits lie far above any real model, and keep every count within 64 bits.
    const MAX_WIDTH: usize = 1 << 17;

    /// Fails unless this describes a model. The counts are only meaningful if it does.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let sizes = [
            ("d_model", self.d_model, Self::MAX_WIDTH),
            ("d_mlp", self.d_mlp, 8 * Self::MAX_WIDTH),
            ("layers", self.layers, 1 << 10),
            ("heads", self.heads, Self::MAX_WIDTH),
            ("context", self.context, 1 << 20),
            ("vocab", self.vocab, 1 << 24),
        ];
        if let Some((name, value, limit)) = sizes.into_iter().find(|size| !(1..=size.2).contains(&size.1)) {
            return Err(ConfigError::Size { name, value, limit });
        }
        if !self.d_model.is_multiple_of(self.heads) {
            return Err(ConfigError::Heads { d_model: self.d_model, heads: self.heads });
        }
        if !(0.0..1.0).contains(&self.dropout) {
            return Err(ConfigError::Dropout(self.dropout));
        }
        match self.positions {
            Positions::Rotary { base } if !(1.0..f64::INFINITY).contains(&base) => {
                Err(ConfigError::RotaryBase(base))
            }
            _ => Ok(()),
        }
    }

    /// The attention of each block.
    pub fn attention(&self) -> Attention {
        let rotary_base = match self.positions {
            Positions::Rotary { base } => Some(base),
            Positions::Learned => None,
        };
        Attention { heads: self.heads, head_size: self.d_model / self.heads, rotary_base }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_family_has_heads_of_at_least_sixteen() {
        let heads = [8, 16, 24, 32, 48, 56, 128, 200].map(|width| ModelConfig::of_width(width).heads);
        assert_eq!(heads, [1, 1, 1, 2, 3, 2, 8, 10]);
    }

    #[test]
    fn each_fault_is_named() {
        let good = ModelConfig::of_width(32);
        let fault = |config: ModelConfig| config.validate().unwrap_err().to_string();
        assert_eq!(good.validate(), Ok(()));
        assert_eq!(fault(ModelConfig { heads: 5, ..good }), "5 heads do not divide a width of 32");
        assert!(fault(ModelConfig { heads: 0, ..good }).starts_with("heads is 0"));
        assert!(fault(ModelConfig::of_width(usize::MAX)).starts_with("d_model is"));
        assert!(fault(ModelConfig { dropout: f32::NAN, ..good }).starts_with("dropout"));
        assert!(fault(ModelConfig { positions: Positions::Rotary { base: 0.0 }, ..good }).contains("base"));
    }
}
