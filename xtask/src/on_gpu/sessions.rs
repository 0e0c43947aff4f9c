//! What sessions promise beyond one right step. Each gives its error as a share of its tolerance.

use std::thread;

use anyhow::{Result, ensure};
use scalelab_cuda::Gpu;
use scalelab_model::{Backend, Init, ModelConfig, Transformer};
use scalelab_ops::{AdamW, BatchShape, SessionSpec, State, dropout::combine, reference::ReferenceDevice};

const BATCH: BatchShape = BatchShape { sequences: 2, context: 16 };
const VOCABULARY: u32 = 40;

/// Trains a small model with dropout on from `state`, `at_once` steps a call.
fn train(device: &dyn Backend, state: Option<State>, steps: usize, at_once: usize) -> Result<State> {
    let shape = ModelConfig { layers: 1, context: BATCH.context, ..ModelConfig::of_width(16) };
    let model = Transformer::new(ModelConfig { vocab: VOCABULARY as usize, dropout: 0.1, ..shape })?;
    // A large ε keeps the update smooth where the gradient is near zero.
    let optimizer = Some(AdamW { epsilon: 1e-3, ..AdamW::default() });
    let mut session =
        device.open(&model, &SessionSpec { batch: BATCH, micro_batch: None, optimizer, seed: 5 })?;
    let state = state.unwrap_or_else(|| State::fresh(model.initial_params(Init::default(), 0)));
    session.load(&state)?;
    ensure!(state.moments.is_none() || session.state()? == state, "loading a state changed it");

    let windows: Vec<_> =
        (0..steps * BATCH.ids()).map(|index| combine(0, index as u32) % VOCABULARY).collect();
    let rates: Vec<_> = (0..steps).map(|step| 0.004 / (1.0 + 0.1 * step as f32)).collect();
    for (windows, rates) in windows.chunks(at_once * BATCH.ids()).zip(rates.chunks(at_once)) {
        session.train(windows, rates)?;
    }
    Ok(session.state()?)
}

/// A run that goes from the reference to the GPU and back must end where one that stayed does.
pub fn move_checkpoint(gpu: &Gpu) -> Result<f64> {
    let reference = |state| train(&ReferenceDevice, state, 3, 3);
    let start = reference(None)?;
    let moved = reference(Some(train(gpu, Some(start.clone()), 3, 3)?))?;
    let stayed = reference(Some(reference(Some(start.clone()))?))?;
    let distance = |from: &State| {
        from.params.iter().zip(&stayed.params).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt()
    };
    let share = distance(&moved) / distance(&start) / (4.0 * gpu.precision().unit_roundoff());
    ensure!(share <= 1.0, "the moved run's parameters are off by {share:.1} times what rounding explains");
    Ok(share)
}

/// No bit may depend on how steps are grouped into calls, or on the sessions that run alongside.
pub fn regroup_steps(gpu: &Gpu) -> Result<f64> {
    // Enough to fill a graph of several steps, with some left over.
    const STEPS: usize = 31;
    let one_by_one = train(gpu, None, STEPS, 1)?;
    thread::scope(|scope| {
        for run in [7, STEPS].map(|at_once| scope.spawn(move || train(gpu, None, STEPS, at_once))) {
            let grouped = run.join().expect("training does not panic")?;
            ensure!(grouped == one_by_one, "grouping steps, beside another session, changed the result");
        }
        Ok(0.0)
    })
}
