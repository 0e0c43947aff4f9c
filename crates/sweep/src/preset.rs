//! The built-in families of models.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A ladder that sizes itself to the corpus.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// Seconds on any machine: it shows that everything works.
    Smoke,
    /// Minutes on two cores.
    #[default]
    Cpu,
    /// Up to 100M parameters, with GPT-2's tokenizer and context, for one data-centre GPU.
    Gpu,
}

/// What a preset stands for.
pub(crate) struct Family {
    pub tokenizer: &'static str,
    /// The widths that a ladder may use, from the first on.
    pub widths: &'static [usize],
    /// Depth is `d_model / 64`, and at least this.
    pub min_layers: usize,
    /// A model has the most heads that each get this many features.
    pub head_size: usize,
    pub context: usize,
    /// Sequences in a step. Short runs get fewer, down to `min_batch`.
    pub batch: usize,
    pub min_batch: usize,
    pub warmup_steps: u64,
    pub validation_windows: usize,
    /// Budgets a model, each twice the one before.
    pub budgets: usize,
    /// The longest run, unless a time is given.
    pub max_tokens: u64,
    /// What one seed may cost with its tuning and verification, unless a time is given.
    pub max_flops: f64,
    /// A width joins if the ladder's largest compute gives it this many tokens a parameter.
    pub reach: f64,
    /// Whether a sweep ends by verifying its forecast.
    pub verifies: bool,
}

impl Preset {
    pub(crate) fn family(self) -> Family {
        let cpu = Family {
            tokenizer: "bpe:512",
            widths: &[16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512],
            min_layers: 2,
            head_size: 16,
            context: 64,
            batch: 16,
            min_batch: 4,
            warmup_steps: 40,
            validation_windows: 1024,
            budgets: 5,
            max_tokens: 1 << 22,
            max_flops: 5.5e13,
            reach: 4.0,
            verifies: true,
        };
        match self {
            Self::Cpu => cpu,
            Self::Smoke => Family {
                widths: &[8, 16, 24, 32, 48, 64],
                min_layers: 1,
                context: 32,
                batch: 8,
                min_batch: 2,
                validation_windows: 256,
                budgets: 4,
                max_tokens: 1 << 18,
                max_flops: 6e11,
                ..cpu
            },
            Self::Gpu => Family {
                tokenizer: "openai-community/gpt2",
                widths: &[32, 64, 128, 192, 256, 384, 512, 704],
                head_size: 64,
                context: 1024,
                batch: 32,
                min_batch: 1,
                warmup_steps: 200,
                validation_windows: 256,
                budgets: 6,
                max_tokens: 3 << 27,
                max_flops: 2.5e17,
                reach: 0.35,
                // Ten times its largest run would cost more than all the rest.
                verifies: false,
                ..cpu
            },
        }
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Smoke => "smoke",
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
        })
    }
}

impl FromStr for Preset {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        [Self::Smoke, Self::Cpu, Self::Gpu]
            .into_iter()
            .find(|preset| preset.to_string().eq_ignore_ascii_case(name))
            .ok_or_else(|| "the presets are smoke, cpu and gpu".to_owned())
    }
}
