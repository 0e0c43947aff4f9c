//! `scalelab doctor` and `--device` where there is no usable GPU. `cargo xtask cuda-check` covers the rest.

use std::process::Command;

use crate::support::{json, refusal, scalelab};

fn with_no_gpu(words: &str) -> Command {
    let mut command = scalelab();
    command.env("CUDA_VISIBLE_DEVICES", "-1").args(words.split(' '));
    command
}

const BENCH: &str = "bench --d-model 16 --d-mlp 16 --layers 1 --heads 1 --vocab 16 --seconds 0";

#[test]
fn doctor_times_the_cpu_and_says_why_there_is_no_gpu() {
    let findings = json(&mut with_no_gpu("doctor"));
    assert!(findings["cpu"]["speeds"][0]["tokens_per_s"].as_f64().unwrap() > 0.0);
    assert_eq!(findings["gpus"].as_array().unwrap().len(), 0);
    assert!(findings["obstacles"][0].as_str().unwrap().contains("NVIDIA driver"));
}

#[test]
fn auto_takes_the_cpu_and_cuda_is_refused_with_the_reason() {
    let device = |kind| json(with_no_gpu(BENCH).args(["--device", kind]))["device"].clone();
    assert_eq!(device("auto"), device("cpu"));
    assert!(refusal(with_no_gpu(BENCH).args(["--device", "cuda"])).contains("NVIDIA driver"));
}

#[test]
fn f32_on_a_gpu_is_refused() {
    let message = refusal(with_no_gpu(BENCH).args(["--device", "cuda", "--precision", "f32"]));
    assert!(message.contains("bf16 only"), "{message}");
}
