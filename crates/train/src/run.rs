//! The training loop. One session walks the trunk; at each budget's fork the state is set aside, the
//! branch runs to its end and is scored, and the trunk goes on from the fork.

use std::{
    fs,
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use scalelab_data::{Dataset, EvalWindows, Tokenizer};
use scalelab_model::{Backend, Transformer};
use scalelab_ops::{BatchShape, Session, State};

use crate::{
    Error, Outcome, Result, RunSpec, Score, Status, TrainedModel,
    files::{CHECKPOINT_FILE, Checkpoint, Position, weights_file},
    score::score,
    spec::Feed,
};

/// Calls to the device are sized to take about this long: a GPU is kept busy, and a stop is prompt.
const SECONDS_A_CALL: f64 = 0.2;
const MOST_IDS_A_CALL: usize = 1 << 22;
const TOKENS_AN_EVALUATION_CALL: usize = 1 << 18;
/// However slow the disk, training gets this many times as long as the last checkpoint took.
const TRAINING_PER_SAVE: u32 = 15;

/// What a run tells its caller.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Some steps were taken. This comes a few times a second, or after each step if steps are slower.
    Progress {
        /// Steps so far, out of [`Cost::steps`](crate::Cost::steps), those before a resumption included.
        steps_done: u64,
        /// The latest batch's loss.
        loss: f32,
    },
    /// The checkpoint was damaged, so the run starts again.
    Restarted {
        /// What was wrong with it.
        reason: String,
    },
}

/// A run that is ready to train.
pub struct Run<'a> {
    spec: &'a RunSpec,
    data: &'a Dataset,
    tokenizer: &'a Tokenizer,
    backend: &'a dyn Backend,
    folder: Option<PathBuf>,
    save_every: Duration,
}

impl<'a> Run<'a> {
    /// A run that writes no files. `tokenizer` is the one that made `data`.
    pub fn new(
        spec: &'a RunSpec,
        data: &'a Dataset,
        tokenizer: &'a Tokenizer,
        backend: &'a dyn Backend,
    ) -> Self {
        Self { spec, data, tokenizer, backend, folder: None, save_every: Duration::from_secs(30) }
    }

    /// Keeps a checkpoint and each budget's [weights](weights_file) in `folder`, and resumes from a
    /// checkpoint found there. One run at a time may use a folder.
    pub fn in_folder(self, folder: impl AsRef<Path>) -> Self {
        Self { folder: Some(folder.as_ref().to_owned()), ..self }
    }

    /// Changes the time between checkpoints from 30 seconds.
    pub fn save_every(self, save_every: Duration) -> Self {
        Self { save_every, ..self }
    }

    /// Trains, and gives one outcome for each budget. If `observe` breaks, it saves a checkpoint and
    /// gives `None`.
    ///
    /// A checkpoint stays until [`remove_checkpoint`](crate::remove_checkpoint), which is for the caller
    /// to call once the outcomes are stored.
    pub fn train(&self, mut observe: impl FnMut(Event) -> ControlFlow<()>) -> Result<Option<Vec<Outcome>>> {
        let feed = self.spec.feed(self.data)?;
        let model = Transformer::new(self.spec.model)?;
        let mut session = self.backend.open(&model, &self.spec.session())?;
        let saved = match &self.folder {
            Some(folder) => self.resume(folder, &model, &mut observe)?,
            None => ControlFlow::Continue(None),
        };
        let ControlFlow::Continue(saved) = saved else {
            return Ok(None);
        };
        let (position, state, fork_state) = match saved {
            Some(saved) => (saved.position, saved.state, saved.fork_state),
            None => {
                let params = model.initial_params(self.spec.init, self.spec.seed);
                (Position::start(self.spec, self.data), State::fresh(params), None)
            }
        };
        session.load(&state)?;
        drop(state);
        let next_save = Instant::now().checked_add(self.save_every);
        let observe = &mut observe;
        Trainer {
            run: self,
            model,
            feed,
            session,
            position,
            fork_state,
            steps_a_call: 1.0,
            next_save,
            observe,
        }
        .train()
    }

    fn resume(
        &self,
        folder: &Path,
        model: &Transformer,
        observe: &mut impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<ControlFlow<(), Option<Checkpoint>>> {
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let path = folder.join(CHECKPOINT_FILE);
        if !path.try_exists().map_err(Error::io(&path))? {
            return Ok(ControlFlow::Continue(None));
        }
        match Checkpoint::load(&path, model, &Position::start(self.spec, self.data)) {
            Err(damage @ Error::BadFile { .. }) => {
                Ok(observe(Event::Restarted { reason: damage.to_string() }).map_continue(|()| None))
            }
            loaded => Ok(ControlFlow::Continue(Some(loaded?))),
        }
    }
}

struct Trainer<'a> {
    run: &'a Run<'a>,
    model: Transformer,
    feed: Feed,
    session: Box<dyn Session>,
    position: Position,
    /// The state that goes with `position.fork`.
    fork_state: Option<State>,
    steps_a_call: f64,
    next_save: Option<Instant>,
    observe: &'a mut dyn FnMut(Event) -> ControlFlow<()>,
}

impl Trainer<'_> {
    fn train(mut self) -> Result<Option<Vec<Outcome>>> {
        let spec = self.run.spec;
        for (index, &budget) in spec.budgets.iter().enumerate().skip(self.position.finished.len()) {
            if index + 1 < spec.budgets.len() && self.position.fork.is_none() {
                if self.advance(budget, spec.trunk_steps(budget))?.is_break() {
                    return Ok(None);
                }
                self.position.fork = Some(self.position.trace.clone());
                self.fork_state = Some(self.session.state()?);
            }
            if self.advance(budget, spec.steps(budget))?.is_break() {
                return Ok(None);
            }
            let outcome = self.finish(budget)?;
            self.position.finished.push(outcome);
            if let Some((trace, state)) = self.position.fork.take().zip(self.fork_state.take()) {
                self.position.trace = trace;
                self.session.load(&state)?;
            }
        }
        Ok(Some(self.position.finished))
    }

    /// Trains towards `budget` until `end` steps are done, the run diverges or the caller breaks.
    fn advance(&mut self, budget: u64, end: u64) -> Result<ControlFlow<()>> {
        let spec = self.run.spec;
        if self.position.trace.steps == 0 {
            self.probe()?;
        }
        while self.position.trace.steps < end && self.position.trace.divergence.is_none() {
            let next_probe = spec.next_probe(self.position.trace.steps);
            let loss = self.take_steps(budget, end.min(next_probe))?;
            if self.position.trace.steps == next_probe {
                self.probe()?;
            }
            let finished = &spec.budgets[..self.position.finished.len()];
            let in_branches: u64 =
                finished.iter().map(|&done| spec.steps(done) - spec.trunk_steps(done)).sum();
            let steps_done = in_branches + self.position.trace.steps;
            let flow = (self.observe)(Event::Progress { steps_done, loss });
            if flow.is_break() || self.next_save.is_some_and(|due| Instant::now() >= due) {
                self.save()?;
            }
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Makes one call to the device, which ends at step `limit` or before, and gives its last loss.
    fn take_steps(&mut self, budget: u64, limit: u64) -> Result<f32> {
        let (spec, trace, started) = (self.run.spec, &mut self.position.trace, Instant::now());
        let ids_a_step = spec.session().batch.ids();
        let count = (self.steps_a_call as u64).min((MOST_IDS_A_CALL / ids_a_step) as u64);
        let steps = trace.steps..limit.min(trace.steps + count.max(1));
        let rates: Vec<f32> = steps.clone().map(|step| spec.rate_at(budget, step) as f32).collect();
        let mut ids = vec![0; rates.len() * ids_a_step];
        self.feed.train.fill(steps.start * spec.batch as u64, &mut ids);
        let stats = self.session.train(&ids, &rates)?;
        trace.record_steps(spec, &stats);

        let seconds = started.elapsed().as_secs_f64();
        trace.seconds += seconds;
        self.steps_a_call =
            (SECONDS_A_CALL * rates.len() as f64 / seconds).min(4.0 * self.steps_a_call).max(1.0);
        Ok(stats.last().map_or(f32::NAN, |step| step.loss))
    }

    /// Gives the validation curve a point at the present step.
    fn probe(&mut self) -> Result<()> {
        let (spec, trace) = (self.run.spec, &self.position.trace);
        if trace.divergence.is_none() && !trace.is_probed(spec) {
            let loss = self.score(&self.feed.probe.clone())?.loss;
            self.position.trace.record_probe(spec, loss);
        }
        Ok(())
    }

    fn score(&mut self, windows: &EvalWindows) -> Result<Score> {
        let (spec, started) = (self.run.spec, Instant::now());
        let batches = (TOKENS_AN_EVALUATION_CALL / spec.batch_tokens() as usize).max(1);
        let call = BatchShape { sequences: batches * spec.batch, context: spec.model.context };
        let score = score(self.session.as_mut(), windows, call, self.run.tokenizer, drop)?;
        self.position.trace.seconds += started.elapsed().as_secs_f64();
        Ok(score)
    }

    /// Scores the model at a branch's end, and writes its weights.
    fn finish(&mut self, budget: u64) -> Result<Outcome> {
        let spec = self.run.spec;
        self.probe()?;
        self.position.trace.close_point(spec);
        self.position.trace.check_improvement();
        let score = match self.position.trace.divergence {
            None => Some(self.score(&self.feed.validation.clone())?),
            Some(_) => None,
        };
        let score = score.filter(|score| self.position.trace.accept(score.loss));

        let tokens = spec.steps(budget) * spec.batch_tokens();
        if let (Some(folder), Some(_)) = (&self.run.folder, score) {
            let params = self.session.state()?.params;
            let trained = TrainedModel::new(self.model.clone(), params, self.run.tokenizer.clone())?;
            trained.save(&folder.join(weights_file(tokens)))?;
        }
        let trace = std::mem::take(&mut self.position.trace);
        Ok(Outcome {
            budget,
            status: if score.is_some() { Status::Ok } else { Status::Diverged },
            divergence: trace.divergence,
            loss: score.map(|score| score.loss),
            bits_per_byte: score.map(|score| score.bits_per_byte),
            tokens,
            unique_tokens: tokens.min(self.feed.train.unique_tokens()),
            steps: spec.steps(budget),
            seconds: trace.seconds,
            train_curve: trace.train_curve,
            validation_curve: trace.validation_curve,
        })
    }

    fn save(&mut self) -> Result<()> {
        let Some(folder) = &self.run.folder else {
            return Ok(());
        };
        let (started, state) = (Instant::now(), self.session.state()?);
        let path = folder.join(CHECKPOINT_FILE);
        Checkpoint::save(&path, &self.model, &self.position, &state, self.fork_state.as_ref())?;
        let wait = self.run.save_every.max(TRAINING_PER_SAVE * started.elapsed());
        self.next_save = Instant::now().checked_add(wait);
        Ok(())
    }
}
