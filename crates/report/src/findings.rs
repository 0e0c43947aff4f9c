//! What only a study has: a verified forecast, a tuned rate and batch, and the probes behind them.

use scalelab_fit::{Interval, Shape};

use crate::{
    answer::KeyFigure,
    format::{count, loss, percent, scientific, significant},
};

/// A probe's shade is the first whose limit its loss is within, as a share above the best.
const SHADES: [(f64, &str); 2] = [(0.005, "near"), (0.02, "off")];

/// How to train the recommended model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trial {
    /// Its shape and tokens.
    pub shape: Shape,
    /// Optimiser steps.
    pub steps: u64,
    /// Tokens in each.
    pub batch_tokens: u64,
    /// The peak learning rate.
    pub rate: f64,
}

/// A forecast that was recorded before its run, and the run's loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verification {
    /// The run's parameters.
    pub params: f64,
    /// Its tokens.
    pub tokens: f64,
    /// Its compute over that of the largest run behind the forecast.
    pub multiple: f64,
    /// Its passes over the text.
    pub epochs: f64,
    /// The forecast loss.
    pub forecast: f64,
    /// Its 90% interval.
    pub interval: Interval,
    /// Whether the loss fell in the interval. `None` until the run is trained.
    pub hit: Option<bool>,
    /// The loss, unless the run is untrained or diverged.
    pub measured: Option<f64>,
}

/// The search for the learning rate and the batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Tuned {
    /// What it found, as sentences.
    pub lines: Vec<String>,
    /// Its probes.
    pub maps: Vec<ProbeMap>,
}

/// The probes of one size and budget.
#[derive(Clone, Debug, PartialEq)]
pub struct ProbeMap {
    /// Their parameters.
    pub params: f64,
    /// Their tokens.
    pub tokens: f64,
    /// In any order.
    pub probes: Vec<Probe>,
}

/// One rate and batch, and the loss that they gave.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probe {
    /// The peak learning rate.
    pub rate: f64,
    /// Tokens in a step.
    pub batch_tokens: u64,
    /// `None` if it diverged.
    pub loss: Option<f64>,
}

pub(crate) struct ShownVerification {
    /// A verdict's colours.
    pub tone: &'static str,
    pub outcome: &'static str,
    pub summary: &'static str,
    pub figures: Vec<KeyFigure>,
    pub caption: String,
}

pub(crate) struct ShownTuning {
    pub lines: Vec<String>,
    pub maps: Vec<ShownMap>,
}

/// A shade and a text.
type Cell = (&'static str, String);

pub(crate) struct ShownMap {
    pub title: String,
    pub batches: Vec<u64>,
    /// Each rate, highest first, with a cell for each batch.
    pub rows: Vec<(String, Vec<Cell>)>,
}

impl Trial {
    pub(crate) fn sentence(&self) -> String {
        let (steps, batch, rate) = (count(self.steps as f64), self.batch_tokens, significant(self.rate, 2));
        format!("Train it for {steps} steps of {batch} tokens, at a peak learning rate of {rate}.")
    }
}

impl Verification {
    pub(crate) fn shown(&self) -> ShownVerification {
        let (tone, outcome, summary) = match (self.hit, self.measured) {
            (None, _) => ("weak", "pending", "The forecast is on record, and its run has not finished."),
            (Some(true), _) => {
                ("supported", "hit", "The run's loss fell inside the interval forecast for it.")
            }
            (_, Some(_)) => ("refused", "miss", "The run's loss fell outside the interval forecast for it."),
            (_, None) => ("refused", "miss", "The run diverged."),
        };
        let figure = |name, value| KeyFigure { name, value, interval: None };
        let interval = Some(format!("{} to {}", loss(self.interval.low), loss(self.interval.high)));
        let mut figures = vec![KeyFigure { interval, ..figure("Recorded forecast", loss(self.forecast)) }];
        if let Some(measured) = self.measured {
            let error = self.forecast / measured - 1.0;
            let side = if error < 0.0 { "low" } else { "high" };
            figures.push(figure("Measured loss", loss(measured)));
            figures.push(figure("Forecast was", format!("{} {side}", percent(error.abs()))));
        }
        figures.push(figure("Training FLOPs", scientific(6.0 * self.params * self.tokens)));
        let caption = format!(
            "{} parameters on {} tokens ({} epochs), at {}× the compute of the largest run fitted when the \
             forecast was written down.{}",
            count(self.params),
            count(self.tokens),
            significant(self.epochs, 2),
            significant(self.multiple, 2),
            if self.measured.is_some() { " The rest of this page may use that run too." } else { "" }
        );
        ShownVerification { tone, outcome, summary, figures, caption }
    }
}

impl Tuned {
    pub(crate) fn shown(&self) -> ShownTuning {
        ShownTuning { lines: self.lines.clone(), maps: self.maps.iter().map(ProbeMap::shown).collect() }
    }
}

impl ProbeMap {
    fn shown(&self) -> ShownMap {
        let mut batches: Vec<u64> = self.probes.iter().map(|probe| probe.batch_tokens).collect();
        batches.sort_unstable();
        batches.dedup();
        let mut rates: Vec<f64> = self.probes.iter().map(|probe| probe.rate).collect();
        rates.sort_by(|a, b| b.total_cmp(a));
        rates.dedup();
        let least = self.probes.iter().filter_map(|probe| probe.loss).fold(f64::INFINITY, f64::min);
        let cell = |rate: f64, batch: u64| {
            let probe = self.probes.iter().find(|probe| (probe.rate, probe.batch_tokens) == (rate, batch));
            match probe.map(|probe| probe.loss.map(|loss| loss / least - 1.0)) {
                None => ("untried", String::new()),
                Some(None) => ("diverged", "diverged".into()),
                Some(Some(0.0)) => ("best", loss(least)),
                Some(Some(excess)) => {
                    let shade = SHADES.iter().find(|shade| excess <= shade.0).map_or("far", |shade| shade.1);
                    (shade, format!("+{:.1}%", 100.0 * excess))
                }
            }
        };
        let row =
            |&rate: &f64| (significant(rate, 3), batches.iter().map(|&batch| cell(rate, batch)).collect());
        let rows = rates.iter().map(row).collect();
        ShownMap {
            title: format!("{} parameters, {} tokens", count(self.params), count(self.tokens)),
            batches,
            rows,
        }
    }
}
