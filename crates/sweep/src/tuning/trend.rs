//! How the best rate and batch move with size and tokens, and what missing them costs.
//!
//! One bowl is fitted to all the probes at once, since the noise between runs is as large as the difference
//! between neighbouring settings. With `u` and `v` the logarithms of the rate and the batch over their best
//! values, log loss rises by `(N/D)^sharpening · (rate_cost·(u − coupling·v)² + batch_cost·v²)`.

use serde::Serialize;

use super::Map;

/// The noise of one probe's log loss.
const NOISE: f64 = 0.003;
/// The bowl describes a probe only to within this share of its height above the best.
const ROUGHNESS: f64 = 0.25;
/// The fit stops when its steps have halved this often.
const HALVINGS: i32 = 12;
const MOST_PASSES: usize = 200;

/// `value · (N / N₀)^params_exponent · (D / D₀)^tokens_exponent`, about the [`Trend`]'s centre.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PowerLaw {
    /// At the centre.
    pub value: f64,
    /// Its power of the parameters.
    pub params_exponent: f64,
    /// Its power of the tokens.
    pub tokens_exponent: f64,
}

/// The best rate and batch for any size and number of tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Trend {
    /// N₀, the size in the middle of the probes.
    pub params: f64,
    /// D₀, their tokens.
    pub tokens: f64,
    /// The best peak learning rate.
    pub rate: PowerLaw,
    /// The best batch, in tokens.
    pub batch_tokens: PowerLaw,
    rate_cost: f64,
    batch_cost: f64,
    coupling: f64,
    sharpening: f64,
}

impl Trend {
    /// What is expected before any probe, about a guess at the best rate and batch for one run.
    pub(crate) fn expected(params: f64, tokens: f64, rate: f64, batch_tokens: f64) -> Self {
        Self {
            params,
            tokens,
            rate: PowerLaw { value: rate, params_exponent: -0.42, tokens_exponent: 0.05 },
            batch_tokens: PowerLaw { value: batch_tokens, params_exponent: 0.0, tokens_exponent: 0.5 },
            rate_cost: 0.02,
            batch_cost: 0.01,
            coupling: 0.4,
            sharpening: 0.25,
        }
    }

    /// This trend with each constant moved by some standard deviations of the doubt about it.
    fn moved(&self, by: [f64; 10]) -> Self {
        let law = |law: PowerLaw, by: &[f64]| PowerLaw {
            value: law.value * by[0].exp(),
            params_exponent: law.params_exponent + 0.1 * by[1],
            tokens_exponent: law.tokens_exponent + 0.1 * by[2],
        };
        Self {
            rate: law(self.rate, &by[..3]),
            batch_tokens: law(self.batch_tokens, &by[3..6]),
            rate_cost: self.rate_cost * (0.7 * by[6]).exp(),
            batch_cost: self.batch_cost * (0.7 * by[7]).exp(),
            coupling: self.coupling + 0.2 * by[8],
            sharpening: self.sharpening + 0.15 * by[9],
            ..*self
        }
    }

    /// The likeliest trend, given the probes and this one as the expectation.
    pub(crate) fn fitted(&self, maps: &[Map]) -> Self {
        let objective = |by: [f64; 10]| {
            let trend = self.moved(by);
            by.iter().map(|z| z * z).chain(maps.iter().map(|map| trend.misfit(map))).sum::<f64>()
        };
        let (mut best, mut lowest) = ([0.0; 10], objective([0.0; 10]));
        for step in (0..HALVINGS).map(|halvings| 0.5f64.powi(halvings + 1)) {
            for _ in 0..MOST_PASSES {
                let before = lowest;
                for (index, change) in (0..best.len()).flat_map(|index| [(index, step), (index, -step)]) {
                    let mut tried = best;
                    tried[index] += change;
                    let value = objective(tried);
                    if value < lowest {
                        (best, lowest) = (tried, value);
                    }
                }
                if lowest == before {
                    break;
                }
            }
        }
        self.moved(best)
    }

    /// The weighted squares that the bowl leaves of one map, at the best height for its floor.
    fn misfit(&self, map: &Map) -> f64 {
        let Some(least) = map.best().and_then(|probe| probe.loss) else {
            return 0.0;
        };
        let (mut weights, mut sum, mut squares) = (0.0, 0.0, 0.0);
        for probe in &map.probes {
            let Some(height) = probe.loss.map(|loss| (loss / least).ln()) else { continue };
            let bowl =
                self.excess(map.params as f64, map.tokens as f64, probe.rate, probe.batch_tokens as f64);
            let (left, weight) = (height - bowl, NOISE.hypot(ROUGHNESS * height).powi(-2));
            weights += weight;
            sum += weight * left;
            squares += weight * left * left;
        }
        squares - sum * sum / weights
    }

    fn at(&self, law: PowerLaw, params: f64, tokens: f64) -> f64 {
        law.value
            * (params / self.params).powf(law.params_exponent)
            * (tokens / self.tokens).powf(law.tokens_exponent)
    }

    /// The best batch, in tokens.
    pub(crate) fn best_batch(&self, params: f64, tokens: f64) -> f64 {
        self.at(self.batch_tokens, params, tokens)
    }

    /// The best rate for a run with this batch.
    pub(crate) fn best_rate(&self, params: f64, tokens: f64, batch_tokens: f64) -> f64 {
        self.at(self.rate, params, tokens)
            * (batch_tokens / self.best_batch(params, tokens)).powf(self.coupling)
    }

    /// How much higher the log loss is with this rate and batch than with the best.
    pub(crate) fn excess(&self, params: f64, tokens: f64, rate: f64, batch_tokens: f64) -> f64 {
        let by_rate = (rate / self.best_rate(params, tokens, batch_tokens)).ln();
        let by_batch = (batch_tokens / self.best_batch(params, tokens)).ln();
        let sharpness = (params / self.params * self.tokens / tokens).powf(self.sharpening);
        sharpness * (self.rate_cost * by_rate * by_rate + self.batch_cost * by_batch * by_batch)
    }
}
