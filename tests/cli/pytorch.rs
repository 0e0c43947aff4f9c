//! The loss, the gradient and ten AdamW steps, beside PyTorch in f64 from the same weights.

use std::{collections::HashMap, fs, path::Path};

use scalelab_cpu::{CpuDevice, CpuOptions, Level};
use scalelab_data::Tokenizer;
use scalelab_model::{Backend, Init, ModelConfig, Positions, Transformer};
use scalelab_ops::{
    AdamW, BatchShape, Network, Precision, SessionSpec, State, dropout::combine, reference::ReferenceDevice,
};
use scalelab_train::TrainedModel;
use serde::Deserialize;

use crate::support::{python_script, stdout};

const RATES: [f32; 10] = [0.002, 0.004, 0.006, 0.006, 0.006, 0.006, 0.005, 0.004, 0.003, 0.001];

struct Case {
    model: Transformer,
    spec: SessionSpec,
    start: Vec<f32>,
    windows: Vec<u32>,
}

#[derive(Deserialize)]
struct Expected {
    gradient: HashMap<String, Vec<f64>>,
    losses: Vec<f64>,
    norms: Vec<f64>,
    weights: HashMap<String, Vec<f64>>,
}

impl Case {
    fn new(config: ModelConfig, sequences: usize, micro_batch: Option<usize>) -> Self {
        let model = Transformer::new(config).unwrap();
        let mut start = model.initial_params(Init::default(), 1);
        // Biases of 0 and gains of 1 would hide faults.
        for tensor in model.layout().tensors().iter().filter(|tensor| !tensor.decays()) {
            for i in tensor.matrix.range() {
                start[i] += (combine(2, i as u32) % 201) as f32 / 1000.0 - 0.1;
            }
        }
        let batch = BatchShape { sequences, context: config.context };
        // Low ids come more often, so there is something to learn.
        let id = |i| combine(3, i) % (1 + combine(4, i) % config.vocab as u32);
        let windows = (0..(RATES.len() * batch.ids()) as u32).map(id).collect();
        let optimizer = Some(AdamW { clip: 0.25, weight_decay: 0.5, ..AdamW::default() });
        Self { model, spec: SessionSpec { batch, micro_batch, optimizer, seed: 0 }, start, windows }
    }

    fn write(&self, folder: &Path) {
        let trained = TrainedModel::new(self.model.clone(), self.start.clone(), Tokenizer::bytes()).unwrap();
        trained.save(&folder.join("weights.safetensors")).unwrap();
        let job = serde_json::json!({
            "batch": self.spec.batch.sequences,
            "windows": self.windows,
            "rates": RATES,
            "optimizer": self.spec.optimizer,
        });
        fs::write(folder.join("job.json"), job.to_string()).unwrap();
    }

    fn compare(&self, device: &dyn Backend, expected: &Expected) {
        let roundoff = device.precision().unit_roundoff().max(f64::from(f32::EPSILON) / 2.0);
        // A gradient passes through some tens of roundings; f32's exp and long sums add a floor.
        let smooth = (8.0 * roundoff).max(1e-5);
        // Adam's first steps are near ±rate, so the few gradients within rounding of zero may flip.
        let stepped = 2.0 * roundoff.sqrt();
        let check = |what: &str, tolerance: f64, pairs: &mut dyn Iterator<Item = (f64, f64)>| {
            let (miss, size) = pairs
                .fold((0.0, 0.0), |sums, (got, want)| (sums.0 + (got - want).powi(2), sums.1 + want * want));
            let error: f64 = f64::sqrt(miss / size);
            let (name, precision, config) = (device.name(), device.precision(), self.model.config());
            assert!(
                error < tolerance,
                "{name} in {precision}, {config:?}: {what} is off by {error:.1e}, over {tolerance:.1e}"
            );
        };

        let mut session = device.open(&self.model, &self.spec).unwrap();
        session.load(&State::fresh(self.start.clone())).unwrap();
        let (loss, gradient) = session.gradient(&self.windows[..self.spec.batch.ids()]).unwrap();
        check("the first loss", smooth / 10.0, &mut [(f64::from(loss), expected.losses[0])].into_iter());
        let steps = session.train(&self.windows, &RATES).unwrap();
        for (step, (&loss, &norm)) in steps.iter().zip(expected.losses.iter().zip(&expected.norms)) {
            assert!(norm > self.spec.optimizer.unwrap().clip, "clipping must be active");
            check("a step's loss", smooth / 10.0, &mut [(f64::from(step.loss), loss)].into_iter());
            check("a step's gradient norm", smooth, &mut [(f64::from(step.grad_norm), norm)].into_iter());
        }

        let end = session.state().unwrap().params;
        let width = self.model.config().d_model;
        assert_eq!(expected.weights.len(), self.model.layout().tensors().len());
        for tensor in self.model.layout().tensors() {
            let (name, places) = (&tensor.name, || tensor.matrix.range());
            let mut gradients =
                places().zip(&expected.gradient[name]).map(|(i, &want)| (f64::from(gradient[i]), want));
            check(&format!("the gradient of {name}"), smooth, &mut gradients);
            // Softmax ignores a bias on the keys, so its gradient is rounding alone, which Adam scales up.
            let is_key_bias =
                |i: usize| name.ends_with("c_attn.bias") && (i - tensor.matrix.offset) / width == 1;
            let mut updates = (places().zip(&expected.weights[name]))
                .filter(|&(i, _)| !is_key_bias(i))
                .map(|(i, &want)| (f64::from(end[i] - self.start[i]), want - f64::from(self.start[i])));
            check(&format!("the update of {name}"), stepped, &mut updates);
        }
    }
}

/// The reference, and the CPU with every kind of kernel that it can run.
fn devices() -> Vec<Box<dyn Backend>> {
    let mut devices: Vec<Box<dyn Backend>> = vec![Box::new(ReferenceDevice)];
    for level in Level::available() {
        let cpu = |precision| {
            CpuDevice::new(CpuOptions { level: Some(level), precision: Some(precision), threads: None })
        };
        devices.push(Box::new(cpu(Precision::F32).unwrap()));
        if let Ok(bf16) = cpu(Precision::Bf16) {
            devices.push(Box::new(bf16));
        }
    }
    devices
}

#[test]
fn training_matches_pytorch() {
    let Some(mut script) = python_script("train_steps.py") else { return };
    let round = ModelConfig { context: 32, vocab: 256, ..ModelConfig::of_width(32) };
    let ragged =
        ModelConfig { d_model: 21, d_mlp: 37, layers: 3, heads: 3, context: 19, vocab: 259, ..round };
    let cases = [
        Case::new(round, 4, None),
        Case::new(ragged, 5, Some(2)),
        Case::new(ModelConfig { positions: Positions::Learned, ..round }, 3, Some(1)),
        Case::new(ModelConfig { positions: Positions::Learned, ..ragged }, 3, None),
    ];
    let folders = cases.each_ref().map(|_| tempfile::tempdir().unwrap());
    for (case, folder) in cases.iter().zip(&folders) {
        case.write(folder.path());
        script.arg(folder.path());
    }
    let expected: [Expected; 4] = serde_json::from_str(&stdout(&mut script)).unwrap();
    for device in devices() {
        cases.iter().zip(&expected).for_each(|(case, expected)| case.compare(device.as_ref(), expected));
    }
}
