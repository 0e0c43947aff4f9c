//! The real training step on synthetic text, for benchmarks.

use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::Zipf;
use scalelab_ops::{AdamW, BatchShape, Network, Result, Session, SessionSpec, State, StepStats};

use crate::{Backend, Init, Transformer};

/// The most batches that are drawn; they repeat after that.
const POOL: usize = 64;
/// A timed call lasts about this long if the pool allows, so that a GPU's launches queue as in real training.
const SAMPLE: Duration = Duration::from_millis(50);

/// A fresh model that trains on ids drawn by Zipf's law, with GPT-2's initialisation and AdamW settings.
pub struct StepTimer {
    session: Box<dyn Session>,
    batch: BatchShape,
    pool: Vec<u32>,
    next: usize,
}

/// What [`StepTimer::measure`] found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepTiming {
    /// The median time of a step.
    pub seconds: f64,
    /// The steps that were timed.
    pub steps: usize,
    /// The loss of the first step, which was not timed.
    pub first_loss: f32,
    /// The loss of the last step.
    pub last_loss: f32,
}

impl StepTimer {
    /// Opens a session on `device` for batches of this many sequences.
    pub fn new(device: &dyn Backend, model: &Transformer, sequences: usize) -> Result<Self> {
        let batch = BatchShape { sequences, context: model.config().context };
        let optimizer = Some(AdamW { beta2: 0.95, weight_decay: 0.1, ..AdamW::default() });
        let mut session =
            device.open(model, &SessionSpec { batch, micro_batch: None, optimizer, seed: 0 })?;
        session.load(&State::fresh(model.initial_params(Init::Fixed(0.02), 0)))?;
        let zipf = Zipf::new(model.vocabulary() as f64, 1.0).expect("a model has a token");
        let ranks = ChaCha8Rng::seed_from_u64(0).sample_iter(zipf);
        let batches = ((1 << 22) / batch.ids()).clamp(1, POOL);
        let pool = ranks.take(batches * batch.ids()).map(|rank| rank as u32 - 1).collect();
        Ok(Self { session, batch, pool, next: 0 })
    }

    /// Takes up to `steps` steps in one call to the device: fewer where the pool of batches ends.
    pub fn train(&mut self, steps: usize) -> Result<Vec<StepStats>> {
        let windows = &self.pool[self.next..self.pool.len().min(self.next + steps * self.batch.ids())];
        self.next = (self.next + windows.len()) % self.pool.len();
        self.session.train(windows, &vec![1e-3; windows.len() / self.batch.ids()])
    }

    /// Warms up, then times steps for about `duration`, and at least three.
    pub fn measure(&mut self, duration: Duration) -> Result<StepTiming> {
        let first_loss = self.train(1)?[0].loss;
        let mut timing = StepTiming { seconds: 0.0, steps: 0, first_loss, last_loss: first_loss };
        let (mut samples, mut steps) = (Vec::new(), 1);
        let start = Instant::now();
        while samples.len() < 3 || start.elapsed() < duration {
            let before = Instant::now();
            let stats = self.train(steps)?;
            let seconds = before.elapsed().as_secs_f64() / stats.len() as f64;
            samples.push(seconds);
            steps = ((SAMPLE.as_secs_f64() / seconds) as usize).clamp(1, POOL);
            (timing.steps, timing.last_loss) = (timing.steps + stats.len(), stats[stats.len() - 1].loss);
        }
        samples.sort_by(f64::total_cmp);
        Ok(StepTiming { seconds: samples[samples.len() / 2], ..timing })
    }
}
