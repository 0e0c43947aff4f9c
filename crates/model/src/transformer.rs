//! Where each of a transformer's parameters lies.

use scalelab_ops::{
    BatchShape, Embedding, Error, Linear, Mode, Network, Norm, Ops, ParamLayout, Result, Role, Workspace,
};

use crate::{ConfigError, ModelConfig, Positions, pass::Pass};

/// The parameters of one block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub attention_norm: Norm,
    pub qkv: Linear,
    pub attention_out: Linear,
    pub mlp_norm: Norm,
    pub mlp_in: Linear,
    pub mlp_out: Linear,
}

/// A model's structure, without its weights.
///
/// Tensors have GPT-2's names (`wte.weight`, `wpe.weight`, `h.0.ln_1.weight`, `h.0.attn.c_attn.bias`,
/// `h.0.attn.c_proj`, `h.0.ln_2`, `h.0.mlp.c_fc`, `h.0.mlp.c_proj`, `ln_f`), but a layer's weight is
/// `[outputs, inputs]` as in PyTorch's `Linear`: the transpose of GPT-2's own files.
#[derive(Clone, Debug)]
pub struct Transformer {
    config: ModelConfig,
    layout: ParamLayout,
    pub(crate) embedding: Embedding,
    pub(crate) blocks: Vec<Block>,
    pub(crate) final_norm: Norm,
}

impl Transformer {
    /// Lays out a model. It allocates no weights, so it is cheap at any size.
    pub fn new(config: ModelConfig) -> std::result::Result<Self, ConfigError> {
        config.validate()?;
        let (width, mlp) = (config.d_model, config.d_mlp);
        let mut layout = ParamLayout::default();
        let embedding = Embedding {
            tokens: layout.push("wte.weight", Role::Product, config.vocab, width),
            positions: (config.positions == Positions::Learned)
                .then(|| layout.push("wpe.weight", Role::Lookup, config.context, width)),
        };
        let blocks = (0..config.layers)
            .map(|layer| Block {
                attention_norm: layout.push_norm(&format!("h.{layer}.ln_1"), width),
                qkv: layout.push_linear(&format!("h.{layer}.attn.c_attn"), width, 3 * width),
                attention_out: layout.push_linear(&format!("h.{layer}.attn.c_proj"), width, width),
                mlp_norm: layout.push_norm(&format!("h.{layer}.ln_2"), width),
                mlp_in: layout.push_linear(&format!("h.{layer}.mlp.c_fc"), width, mlp),
                mlp_out: layout.push_linear(&format!("h.{layer}.mlp.c_proj"), mlp, width),
            })
            .collect();
        let final_norm = layout.push_norm("ln_f", width);
        Ok(Self { config, layout, embedding, blocks, final_norm })
    }

    /// Its shape.
    pub fn config(&self) -> &ModelConfig {
        &self.config
    }
}

impl Network for Transformer {
    fn layout(&self) -> &ParamLayout {
        &self.layout
    }

    fn vocabulary(&self) -> usize {
        self.config.vocab
    }

    fn workspace_widths(&self, mode: Mode) -> (usize, usize) {
        crate::pass::widths(&self.config, mode)
    }

    fn workspace<O: Ops>(&self, ops: &mut O, shape: BatchShape, mode: Mode) -> Result<Box<dyn Workspace<O>>> {
        if self.embedding.positions.is_some() && shape.context > self.config.context {
            return Err(Error::Mismatch {
                operation: "open",
                expected: format!("a context within the model's {} learned positions", self.config.context),
                got: shape.context.to_string(),
            });
        }
        Ok(Box::new(Pass::new(self.clone(), ops, shape, mode)?))
    }
}
