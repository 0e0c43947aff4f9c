//! A decoder-only transformer with a manual backward pass, written once for every back end.
//!
//! The block is GPT-2's: pre-LayerNorm, biases, tanh GELU and tied embeddings, with rotary or
//! learned positions. This example trains one on the f64 reference; `scalelab-cpu` and
//! `scalelab-cuda` provide the fast devices.
//!
//! ```
//! use scalelab_model::{Backend, Init, ModelConfig, Transformer};
//! use scalelab_ops::{AdamW, BatchShape, SessionSpec, State, reference::ReferenceDevice};
//!
//! let model = Transformer::new(ModelConfig { context: 4, vocab: 3, ..ModelConfig::of_width(8) })?;
//! let batch = BatchShape { sequences: 1, context: 4 };
//! let spec = SessionSpec { batch, micro_batch: None, optimizer: Some(AdamW::default()), seed: 0 };
//! let mut session = ReferenceDevice.open(&model, &spec)?;
//! session.load(&State::fresh(model.initial_params(Init::default(), 0)))?;
//!
//! let steps = session.train(&[0, 1, 2, 0, 1].repeat(20), &[0.02; 20])?;
//! assert!(steps[19].loss < 0.5 * steps[0].loss);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
mod compare;
mod config;
mod counts;
mod init;
mod pass;
mod timing;
mod transformer;

pub use backend::Backend;
pub use compare::{StepComparison, compare_step};
pub use config::{ConfigError, ModelConfig, Positions};
pub use counts::Counts;
pub use init::Init;
pub use timing::{StepTimer, StepTiming};
pub use transformer::Transformer;
