//! The manual backward pass against finite differences of the forward pass, in f64.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scalelab_model::{Init, ModelConfig, Positions, Transformer};
use scalelab_ops::{BatchShape, Gradient, HostBatch, Mode, Network, Ops, Weights, reference::Reference};

const SHAPE: BatchShape = BatchShape { sequences: 2, context: 4 };

fn tiny(positions: Positions, dropout: f32) -> Transformer {
    let config =
        ModelConfig { d_model: 10, d_mlp: 7, layers: 2, heads: 2, context: 5, vocab: 6, positions, dropout };
    Transformer::new(config).unwrap()
}

/// The summed loss, and in [`Mode::Train`] its gradient.
fn run(model: &Transformer, params: &[f64], mode: Mode) -> (f64, Vec<f64>) {
    let mut ops = Reference;
    let mut batch = ops.new_batch(SHAPE).unwrap();
    let windows = &[3, 1, 4, 1, 5, 0, 2, 2, 5, 3];
    ops.write_batch(&mut batch, HostBatch { windows, dropout_key: 9, first_token: 0 }).unwrap();
    let weights = Weights { flat: params.to_vec(), packed: () };
    let mut grads = vec![0.0; params.len()];
    let gradient = (mode == Mode::Train).then_some(Gradient { flat: &mut grads, scale: 1.0 });
    model.workspace(&mut ops, SHAPE, mode).unwrap().run(&mut ops, &weights, &mut batch, gradient).unwrap();
    (ops.read_losses(&batch).unwrap().iter().sum(), grads)
}

fn random_params(model: &Transformer) -> Vec<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let params = model.initial_params(Init::FanIn(1.0), 1);
    params.iter().map(|&value| f64::from(value) + rng.random_range(-0.2..0.2)).collect()
}

#[test]
fn every_gradient_matches_a_central_difference() {
    for model in [tiny(Positions::Learned, 0.0), tiny(Positions::Rotary { base: 10.0 }, 0.2)] {
        let mut params = random_params(&model);
        let (_, grads) = run(&model, &params, Mode::Train);
        for tensor in model.layout().tensors() {
            assert!(grads[tensor.matrix.range()].iter().any(|grad| grad.abs() > 1e-3), "{}", tensor.name);
            for i in tensor.matrix.range() {
                let (value, step) = (params[i], 1e-5);
                let [above, below] = [step, -step].map(|step| {
                    params[i] = value + step;
                    run(&model, &params, Mode::Train).0
                });
                params[i] = value;
                let slope = (above - below) / (2.0 * step);
                assert!(
                    (slope - grads[i]).abs() < 1e-7,
                    "{}[{i}]: {} against {slope}",
                    tensor.name,
                    grads[i]
                );
            }
        }
    }
}

#[test]
fn evaluation_is_the_training_pass_without_dropout() {
    let (plain, dropping) = (tiny(Positions::Learned, 0.0), tiny(Positions::Learned, 0.5));
    let params = random_params(&plain);
    let loss = run(&plain, &params, Mode::Train).0;
    assert_eq!(run(&dropping, &params, Mode::Evaluate).0, loss);
    assert_ne!(run(&dropping, &params, Mode::Train).0, loss);
}
