//! How much the loss moves with the seed alone.

use std::collections::BTreeMap;

use scalelab_train::RunSpec;

use crate::{Result, Study};

impl Study {
    /// The standard deviation of log loss between runs that differ only in their seed, pooled over all such
    /// runs. `None` if there are none.
    pub fn seed_noise(&self) -> Result<Option<f64>> {
        let mut groups: BTreeMap<(String, u64), Vec<f64>> = BTreeMap::new();
        for result in self.runs()? {
            let unseeded = serde_json::json!(RunSpec { seed: 0, ..result.spec.clone() }).to_string();
            for model in &result.outcomes {
                groups.entry((unseeded.clone(), model.budget)).or_default().extend(model.loss.map(f64::ln));
            }
        }
        let (mut squares, mut freedom) = (0.0, 0);
        for losses in groups.values().filter(|losses| losses.len() > 1) {
            let mean = losses.iter().sum::<f64>() / losses.len() as f64;
            squares += losses.iter().map(|loss| (loss - mean).powi(2)).sum::<f64>();
            freedom += losses.len() - 1;
        }
        Ok((freedom > 0).then(|| (squares / freedom as f64).sqrt()))
    }
}
