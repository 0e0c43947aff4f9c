//! `scalelab eval` on our own checkpoints and on GPT-2 models.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use scalelab_data::Tokenizer;
use scalelab_model::{ModelConfig, Positions, Transformer};
use scalelab_ops::Network;
use scalelab_train::TrainedModel;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::{json, or_skip, python_script, refusal, scalelab, stdout};

const TEXT: &str = "The harbour froze early that year, and the ferry stayed at its mooring until March.\n\n\
    People walked across the ice to the market, pulling sledges of firewood, fish and flour. A café opened \
    halfway, in a tent; it sold 200 cups of coffee a day.\n";

fn eval(model: impl AsRef<Path>, text: &Path) -> Command {
    let mut command = scalelab();
    command.arg("eval").arg(model.as_ref()).arg("--corpus").arg(text).args(["--device", "cpu"]);
    command
}

fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    fs::write(folder.join(name), contents).unwrap();
    folder.join(name)
}

/// With all its weights zero, a model gives each of the 256 bytes the same chance.
fn blank_model(folder: &Path, positions: Positions) -> PathBuf {
    let model =
        Transformer::new(ModelConfig { vocab: 256, context: 16, positions, ..ModelConfig::of_width(8) })
            .unwrap();
    let (params, path) = (vec![0.0; model.layout().len()], folder.join("blank.safetensors"));
    TrainedModel::new(model, params, Tokenizer::bytes()).unwrap().save(&path).unwrap();
    path
}

#[test]
fn every_token_but_the_first_is_scored_whatever_the_window() {
    let folder = tempdir().unwrap();
    let model = blank_model(folder.path(), Positions::default());
    for (text, window) in
        [("ab", "16"), (&TEXT[..17], "16"), (&TEXT[..18], "16"), (TEXT, "1"), (TEXT, "100000")]
    {
        let score = json(eval(&model, &write(folder.path(), "text.txt", text)).args(["--seq", window]));
        assert_eq!(score["tokens"], text.len() - 1);
        assert!((score["loss"].as_f64().unwrap() - 256f64.ln()).abs() < 1e-5, "{score}");
        assert!((score["bits_per_byte"].as_f64().unwrap() - 8.0).abs() < 1e-5, "{score}");
    }
    assert!(stdout(&mut eval(&model, &folder.path().join("text.txt"))).contains("5.5452"));
    for (window, is_longer) in [("16", false), ("17", true)] {
        let output = eval(&model, &folder.path().join("text.txt")).args(["--seq", window]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("trained on windows of 16"), is_longer);
    }
}

#[test]
fn bad_models_and_texts_are_refused_with_their_cause() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let (model, text) = (blank_model(folder, Positions::Learned), write(folder, "text.txt", TEXT));
    let refused = |command: &mut Command, cause: &str| {
        let message = refusal(command);
        assert!(message.contains(cause), "{message}");
    };
    refused(&mut eval(&model, &write(folder, "short.txt", "a")), "too short");
    refused(&mut eval(&model, &folder.join("absent.txt")), "absent.txt");
    refused(eval(&model, &text).args(["--seq", "17"]), "16 learned positions");
    refused(eval(&model, &text).args(["--seq", "0"]), "--seq");
    refused(&mut eval("runs/absent.safetensors", &text), "no such file");
    refused(&mut eval(&text, &text), "not a safetensors file");
    refused(&mut eval(folder, &text), "no config.json");

    let mut bytes = fs::read(&model).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    refused(&mut eval(write(folder, "flipped.safetensors", bytes), &text), "checksum");

    write(folder, "config.json", r#"{"model_type": "llama"}"#);
    refused(&mut eval(folder, &text), "\"llama\", and only \"gpt2\"");
    let mut config = json!({
        "model_type": "gpt2", "n_embd": 8, "n_head": 1, "n_layer": 2, "n_positions": 16, "vocab_size": 300
    });
    write(folder, "config.json", config.to_string());
    Tokenizer::bytes().save(folder).unwrap();
    fs::copy(&model, folder.join("model.safetensors")).unwrap();
    refused(&mut eval(folder, &text), "wte.weight has the shape [256, 8], but the model needs [300, 8]");
    config["activation_function"] = "relu".into();
    write(folder, "config.json", config.to_string());
    refused(&mut eval(folder, &text), "activation_function");
}

#[test]
fn gpt2_models_score_as_in_transformers() {
    const ON_HUB: &str = "distilbert/distilgpt2";
    let Some(mut script) = python_script("gpt2_losses.py") else { return };
    let folder = tempdir().unwrap();
    let text = write(folder.path(), "text.txt", TEXT);
    let mut expected: HashMap<String, Option<Value>> =
        serde_json::from_str(&stdout(script.arg(&text).arg(folder.path()).arg(ON_HUB))).unwrap();
    let compare = |model: &str, expected: Value, tolerance: f64| {
        let score = json(&mut eval(model, &text));
        let miss = score["loss"].as_f64().unwrap() - expected["loss"].as_f64().unwrap();
        assert!(
            miss.abs() < tolerance && score["tokens"] == expected["tokens"],
            "{model}: {score}, not {expected}"
        );
    };

    let on_hub = expected.remove(ON_HUB).unwrap();
    assert_eq!(expected.len(), 3);
    for (model, score) in expected {
        Tokenizer::bytes().save(Path::new(&model)).unwrap();
        compare(&model, score.unwrap(), 1e-5);
    }
    if let Some(score) = or_skip(on_hub, "distilbert/distilgpt2 from the Hugging Face hub") {
        compare(ON_HUB, score, 1e-3);
    }
}
