//! Colours that stay apart for colour-blind readers and in grey print.

use plotters::style::RGBColor;

use super::{Layer, Mark, Point, Unit, extent};

pub(crate) const INK: RGBColor = RGBColor(0x22, 0x26, 0x2b);
pub(crate) const GREY: RGBColor = RGBColor(0x8a, 0x91, 0x99);
pub(crate) const BLUE: RGBColor = RGBColor(0x00, 0x72, 0xb2);
pub(crate) const GREEN: RGBColor = RGBColor(0x00, 0x9e, 0x73);
pub(crate) const ORANGE: RGBColor = RGBColor(0xe6, 0x9f, 0x00);
pub(crate) const RED: RGBColor = RGBColor(0xd5, 0x4e, 0x00);

/// Points along viridis, short of the yellow that is lost on white.
const RAMP: [[f64; 3]; 5] = [
    [68.0, 1.0, 84.0],
    [62.0, 74.0, 137.0],
    [38.0, 130.0, 142.0],
    [53.0, 183.0, 121.0],
    [181.0, 212.0, 43.0],
];

const MOST_KEYS: usize = 9;

/// Colours a positive quantity on a logarithmic scale.
pub(crate) struct Ramp {
    logs: (f64, f64),
    keys: Vec<f64>,
}

impl Ramp {
    pub fn over(values: impl Iterator<Item = f64>) -> Self {
        let mut keys: Vec<f64> = values.filter(|value| value.ln().is_finite()).collect();
        keys.sort_by(f64::total_cmp);
        keys.dedup_by(|next, kept| *next < 1.01 * *kept);
        let (low, high) = extent(keys.iter().map(|key| key.ln())).unwrap_or_default();
        if keys.len() > MOST_KEYS {
            keys = (0..5).map(|key| (low + (high - low) * f64::from(key) / 4.0).exp()).collect();
        }
        Self { logs: (low, high), keys }
    }

    pub fn color(&self, value: f64) -> RGBColor {
        let (low, high) = self.logs;
        let share = if high > low { ((value.ln() - low) / (high - low)).clamp(0.0, 1.0) } else { 0.4 };
        let along = share * (RAMP.len() - 1) as f64;
        let stop = (along as usize).min(RAMP.len() - 2);
        let mix =
            |i: usize| (RAMP[stop][i] + (along - stop as f64) * (RAMP[stop + 1][i] - RAMP[stop][i])) as u8;
        RGBColor(mix(0), mix(1), mix(2))
    }

    /// Dots coloured by the value beside each. They are shuffled, so that no colour always lies on top.
    pub fn dots(&self, dots: impl Iterator<Item = (f64, Point)>) -> Vec<Layer> {
        let mut dots: Vec<_> = (0u32..).zip(dots).collect();
        dots.sort_by_key(|(index, _)| index.wrapping_mul(0x9e37_79b9));
        dots.into_iter()
            .map(|(_, (value, point))| Layer::new(Mark::Dots, self.color(value), [point]))
            .collect()
    }

    /// Layers that only add to the legend: `title`, then each value, or a few that span them.
    pub fn legend(&self, title: &str, unit: Unit) -> Vec<Layer> {
        let key = |&value: &f64| Layer::new(Mark::Dots, self.color(value), []).named(unit.label(value));
        let title = Layer::new(Mark::Heading, INK, []).named(title);
        self.keys.first().map(|_| title).into_iter().chain(self.keys.iter().map(key)).collect()
    }
}
