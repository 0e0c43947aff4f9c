//! How long runs will take, from a brief measurement of the real training step.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use scalelab_model::{Backend, Transformer};
use scalelab_ops::{Session, State};
use scalelab_train::RunSpec;

use crate::{Result, memory::Memory};

/// How long each size is timed for.
const WINDOW: Duration = Duration::from_millis(150);
/// The batch and the number of sessions are cut so that one step of all takes about this long at most.
const STEP_SECONDS: f64 = 0.5;
/// FLOPs a second until the first measurement: one slow core.
const FIRST_GUESS: f64 = 2e10;

/// What a token costs on some devices when all are busy, by model size.
#[derive(Clone, Debug)]
pub(crate) struct Speed {
    /// FLOPs a token and seconds a token, by rising FLOPs.
    points: Vec<(f64, f64)>,
}

impl Speed {
    /// Times the smallest, the middle and the largest of `runs`, for a fraction of a second each.
    pub fn measure(runs: &[&RunSpec], devices: &[Arc<dyn Backend>]) -> Result<Self> {
        let memory = Memory::of(devices)?;
        let mut sizes: Vec<&RunSpec> = runs.to_vec();
        sizes.sort_by_key(|run| run.model.flops_per_token().all);
        sizes.dedup_by_key(|run| run.model.flops_per_token().all);
        let last = sizes.len().saturating_sub(1);

        let mut speed = Self { points: Vec::new() };
        for (_, run) in sizes.iter().enumerate().filter(|(index, _)| [0, last / 2, last].contains(index)) {
            let flops = run.model.flops_per_token().all as f64;
            let mut seconds = speed.seconds_a_token(flops);
            let context = run.model.context as f64;
            if !speed.points.is_empty() && (seconds * context > STEP_SECONDS || memory.check([*run]).is_err())
            {
                break;
            }
            // A fast device looks slow under a light load, so the load grows with each better figure.
            let mut timed_sequences = 0;
            loop {
                let sequences = ((STEP_SECONDS / (seconds * context)) as usize).max(1);
                let probe = RunSpec { batch: run.batch.min(sequences), ..(*run).clone() };
                let places = memory.places(&probe, runs.len().min(sequences / probe.batch))?;
                if places.len() * probe.batch <= 2 * timed_sequences {
                    break;
                }
                timed_sequences = places.len() * probe.batch;
                seconds = 1.0 / tokens_a_second(&probe, run.cost().steps / 20, &places)?;
            }
            speed.points.push((flops, seconds));
        }
        Ok(speed)
    }

    /// A run's share of the wall-clock time. The shares of runs that train together add up.
    pub fn seconds(&self, run: &RunSpec) -> f64 {
        let (cost, flops) = (run.cost(), run.model.flops_per_token().all as f64);
        (cost.tokens as f64 + cost.evaluation_flops / flops) * self.seconds_a_token(flops)
    }

    /// A power law between measurements, and a constant FLOP rate beyond them.
    fn seconds_a_token(&self, flops: f64) -> f64 {
        let above = self.points.partition_point(|point| point.0 < flops);
        match (self.points[..above].last(), self.points.get(above)) {
            (Some(low), Some(high)) => low.1 * (high.1 / low.1).powf((flops / low.0).log(high.0 / low.0)),
            (Some(point), None) | (None, Some(point)) => point.1 * flops / point.0,
            (None, None) => flops / FIRST_GUESS,
        }
    }
}

/// Trains one copy of `run` on each of `places` at once, for at most about `max_steps`.
fn tokens_a_second(run: &RunSpec, max_steps: u64, places: &[&dyn Backend]) -> Result<f64> {
    let (model, spec) = (crate::memory::transformer(run)?, run.session());
    let state = State::fresh(model.initial_params(run.init, 0));
    let train = |session: &mut dyn Session, steps: usize| {
        // Scattered ids: a constant one would be a best case for the embedding's gradient.
        let ids =
            (0..steps * spec.batch.ids()).map(|place| (place.wrapping_mul(7919) % run.model.vocab) as u32);
        session.train(&ids.collect::<Vec<_>>(), &vec![1e-5; steps])
    };
    let warm = |device: &dyn Backend, model: &Transformer| {
        let mut session = device.open(model, &spec)?;
        session.load(&state)?;
        train(session.as_mut(), 1)?;
        Ok(session)
    };
    let sessions = side_by_side(places.iter(), |device| warm(*device, &model))?;

    let start = Instant::now();
    // Each session stays open until all are done, or a CPU would lend its core to the others.
    let timed = side_by_side(sessions.into_iter(), |mut session| {
        let mut steps = 0;
        while steps == 0 || (start.elapsed() < WINDOW && (steps as u64) < max_steps) {
            let more = 1 + steps / 2;
            train(session.as_mut(), more)?;
            steps += more;
        }
        Ok((steps, session))
    })?;
    let steps: usize = timed.iter().map(|(steps, _)| steps).sum();
    Ok((steps * spec.batch.tokens()) as f64 / start.elapsed().as_secs_f64())
}

fn side_by_side<T: Send, U: Send>(
    items: impl Iterator<Item = T>,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_between_and_beyond_the_measurements() {
        let speed = Speed { points: vec![(1e4, 1e-6), (1e6, 9e-6)] };
        for (flops, seconds) in [(5e3, 5e-7), (1e4, 1e-6), (1e5, 3e-6), (1e6, 9e-6), (2e6, 18e-6)] {
            assert!((speed.seconds_a_token(flops) / seconds - 1.0).abs() < 1e-12, "{flops}");
        }
    }
}
