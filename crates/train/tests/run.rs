//! Whole runs of a tiny model on the CPU.

use std::{fs, num::NonZeroUsize, ops::ControlFlow, path::Path, time::Duration};

use scalelab_cpu::{CpuDevice, CpuOptions};
use scalelab_data::{Dataset, Tokenizer, Tokens};
use scalelab_model::{Backend, ModelConfig, Transformer};
use scalelab_ops::{Precision, Session, SessionSpec, State, StepStats, reference::ReferenceDevice};
use scalelab_train::{
    CHECKPOINT_FILE, Error, Event, Outcome, Run, RunSpec, Schedule, Status, TrainedModel, remove_checkpoint,
    weights_file,
};
use tempfile::tempdir;

const STEP: u64 = 8;

struct Lab {
    spec: RunSpec,
    data: Dataset,
    tokenizer: Tokenizer,
    device: Box<dyn Backend>,
}

impl Lab {
    /// Budgets are given in steps.
    fn new(steps: &[u64]) -> Self {
        let tokenizer = Tokenizer::bytes();
        let text = |numbers: std::ops::Range<u32>| {
            let text: String = numbers.map(|n| format!("{n} and {}; ", n + 1)).collect();
            Tokens::from_ids(&tokenizer.encode(&text).unwrap())
        };
        let data = Dataset { train: text(0..50), valid: text(50..52), vocab_size: 256 };
        let model =
            ModelConfig { context: 4, vocab: 256, layers: 1, dropout: 0.1, ..ModelConfig::of_width(6) };
        let recipe = RunSpec::recipe(model, steps.iter().map(|steps| steps * STEP).collect());
        let spec = RunSpec { batch: 2, warmup_steps: 3, validation_windows: 5, ..recipe };
        Self { spec, data, tokenizer, device: Box::new(cpu(CpuOptions::default())) }
    }

    fn run(&self) -> Run<'_> {
        Run::new(&self.spec, &self.data, &self.tokenizer, self.device.as_ref())
    }

    fn train(&self, folder: &Path) -> Vec<Outcome> {
        untimed(self.run().in_folder(folder).train(|_| ControlFlow::Continue(())).unwrap().unwrap())
    }

    /// Leaves a checkpoint after one more step.
    fn take_a_step(&self, folder: &Path) -> Result<Option<Vec<Outcome>>, Error> {
        self.run().in_folder(folder).train(|_| ControlFlow::Break(()))
    }
}

fn cpu(options: CpuOptions) -> CpuDevice {
    CpuDevice::new(options).unwrap()
}

fn untimed(outcomes: Vec<Outcome>) -> Vec<Outcome> {
    assert!(outcomes.iter().all(|outcome| outcome.seconds > 0.0));
    outcomes.into_iter().map(|outcome| Outcome { seconds: 0.0, ..outcome }).collect()
}

fn weights(folder: &Path, outcome: &Outcome) -> Vec<u8> {
    fs::read(folder.join(weights_file(outcome.tokens))).unwrap()
}

#[test]
fn a_branch_is_bit_for_bit_a_run_of_its_own() {
    for schedule in [Schedule::default(), Schedule::Cosine { floor: 0.1 }] {
        // The first forks inside the warm-up, and the second ends after the third has forked.
        let mut lab = Lab::new(&[2, 33, 37, 70]);
        lab.spec.schedule = schedule;
        let (shared, own) = (tempdir().unwrap(), tempdir().unwrap());
        for branch in lab.train(shared.path()) {
            assert_eq!(
                (branch.status, branch.train_curve.last().unwrap().tokens),
                (Status::Ok, branch.tokens)
            );
            lab.spec.budgets = vec![branch.budget];
            assert_eq!(lab.train(own.path()), std::slice::from_ref(&branch));
            assert!(weights(own.path(), &branch) == weights(shared.path(), &branch));
        }
    }
}

#[test]
fn a_run_stopped_after_every_step_gives_the_same_bits() {
    let lab = Lab::new(&[2, 10, 11, 35]);
    let (whole, pieces) = (tempdir().unwrap(), tempdir().unwrap());
    let expected = lab.train(whole.path());
    let mut seen = Vec::new();
    let outcomes = loop {
        let ending = lab.run().in_folder(pieces.path()).train(|event| {
            let Event::Progress { steps_done, .. } = event else { panic!("{event:?}") };
            seen.push(steps_done);
            ControlFlow::Break(())
        });
        if let Some(outcomes) = ending.unwrap() {
            break outcomes;
        }
    };
    assert_eq!(seen, (1..=lab.spec.cost().steps).collect::<Vec<_>>());
    assert_eq!(untimed(outcomes), expected);
    assert!(expected.iter().all(|outcome| weights(whole.path(), outcome) == weights(pieces.path(), outcome)));

    fs::write(pieces.path().join(".resume.safetensors.partial-7"), "left by a crash").unwrap();
    remove_checkpoint(pieces.path()).unwrap();
    assert_eq!(fs::read_dir(pieces.path()).unwrap().count(), expected.len());
}

#[test]
fn a_crash_loses_only_the_steps_since_the_last_timed_checkpoint() {
    let lab = Lab::new(&[10, 20]);
    let (folder, copy) = (tempdir().unwrap(), tempdir().unwrap());
    let run = lab.run().in_folder(folder.path()).save_every(Duration::ZERO);
    let expected = untimed(run.train(|_| ControlFlow::Continue(())).unwrap().unwrap());
    fs::copy(folder.path().join(CHECKPOINT_FILE), copy.path().join(CHECKPOINT_FILE)).unwrap();
    let resumed = lab.run().in_folder(copy.path()).train(|event| {
        assert!(matches!(event, Event::Progress { steps_done: 2.., .. }), "{event:?}");
        ControlFlow::Continue(())
    });
    assert_eq!(untimed(resumed.unwrap().unwrap()), expected);
}

#[test]
fn a_run_resumes_on_another_device_or_thread_count() {
    let mut lab = Lab::new(&[10, 20]);
    let on_threads = |threads| {
        cpu(CpuOptions { threads: NonZeroUsize::new(threads), precision: Some(Precision::F32), level: None })
    };
    lab.device = Box::new(on_threads(1));
    let expected = lab.train(tempdir().unwrap().path());
    let mut resumed_on = |device: Box<dyn Backend>| {
        let folder = tempdir().unwrap();
        lab.device = Box::new(on_threads(1));
        // Nine steps end inside the first branch.
        (0..9).for_each(|_| assert!(lab.take_a_step(folder.path()).unwrap().is_none()));
        lab.device = device;
        lab.train(folder.path())
    };
    assert_eq!(resumed_on(Box::new(on_threads(3))), expected);
    for (moved, stayed) in resumed_on(Box::new(ReferenceDevice)).iter().zip(&expected) {
        assert_eq!(moved.train_curve[..8], stayed.train_curve[..8]);
        assert!((moved.loss.unwrap() - stayed.loss.unwrap()).abs() < 1e-4);
    }
}

#[test]
fn a_damaged_checkpoint_restarts_the_run() {
    let lab = Lab::new(&[5]);
    let folder = tempdir().unwrap();
    let path = folder.path().join(CHECKPOINT_FILE);
    let expected = lab.train(folder.path());
    lab.take_a_step(folder.path()).unwrap();
    let good = fs::read(&path).unwrap();
    let flipped = |at: usize| {
        let mut bytes = good.clone();
        bytes[at] ^= 1;
        bytes
    };
    let step_count = good.windows(9).position(|text| text == br#"\"steps\""#).unwrap() + 10;
    for damaged in [Vec::new(), good[..good.len() / 2].to_vec(), flipped(good.len() - 1), flipped(step_count)]
    {
        fs::write(&path, damaged).unwrap();
        let mut restarts = 0;
        let outcomes = lab.run().in_folder(folder.path()).train(|event| {
            restarts += usize::from(matches!(event, Event::Restarted { .. }));
            ControlFlow::Continue(())
        });
        assert_eq!((restarts, untimed(outcomes.unwrap().unwrap())), (1, expected.clone()));
    }
}

#[test]
fn a_checkpoint_of_another_run_or_a_later_release_is_refused_and_kept() {
    let folder = tempdir().unwrap();
    let path = folder.path().join(CHECKPOINT_FILE);
    Lab::new(&[5]).take_a_step(folder.path()).unwrap();
    let mut bytes = fs::read(&path).unwrap();

    let (mut other_decay, mut other_text) = (Lab::new(&[5]), Lab::new(&[5]));
    other_decay.spec.optimizer.weight_decay = 0.06;
    other_text.data.valid = other_text.data.train.clone();
    for other in [other_decay, other_text] {
        assert!(other.take_a_step(folder.path()).unwrap_err().to_string().contains("other settings or data"));
        assert!(fs::read(&path).unwrap() == bytes);
    }

    let key = br#"format_version\":"#;
    let version = bytes.windows(key.len()).position(|text| text == key).unwrap() + key.len();
    bytes[version] = b'2';
    fs::write(&path, &bytes).unwrap();
    assert!(matches!(Lab::new(&[5]).take_a_step(folder.path()), Err(Error::NewerFormat { version: 2, .. })));
}

#[test]
fn saved_weights_give_the_recorded_loss_and_repeats_are_counted() {
    let mut lab = Lab::new(&[2, 20]);
    lab.spec.unique_tokens = Some(42);
    let folder = tempdir().unwrap();
    let outcomes = lab.train(folder.path());
    assert_eq!([outcomes[0].unique_tokens, outcomes[1].unique_tokens], [16, 40]);

    let mut scored = vec![0; 21];
    lab.data.valid.read(0, &mut scored);
    let model = TrainedModel::load(&folder.path().join(weights_file(160))).unwrap();
    let score = model.score(&Tokens::from_ids(&scored), 4, lab.device.as_ref(), drop).unwrap();
    assert_eq!((Some(score.loss), score.tokens), (outcomes[1].loss, 20));
    assert!((outcomes[1].bits_per_byte.unwrap() - score.loss / 2f64.ln()).abs() < 1e-12);
}

#[test]
fn a_weights_file_of_format_1_still_opens() {
    let model = TrainedModel::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1.safetensors"))
        .unwrap();
    let text = Tokens::from_ids(&model.tokenizer().encode("7 and 8; ").unwrap());
    let loss = model.score(&text, 4, &ReferenceDevice, drop).unwrap().loss;
    // As PyTorch computes it from the same file.
    assert!((loss - 0.868_678_4).abs() < 1e-6, "{loss}");
}

#[test]
fn a_rate_far_too_high_diverges_and_leaves_no_weights() {
    let mut lab = Lab::new(&[20, 100_000]);
    lab.spec.rate = 5.0;
    let folder = tempdir().unwrap();
    let outcomes = lab.train(folder.path());
    assert!(outcomes.iter().all(|outcome| (outcome.status, outcome.loss) == (Status::Diverged, None)));
    assert!(outcomes[0].divergence.as_ref().unwrap().contains("no better than"));
    assert!(outcomes[1].divergence.as_ref().unwrap().contains("rose from"), "{outcomes:?}");
    assert!(outcomes[1].train_curve.last().unwrap().tokens < 120 * STEP);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_trunk_that_fails_spares_the_branches_that_left_it() {
    let mut lab = Lab::new(&[10, 20, 30, 100_000]);
    let folder = tempdir().unwrap();
    lab.device = Box::new(Overflowing(cpu(CpuOptions::default())));
    let outcomes = lab.train(folder.path());
    for lost in &outcomes[2..] {
        assert_eq!(lost.divergence.as_deref(), Some("its loss or gradient was not finite at step 23"));
    }
    let text = serde_json::to_string(&outcomes).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Outcome>>(&text).unwrap(), outcomes);
    assert_eq!(outcomes[..2], Lab::new(&[10, 20]).train(folder.path()));
}

/// A device on which the loss of step 23 is not a number.
struct Overflowing(CpuDevice);

struct OverflowingSession(Box<dyn Session>);

impl Backend for Overflowing {
    fn name(&self) -> String {
        self.0.name()
    }
    fn precision(&self) -> Precision {
        self.0.precision()
    }
    fn sessions_at_once(&self) -> usize {
        1
    }
    fn free_memory(&self) -> scalelab_ops::Result<u64> {
        self.0.free_memory()
    }
    fn memory_needed(&self, model: &Transformer, spec: &SessionSpec) -> u64 {
        self.0.memory_needed(model, spec)
    }
    fn open(&self, model: &Transformer, spec: &SessionSpec) -> scalelab_ops::Result<Box<dyn Session>> {
        Ok(Box::new(OverflowingSession(self.0.open(model, spec)?)))
    }
}

impl Session for OverflowingSession {
    fn load(&mut self, state: &State) -> scalelab_ops::Result<()> {
        self.0.load(state)
    }
    fn state(&mut self) -> scalelab_ops::Result<State> {
        self.0.state()
    }
    fn train(&mut self, windows: &[u32], rates: &[f32]) -> scalelab_ops::Result<Vec<StepStats>> {
        let numbers = self.0.state()?.steps_done + 1..;
        let spoil = |(number, step)| if number == 23 { StepStats { loss: f32::NAN, ..step } } else { step };
        Ok(numbers.zip(self.0.train(windows, rates)?).map(spoil).collect())
    }
    fn gradient(&mut self, windows: &[u32]) -> scalelab_ops::Result<(f32, Vec<f32>)> {
        self.0.gradient(windows)
    }
    fn evaluate(&mut self, windows: &[u32]) -> scalelab_ops::Result<Vec<f32>> {
        self.0.evaluate(windows)
    }
}
