//! One model on one stream: upload many batches, replay a graph for each, read the results once.

use scalelab_ops::{
    Error, NO_TARGET, Network, Ops, ParamLayout, Result, Session, SessionSpec, State, StepStats,
    dropout::step_key,
};

use crate::{
    CudaOps, Graph,
    kernel::Launch,
    queue::Queue,
    step::{Recording, StepPlan, Training},
};

/// A short sequence of launches is also captured many times over, up to this many launches in all,
/// because the GPU pauses between one graph and the next.
const LONG_GRAPH: usize = 384;

/// The graphs of one sequence of launches, each captured when first needed.
#[derive(Default)]
struct Replayer {
    once: Option<Graph>,
    repeated: Option<Graph>,
}

impl Replayer {
    fn start(&mut self, queue: &Queue, launches: &[Launch], times: usize) -> Result<()> {
        let repeats = (LONG_GRAPH / launches.len()).max(1);
        let long_runs = if repeats > 1 { times / repeats } else { 0 };
        for (slot, repeats, runs) in
            [(&mut self.repeated, repeats, long_runs), (&mut self.once, 1, times - long_runs * repeats)]
        {
            if runs > 0 && slot.is_none() {
                let all: Vec<_> = launches.iter().cycle().take(repeats * launches.len()).cloned().collect();
                *slot = Some(queue.capture(&all)?);
            }
            slot.iter().try_for_each(|graph| graph.start(runs))?;
        }
        Ok(())
    }
}

pub(crate) struct GpuSession {
    ops: CudaOps,
    recording: Recording,
    evaluation: Replayer,
    steps: Replayer,
    spec: SessionSpec,
    layout: ParamLayout,
    vocabulary: usize,
    steps_done: u64,
    /// A session that only evaluates hands back the moments that it was given.
    idle_moments: Option<[Vec<f32>; 2]>,
}

impl GpuSession {
    pub fn open(mut ops: CudaOps, network: &impl Network, spec: &SessionSpec) -> Result<Self> {
        let recording = Recording::new(&mut ops, network, spec)?;
        ops.queue.prepare(recording.launches())?;
        Ok(Self {
            ops,
            recording,
            evaluation: Replayer::default(),
            steps: Replayer::default(),
            spec: *spec,
            layout: network.layout().clone(),
            vocabulary: network.vocabulary(),
            steps_done: 0,
            idle_moments: None,
        })
    }

    /// Uploads batches, and the plans of the steps at these rates, and rewinds the cursor.
    fn feed(&mut self, windows: &[u32], rates: &[f32]) -> Result<()> {
        let (queue, feed) = (&mut self.ops.queue, &self.recording.feed);
        queue.clear(&feed.cursor)?;
        queue.write(&feed.windows, windows)?;
        let Some(optimizer) = self.spec.optimizer.filter(|_| !rates.is_empty()) else {
            return Ok(());
        };
        let plans = rates.iter().zip(self.steps_done..).map(|(&rate, steps_done)| {
            let (first, second) = optimizer.bias_corrections(steps_done);
            StepPlan {
                rate,
                first_correction: first.recip() as f32,
                second_correction: second.recip() as f32,
                dropout_key: step_key(self.spec.seed, steps_done),
            }
        });
        queue.write(&feed.plans, &plans.collect::<Vec<_>>())
    }
}

fn training(recording: &Recording) -> Result<&Training> {
    recording.training.as_ref().ok_or_else(|| Error::Unsupported("this session can only evaluate".into()))
}

impl Session for GpuSession {
    fn load(&mut self, state: &State) -> Result<()> {
        state.check(&self.layout)?;
        let queue = &mut self.ops.queue;
        queue.write(&self.recording.weights.flat.buffer, &state.params)?;
        queue.start(&self.recording.packing)?;
        self.steps_done = state.steps_done;
        let Some(Training { moments, .. }) = &self.recording.training else {
            self.idle_moments.clone_from(&state.moments);
            return Ok(());
        };
        match &state.moments {
            Some(values) => {
                moments.iter().zip(values).try_for_each(|(to, values)| queue.write(&to.buffer, values))
            }
            None => moments.iter().try_for_each(|moment| queue.clear(&moment.buffer)),
        }
    }

    fn state(&mut self) -> Result<State> {
        let moments = match &self.recording.training {
            Some(Training { moments: [first, second], .. }) => {
                Some([self.ops.read_flat(first)?, self.ops.read_flat(second)?])
            }
            None => self.idle_moments.clone(),
        };
        Ok(State {
            params: self.ops.read_flat(&self.recording.weights.flat)?,
            moments,
            steps_done: self.steps_done,
        })
    }

    fn train(&mut self, windows: &[u32], rates: &[f32]) -> Result<Vec<StepStats>> {
        self.spec.check_training(windows, rates.len(), self.vocabulary)?;
        let at_once = self.recording.feed.capacity(self.spec.batch);
        let mut stats = Vec::with_capacity(rates.len());
        for (windows, rates) in windows.chunks(at_once * self.spec.batch.ids()).zip(rates.chunks(at_once)) {
            self.feed(windows, rates)?;
            self.steps.start(&self.ops.queue, &training(&self.recording)?.launches, rates.len())?;
            let results = self.ops.queue.read::<[f32; 2]>(&self.recording.feed.results, rates.len())?;
            stats.extend(results.into_iter().map(|[loss, grad_norm]| StepStats { loss, grad_norm }));
            self.steps_done += rates.len() as u64;
        }
        Ok(stats)
    }

    fn gradient(&mut self, windows: &[u32]) -> Result<(f32, Vec<f32>)> {
        self.spec.check_training(windows, 1, self.vocabulary)?;
        self.feed(windows, &[0.0])?;
        let Training { grads, launches, gradient_launches, .. } = training(&self.recording)?;
        self.ops.queue.start(&launches[..*gradient_launches])?;
        let losses = self.ops.queue.read::<f32>(&self.recording.batch.losses, self.spec.batch.tokens())?;
        let gradient = self.ops.read_flat(grads)?;
        // A step starts from a gradient of zero.
        self.ops.queue.clear(&grads.buffer)?;
        let loss = losses.iter().copied().map(f64::from).sum::<f64>() / losses.len() as f64;
        Ok((loss as f32, gradient))
    }

    fn evaluate(&mut self, windows: &[u32]) -> Result<Vec<f32>> {
        let count = self.spec.check_evaluation(windows, self.vocabulary)?;
        let pass = self.recording.batch.shape;
        let mut losses = Vec::new();
        for windows in windows.chunks(self.recording.feed.capacity(pass) * pass.ids()) {
            let passes = windows.len().div_ceil(pass.ids());
            let mut padded = windows.to_vec();
            padded.resize(passes * pass.ids(), NO_TARGET);
            self.feed(&padded, &[])?;
            self.evaluation.start(&self.ops.queue, &self.recording.evaluation, passes)?;
            losses.extend(self.ops.queue.read::<f32>(&self.recording.feed.results, passes * pass.tokens())?);
        }
        losses.truncate(count * pass.context);
        Ok(losses)
    }
}
