//! Holds one device to another on a real model: evaluation, gradient and optimiser steps.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scalelab_ops::{AdamW, BatchShape, Error, NO_TARGET, Network, Result, SessionSpec, State};

use crate::{Backend, Init, Transformer};

const STEPS: usize = 3;

/// How far a device's results lie from a trusted one's.
#[derive(Clone, Debug, PartialEq)]
pub struct StepComparison {
    /// The quantity that came closest to its tolerance.
    pub worst: String,
    /// Its relative error.
    pub error: f64,
    /// Its tolerance, which follows from the coarser device's precision.
    pub tolerance: f64,
}

/// Trains `model` for a few steps on both devices from the same random weights and batches. Fails,
/// naming the quantity, if losses, any tensor's gradient or the optimiser's state differ by more than
/// rounding explains.
pub fn compare_step(
    tested: &dyn Backend,
    trusted: &dyn Backend,
    model: &Transformer,
    batch: BatchShape,
    micro_batch: Option<usize>,
) -> Result<StepComparison> {
    // A low clip exercises clipping. A large ε keeps the update smooth where the gradient is near zero.
    let optimizer = AdamW { clip: 0.1, epsilon: 1e-3, weight_decay: 0.5, ..AdamW::default() };
    let spec = SessionSpec { batch, micro_batch, optimizer: Some(optimizer), seed: 11 };
    let got = observe(tested, model, &spec)?;
    let expected = observe(trusted, model, &spec)?;

    // An error gathers over some tens of roundings in a row. f32's exp and long sums add a floor.
    let roundoff = tested.precision().unit_roundoff().max(trusted.precision().unit_roundoff());
    let tolerance = (12.0 * roundoff).max(1e-4);
    let errors =
        got.iter().zip(&expected).map(|((name, got), (_, expected))| (name, relative_error(got, expected)));
    let (worst, error) = errors.max_by(|a, b| a.1.total_cmp(&b.1)).expect("several quantities are observed");
    if error > tolerance {
        return Err(Error::Device(format!(
            "{} disagrees with {}: {worst} has a relative error of {error:.2e}, where rounding explains {tolerance:.1e}",
            tested.name(),
            trusted.name()
        )));
    }
    Ok(StepComparison { worst: worst.clone(), error, tolerance })
}

/// Everything that a session reports, by name.
fn observe(device: &dyn Backend, model: &Transformer, spec: &SessionSpec) -> Result<Vec<(String, Vec<f32>)>> {
    let mut rng = ChaCha8Rng::seed_from_u64(spec.seed);
    let vocabulary = model.vocabulary() as u32;
    let windows: Vec<u32> = (0..STEPS * spec.batch.ids()).map(|_| rng.random_range(0..vocabulary)).collect();
    let mut start = model.initial_params(Init::default(), spec.seed);
    // Biases of 0 and gains of 1 would hide faults.
    for tensor in model.layout().tensors().iter().filter(|tensor| !tensor.decays()) {
        start[tensor.matrix.range()].iter_mut().for_each(|value| *value += rng.random_range(-0.1..0.1));
    }

    let mut session = device.open(model, spec)?;
    session.load(&State::fresh(start.clone()))?;
    let mut held_out = windows[..spec.batch.ids() + spec.batch.context + 1].to_vec();
    *held_out.last_mut().expect("a window has two ids or more") = NO_TARGET;
    let mut seen = vec![("the evaluation loss".to_owned(), session.evaluate(&held_out)?)];

    let (loss, gradient) = session.gradient(&windows[..spec.batch.ids()])?;
    seen.push(("the training loss".into(), vec![loss]));
    for tensor in model.layout().tensors() {
        seen.push((format!("the gradient of {}", tensor.name), gradient[tensor.matrix.range()].to_vec()));
    }

    let steps = session.train(&windows, &[0.004, 0.002, 0.001])?;
    seen.push(("the steps' loss".into(), steps.iter().map(|step| step.loss).collect()));
    seen.push(("the gradient's norm".into(), steps.iter().map(|step| step.grad_norm).collect()));
    let state = session.state()?;
    let [first, second] = state.moments.unwrap_or_default();
    seen.push(("the update".into(), state.params.iter().zip(&start).map(|(now, then)| now - then).collect()));
    seen.push(("the first moment".into(), first));
    seen.push(("the second moment".into(), second));
    seen.push(("the step count".into(), vec![state.steps_done as f32]));
    seen.push(("the trained model's loss".into(), session.evaluate(&held_out)?));
    Ok(seen)
}

/// `‖got − expected‖ / ‖expected‖`; infinite if the lengths differ or a value is not finite.
fn relative_error(got: &[f32], expected: &[f32]) -> f64 {
    let difference: f64 = got.iter().zip(expected).map(|(&a, &b)| f64::from(a - b).powi(2)).sum();
    let size: f64 = expected.iter().map(|&value| f64::from(value).powi(2)).sum();
    let error = (difference / size.max(f64::MIN_POSITIVE)).sqrt();
    if got.len() == expected.len() && error.is_finite() { error } else { f64::INFINITY }
}
