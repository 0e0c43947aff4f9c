//! Sessions on the reference: one sequence at a time, and AdamW as its formula reads.

use super::{Reference, Tokens};
use crate::{
    BatchShape, Device, Gradient, HostBatch, Network, Ops, ParamLayout, Precision, Result, Session,
    SessionSpec, State, StepStats, Weights, Workspace, dropout::step_key,
};

/// Trains in f64 on one thread. It is for tests: even tiny models are slow.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReferenceDevice;

impl Device for ReferenceDevice {
    fn name(&self) -> String {
        "the f64 reference".into()
    }

    fn precision(&self) -> Precision {
        Precision::F64
    }

    fn sessions_at_once(&self) -> usize {
        1
    }

    fn free_memory(&self) -> Result<u64> {
        Ok(u64::MAX)
    }

    fn memory_needed(&self, network: &impl Network, spec: &SessionSpec) -> u64 {
        let (streams, acts) = network.workspace_widths(spec.mode());
        8 * (4 * network.layout().len() + (streams + acts) * spec.batch.context) as u64
    }

    fn open(&self, network: &impl Network, spec: &SessionSpec) -> Result<Box<dyn Session>> {
        spec.validate()?;
        let shape = BatchShape { sequences: 1, ..spec.batch };
        let zeros = vec![0.0; network.layout().len()];
        Ok(Box::new(ReferenceSession {
            spec: *spec,
            layout: network.layout().clone(),
            vocabulary: network.vocabulary(),
            workspace: network.workspace(&mut Reference, shape, spec.mode())?,
            batch: Reference.new_batch(shape)?,
            moments: [zeros.clone(), zeros.clone()],
            weights: Weights { flat: zeros, packed: () },
            steps_done: 0,
        }))
    }
}

struct ReferenceSession {
    spec: SessionSpec,
    layout: ParamLayout,
    vocabulary: usize,
    workspace: Box<dyn Workspace<Reference>>,
    batch: Tokens,
    weights: Weights<Reference>,
    moments: [Vec<f64>; 2],
    steps_done: u64,
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

fn narrow(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}

impl ReferenceSession {
    /// Each token's loss; with `grads`, adds the gradient of their mean.
    fn run(&mut self, windows: &[u32], mut grads: Option<&mut Vec<f64>>) -> Result<Vec<f64>> {
        let dropout_key = step_key(self.spec.seed, self.steps_done);
        let scale = (self.spec.batch.tokens() as f64).recip();
        let mut losses = Vec::new();
        for windows in windows.chunks(self.spec.batch.context + 1) {
            let first_token = losses.len() as u32;
            Reference.write_batch(&mut self.batch, HostBatch { windows, dropout_key, first_token })?;
            let gradient = grads.as_deref_mut().map(|flat| Gradient { flat, scale });
            self.workspace.run(&mut Reference, &self.weights, &mut self.batch, gradient)?;
            losses.extend(&self.batch.losses);
        }
        Ok(losses)
    }

    fn loss_and_gradient(&mut self, windows: &[u32]) -> Result<(f32, Vec<f64>)> {
        let mut grads = vec![0.0; self.layout.len()];
        let losses = self.run(windows, Some(&mut grads))?;
        Ok(((losses.iter().sum::<f64>() / losses.len() as f64) as f32, grads))
    }
}

impl Session for ReferenceSession {
    fn load(&mut self, state: &State) -> Result<()> {
        state.check(&self.layout)?;
        self.weights.flat = widen(&state.params);
        self.moments = [0, 1].map(|i| match &state.moments {
            Some(moments) => widen(&moments[i]),
            None => vec![0.0; self.layout.len()],
        });
        self.steps_done = state.steps_done;
        Ok(())
    }

    fn state(&mut self) -> Result<State> {
        let moments = self.spec.optimizer.map(|_| self.moments.each_ref().map(|moment| narrow(moment)));
        Ok(State { params: narrow(&self.weights.flat), moments, steps_done: self.steps_done })
    }

    fn train(&mut self, windows: &[u32], rates: &[f32]) -> Result<Vec<StepStats>> {
        let adam = self.spec.check_training(windows, rates.len(), self.vocabulary)?;
        let mut stats = Vec::new();
        for (windows, &rate) in windows.chunks(self.spec.batch.ids()).zip(rates) {
            let (loss, grads) = self.loss_and_gradient(windows)?;
            let norm = super::dot(&grads, &grads).sqrt();
            let (first_correction, second_correction) = adam.bias_corrections(self.steps_done);
            let [first, second] = &mut self.moments;
            for tensor in self.layout.tensors() {
                let decay = if tensor.decays() { adam.weight_decay } else { 0.0 };
                for i in tensor.matrix.range() {
                    let grad = grads[i] * adam.clip_scale(norm);
                    first[i] = adam.beta1 * first[i] + (1.0 - adam.beta1) * grad;
                    second[i] = adam.beta2 * second[i] + (1.0 - adam.beta2) * grad * grad;
                    let direction =
                        first[i] / first_correction / ((second[i] / second_correction).sqrt() + adam.epsilon);
                    self.weights.flat[i] -= f64::from(rate) * (decay * self.weights.flat[i] + direction);
                }
            }
            self.steps_done += 1;
            stats.push(StepStats { loss, grad_norm: norm as f32 });
        }
        Ok(stats)
    }

    fn gradient(&mut self, windows: &[u32]) -> Result<(f32, Vec<f32>)> {
        self.spec.check_training(windows, 1, self.vocabulary)?;
        let (loss, grads) = self.loss_and_gradient(windows)?;
        Ok((loss, narrow(&grads)))
    }

    fn evaluate(&mut self, windows: &[u32]) -> Result<Vec<f32>> {
        self.spec.check_evaluation(windows, self.vocabulary)?;
        Ok(narrow(&self.run(windows, None)?))
    }
}
