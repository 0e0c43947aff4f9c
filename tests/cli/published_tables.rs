//! Published run tables, read as their authors left them, against reference fits made with SciPy.

use std::{fs, path::Path};

use serde_json::Value;

use crate::{
    support::{json, refusal, shared},
    tables::{assert_near, command},
};

/// The flags that express the row rule of each reference fit.
const RULES: [(&str, &[&str]); 15] = [
    ("epoch_240", &["--where", "loss < 3.44"]),
    ("epoch_245", &[]),
    ("muennighoff_le2.5ep", &["--where", "tokens/unique_tokens <= 2.5"]),
    ("muennighoff_le2ep", &["--where", "tokens/unique_tokens <= 2"]),
    ("muennighoff_1ep", &["--where", "tokens/unique_tokens <= 1"]),
    ("gemstones_hot", &[]),
    ("marin_comma", &["--where", "Name !~ validation-optimal"]),
    ("marin_dclm", &["--where", "Name !~ validation-optimal"]),
    ("llama3", &[]),
    ("gadre_c4_original", &["--loss-col", "loss_c4_val", "--where", "dataset=c4_original"]),
    ("gadre_rpj", &["--loss-col", "loss_c4_val", "--where", "dataset=rpj"]),
    ("gadre_rw_original", &["--loss-col", "loss_c4_val", "--where", "dataset=rw_original"]),
    ("steplaw_best", &["--loss-col", "smooth loss", "--best-per", "N,D"]),
    ("porian_rw_tuned_short_const_standard_val", &["--where", "config=rw_tuned_short_const_standard_val"]),
    ("porian_rw_base_long_kaplan_kaplan_train", &["--where", "config=rw_base_long_kaplan_kaplan_train"]),
];

fn expected(runs: &Path) -> Value {
    serde_json::from_slice(&fs::read(runs.join("expected.json")).unwrap()).unwrap()
}

fn fit(runs: &Path, file: &str, flags: &[&str]) -> Value {
    json(command("fit", runs.join("published").join(file), "--law chinchilla --resamples 20").args(flags))
}

#[test]
fn each_fit_reaches_its_reference_objective() {
    let Some(runs) = shared("runs") else { return };
    for (name, reference) in expected(&runs)["chinchilla"].as_object().unwrap() {
        let (_, flags) = RULES.iter().find(|(rule, _)| rule == name).unwrap();
        let fit = fit(&runs, reference["file"].as_str().unwrap(), flags);
        assert_eq!(fit["rows"], reference["rows"], "{name}");
        let [found, best] = [&fit, reference].map(|fit| fit["objective"].as_f64().unwrap());
        assert!(found <= best * (1.0 + 1e-6), "{name}: {found} is above {best}");
        // A low objective alone would not show that the columns were read in the right units.
        for constant in ["E", "A", "B", "alpha", "beta"] {
            assert_near(&fit["constants"][constant], reference[constant].as_f64().unwrap(), 0.01);
        }
    }
}

#[test]
fn standard_errors_match_epochs() {
    let Some(runs) = shared("runs") else { return };
    let table = runs.join("published/epoch/svg_extracted_data.csv");
    let fit = json(&mut command("fit", table, "--law chinchilla --where loss<3.44"));
    let published = &expected(&runs)["chinchilla"]["epoch_240"]["published_bootstrap_se"];
    for constant in ["E", "A", "B", "alpha", "beta"] {
        assert_near(&fit["standard_errors"][constant], published[constant].as_f64().unwrap(), 0.15);
    }
}

#[test]
fn isoflop_exponents_match_porians() {
    let Some(runs) = shared("runs") else { return };
    let expected = expected(&runs);
    let set_ups = expected["other_laws"]["porian_parabola_N_opt"].as_object().unwrap();
    assert_eq!(set_ups.len(), 10);
    for (config, reference) in set_ups {
        let fit = fit(&runs, "porian/isoflop_points.csv", &["--where", &format!("config={config}")]);
        let found = fit["isoflop"]["scaling"]["exponent"]["value"].as_f64().unwrap();
        let published = reference["published_akima_weighted"].as_f64().unwrap();
        assert!((found - published).abs() <= 0.03, "{config}: {found} against {published}");
    }
}

#[test]
fn repeated_tokens_rates_and_batches_reach_their_laws() {
    let Some(runs) = shared("runs") else { return };
    let published = runs.join("published");
    let repeated = json(&mut command(
        "fit",
        published.join("muennighoff/fit_subset.csv"),
        "--law repeated --resamples 20",
    ));
    assert_eq!(repeated["rows"], 182);
    let grid = published.join("steplaw/dense_lr_bs_loss.csv");
    for law in ["learning-rate", "batch"] {
        let flags = format!("--law {law} --resamples 20 --loss-col smooth_loss --batch-col bs*2048");
        assert_eq!(json(&mut command("fit", &grid, &flags))["rows"], 129, "{law}");
    }
}

#[test]
fn tables_that_need_a_flag_say_which() {
    let Some(runs) = shared("runs") else { return };
    for file in ["gadre/models.csv", "steplaw/dense_lr_bs_loss.csv"] {
        let message = refusal(&mut command("fit", runs.join("published").join(file), ""));
        assert!(
            message.contains("could each be the loss column") && message.contains("--loss-col"),
            "{message}"
        );
    }
    let hints = [
        ("gadre/models.csv", &["--loss-col", "loss_c4_val"][..], "--where dataset="),
        ("steplaw/dense_lr_bs_loss.csv", &["--loss-col", "smooth loss"], "--best-per params,tokens"),
        ("porian/isoflop_points.csv", &[], "--where config="),
    ];
    for (file, flags, hint) in hints {
        let warnings = fit(&runs, file, flags)["warnings"].to_string();
        assert!(warnings.contains(hint), "{file}: {warnings}");
    }
}
