//! The keys of a study file's `[recipe]` and `[[model]]` tables, and how they become a run.

use scalelab_model::{Init, ModelConfig, Positions};
use scalelab_ops::AdamW;
use scalelab_train::{RunSpec, Schedule, default_rate};
use serde::{Deserialize, Serialize};

use crate::{limits, preset::Family};

const COSINE_FLOOR: f64 = 0.1;

/// A model's shape and how it is trained. `docs/studies.md` gives each key's default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// The width. Each `[[model]]` states it.
    pub d_model: Option<usize>,
    /// The number of blocks.
    pub layers: Option<usize>,
    /// Attention heads.
    pub heads: Option<usize>,
    /// Features a head, in place of `heads`.
    pub head_size: Option<usize>,
    /// The MLP's hidden width.
    pub d_mlp: Option<usize>,
    /// `d_mlp / d_model`, in place of `d_mlp`.
    pub mlp_ratio: Option<f64>,
    /// Tokens in a sequence.
    pub context: Option<usize>,
    /// How positions are encoded.
    pub positions: Option<PositionKind>,
    /// The base of rotary positions.
    pub rotary_base: Option<f64>,
    /// The probability of dropping a value in training.
    pub dropout: Option<f64>,
    /// The spread of fresh weights.
    pub init: Option<Init>,
    /// The token budgets. Each gives one finished model.
    pub tokens: Option<Vec<TokenCount>>,
    /// Trains on a subset of this size, repeated as often as the budgets need.
    pub unique_tokens: Option<TokenCount>,
    /// Sequences in an optimiser step.
    pub batch: Option<usize>,
    /// The most sequences in one pass; gradients accumulate over the passes.
    pub micro_batch: Option<usize>,
    /// The peak learning rate.
    pub rate: Option<f64>,
    /// The peak learning rate as a power of the width, in place of `rate`.
    pub rate_rule: Option<RateRule>,
    /// Steps over which the rate rises.
    pub warmup_steps: Option<u64>,
    /// How the rate falls.
    pub schedule: Option<ScheduleKind>,
    /// The part of a budget's steps that cools down.
    pub cooldown_fraction: Option<f64>,
    /// Where a cosine ends, as a part of the peak rate.
    pub cosine_floor: Option<f64>,
    /// The decay of AdamW's first moment.
    pub beta1: Option<f64>,
    /// The decay of its second moment.
    pub beta2: Option<f64>,
    /// Added to the root of the second moment.
    pub epsilon: Option<f64>,
    /// The decay of the matrices.
    pub weight_decay: Option<f64>,
    /// The largest gradient norm.
    pub clip: Option<f64>,
    /// Held-out windows behind each loss.
    pub validation_windows: Option<usize>,
}

/// How a model knows where a token stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PositionKind {
    /// Queries and keys turn with position.
    Rotary,
    /// A trained table, as in GPT-2.
    Learned,
}

/// How the learning rate falls after the warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScheduleKind {
    /// Constant, with a cooldown branch for each budget.
    Cooldown,
    /// Half a cosine wave for each budget.
    Cosine,
}

/// The learning rate `rate · (width / d_model)^exponent`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateRule {
    /// The rate at `width`.
    pub rate: f64,
    /// The width that gets `rate`.
    pub width: f64,
    /// How fast the rate falls with width.
    pub exponent: f64,
}

impl RateRule {
    /// Rounded, so that a job's name does not hang on the last bit of this machine's `powf`.
    fn at(self, d_model: usize) -> f64 {
        (self.rate * (self.width / d_model as f64).powf(self.exponent) * 1e8).round() / 1e8
    }
}

/// A number of tokens, which a study file may write as `1_000_000` or `1e6`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct TokenCount(pub u64);

impl TryFrom<f64> for TokenCount {
    type Error = String;

    fn try_from(count: f64) -> Result<Self, String> {
        if (1.0..=limits::TOKENS).contains(&count) {
            return Ok(Self(count.round() as u64));
        }
        Err(format!("a number of tokens must be from 1 to {:e}", limits::TOKENS))
    }
}

impl Recipe {
    /// This recipe, with `base` for the keys that it leaves out.
    pub fn over(self, base: &Self) -> Self {
        let (heads, head_size) = either((self.heads, self.head_size), (base.heads, base.head_size));
        let (d_mlp, mlp_ratio) = either((self.d_mlp, self.mlp_ratio), (base.d_mlp, base.mlp_ratio));
        let (rate, rate_rule) = either((self.rate, self.rate_rule), (base.rate, base.rate_rule));
        Self {
            d_model: self.d_model.or(base.d_model),
            layers: self.layers.or(base.layers),
            heads,
            head_size,
            d_mlp,
            mlp_ratio,
            context: self.context.or(base.context),
            positions: self.positions.or(base.positions),
            rotary_base: self.rotary_base.or(base.rotary_base),
            dropout: self.dropout.or(base.dropout),
            init: self.init.or(base.init),
            tokens: self.tokens.or_else(|| base.tokens.clone()),
            unique_tokens: self.unique_tokens.or(base.unique_tokens),
            batch: self.batch.or(base.batch),
            micro_batch: self.micro_batch.or(base.micro_batch),
            rate,
            rate_rule,
            warmup_steps: self.warmup_steps.or(base.warmup_steps),
            schedule: self.schedule.or(base.schedule),
            cooldown_fraction: self.cooldown_fraction.or(base.cooldown_fraction),
            cosine_floor: self.cosine_floor.or(base.cosine_floor),
            beta1: self.beta1.or(base.beta1),
            beta2: self.beta2.or(base.beta2),
            epsilon: self.epsilon.or(base.epsilon),
            weight_decay: self.weight_decay.or(base.weight_decay),
            clip: self.clip.or(base.clip),
            validation_windows: self.validation_windows.or(base.validation_windows),
        }
    }

    /// The model's shape, which is valid.
    pub(crate) fn shape(&self, family: &Family, vocab: usize) -> Result<ModelConfig, String> {
        let d_model = self.d_model.ok_or("it needs a d_model")?;
        let usual = ModelConfig { vocab, ..ModelConfig::of_width(d_model) };
        usual.validate().map_err(|error| error.to_string())?;
        let heads = match (self.heads, self.head_size) {
            (Some(_), Some(_)) => return Err("give heads or head_size, not both".into()),
            (Some(heads), None) => heads,
            (None, Some(size)) if d_model.is_multiple_of(size) => d_model / size,
            (None, Some(size)) => {
                return Err(format!("heads of size {size} do not divide a width of {d_model}"));
            }
            (None, None) => {
                (1..=d_model / family.head_size).rfind(|&n| d_model.is_multiple_of(n)).unwrap_or(1)
            }
        };
        let d_mlp = match (self.d_mlp, self.mlp_ratio) {
            (Some(_), Some(_)) => return Err("give d_mlp or mlp_ratio, not both".into()),
            (_, Some(ratio)) => (d_model as f64 * ratio).round() as usize,
            (d_mlp, None) => d_mlp.unwrap_or(usual.d_mlp),
        };
        let positions = match (self.positions, self.rotary_base) {
            (Some(PositionKind::Learned), _) => Positions::Learned,
            (_, Some(base)) => Positions::Rotary { base },
            (_, None) => usual.positions,
        };
        let shape = ModelConfig {
            d_mlp,
            layers: self.layers.unwrap_or((d_model / 64).clamp(family.min_layers, 96)),
            heads,
            context: self.context.unwrap_or(family.context),
            positions,
            dropout: self.dropout.map_or(usual.dropout, |dropout| dropout as f32),
            ..usual
        };
        shape.validate().map_err(|error| error.to_string())?;
        Ok(shape)
    }

    /// The valid run of this recipe with a given batch and budgets.
    pub(crate) fn run(
        &self,
        family: &Family,
        shape: ModelConfig,
        batch: usize,
        mut budgets: Vec<u64>,
    ) -> Result<RunSpec, String> {
        budgets.sort_unstable();
        budgets.dedup();
        let rate = match (self.rate, self.rate_rule) {
            (Some(_), Some(_)) => return Err("give rate or rate_rule, not both".into()),
            (Some(rate), None) => rate,
            (None, Some(rule)) => rule.at(shape.d_model),
            (None, None) => default_rate(shape.d_model),
        };
        let fewest_steps = budgets.first().unwrap_or(&0) / batch.max(1) as u64 / shape.context as u64;
        let usual = RunSpec::recipe(shape, budgets);
        let run = RunSpec {
            init: self.init.unwrap_or(usual.init),
            batch,
            micro_batch: self.micro_batch,
            optimizer: AdamW {
                beta1: self.beta1.unwrap_or(usual.optimizer.beta1),
                beta2: self.beta2.unwrap_or(usual.optimizer.beta2),
                epsilon: self.epsilon.unwrap_or(usual.optimizer.epsilon),
                weight_decay: self.weight_decay.unwrap_or(usual.optimizer.weight_decay),
                clip: self.clip.unwrap_or(usual.optimizer.clip),
            },
            rate,
            warmup_steps: self.warmup_steps.unwrap_or(family.warmup_steps.min(fewest_steps / 3)),
            schedule: match self.schedule {
                Some(ScheduleKind::Cosine) => {
                    Schedule::Cosine { floor: self.cosine_floor.unwrap_or(COSINE_FLOOR) }
                }
                _ => {
                    self.cooldown_fraction.map_or(usual.schedule, |fraction| Schedule::Cooldown { fraction })
                }
            },
            unique_tokens: self.unique_tokens.map(|count| count.0),
            validation_windows: self.validation_windows.unwrap_or(family.validation_windows),
            ..usual
        };
        run.validate().map_err(|error| error.to_string())?;
        Ok(run)
    }
}

/// Two keys that say one thing in two ways come together from one table.
fn either<A, B>(own: (Option<A>, Option<B>), base: (Option<A>, Option<B>)) -> (Option<A>, Option<B>) {
    if own.0.is_some() || own.1.is_some() { own } else { base }
}
