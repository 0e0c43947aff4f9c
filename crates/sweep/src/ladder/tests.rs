use proptest::prelude::*;
use scalelab_train::Schedule;

use super::*;
use crate::Preset;

fn settings(text: &str) -> Settings {
    toml::from_str(text).unwrap()
}

fn ladder(text: &str, vocab: usize, train_tokens: u64) -> Result<Vec<RunSpec>> {
    let settings = settings(text);
    Ladder::check(&settings)?;
    Ladder::new(&settings, vocab, train_tokens).by_preset()
}

fn widths(runs: &[RunSpec]) -> Vec<usize> {
    runs.iter().map(|run| run.model.d_model).collect()
}

/// 6ND over the trunks and cooldowns of a whole study: less than what is really spent.
fn flops(text: &str, runs: &[RunSpec]) -> f64 {
    let settings = settings(text);
    let stages = Outline::new(&settings, runs.to_vec()).expected(&settings, runs[0].model.vocab, &[0]);
    let runs = stages.iter().flat_map(|stage| &stage.runs);
    runs.map(|run| 6.0 * run.model.params().body_head as f64 * run.cost().tokens as f64).sum()
}

#[test]
fn on_wikitext_the_cpu_preset_is_the_reference_ladder_and_a_wider_model_at_equal_compute() {
    let budgets: Vec<u64> = (18..=22).map(|power| 1 << power).collect();
    let usual = |width| RunSpec::recipe(ModelConfig::of_width(width), budgets.clone());
    let runs = ladder("", 512, 5_190_000).unwrap();
    assert_eq!(runs[..5], [16, 24, 32, 48, 64].map(usual));
    assert_eq!((widths(&runs[5..]), runs[5].budgets[4]), (vec![96], 2_031_616));
}

#[test]
fn the_cpu_preset_spends_from_1e13_to_its_limit_on_the_fallback_corpus_and_any_larger() {
    for tokens in (2_100_000..6_000_000).step_by(50_000).chain([1 << 40]) {
        let runs = ladder("", 512, tokens).unwrap();
        assert!(runs.iter().map(|run| run.budgets.len()).sum::<usize>() >= 25, "{tokens}");
        assert!((1e13..=5.5e13).contains(&flops("", &runs)), "{tokens}: {:e}", flops("", &runs));
    }
}

#[test]
fn the_gpu_preset_spans_1m_to_100m_parameters_on_ample_text() {
    let runs = ladder("preset = 'gpu'", 50_257, 10_000_000_000).unwrap();
    let params: Vec<u64> = runs.iter().map(|run| run.model.params().body_head / 1_000_000).collect();
    assert_eq!(params, [1, 3, 6, 10, 16, 29, 50, 100]);
    assert!(runs.iter().all(|run| run.model.context == 1024 && run.budgets.len() >= 3));
    assert!(runs[0].budgets[5] > 300_000_000 && flops("preset = 'gpu'", &runs) <= 2.5e17);
    assert_eq!(widths(&ladder("preset = 'gpu'", 50_257, 2_450_000).unwrap()), [32, 64, 128, 192]);
}

#[test]
fn more_time_buys_more_widths_and_longer_runs() {
    let settings = settings("time = '1m'");
    let within = |limit: f64| {
        let allowance = Allowance { limit, seeds: &[0], cost: &|run| run.cost().flops };
        let runs = Ladder::new(&settings, 512, 1 << 32).largest_within(&allowance).unwrap();
        let spent = flops("", &runs);
        assert!((0.8 * limit..=limit).contains(&spent), "{spent:e} of {limit:e}");
        (runs.len(), *runs[0].budgets.last().unwrap())
    };
    let sizes = [3e12, 6e13, 2e15].map(within);
    assert!(sizes.is_sorted_by(|less, more| less.0 < more.0 && less.1 < more.1), "{sizes:?}");
}

#[test]
fn a_model_overrides_the_recipe_in_either_form_of_a_key() {
    let text = "
        widths = [32]
        [recipe]
        tokens = [2e4, 10_000]
        heads = 4
        mlp_ratio = 2
        rate = 0.003
        beta2 = 0.95
        [[model]]
        d_model = 64
        head_size = 32
        d_mlp = 100
        clip = 2
        schedule = 'cosine'
        rate_rule = { rate = 0.01, width = 16, exponent = 0.5 }";
    let runs = ladder(text, 300, 1 << 20).unwrap();
    let seen: Vec<_> = runs.iter().map(|run| (run.model.heads, run.model.d_mlp, run.rate)).collect();
    assert_eq!(seen, [(4, 64, 0.003), (2, 100, 0.005)]);
    let seen: Vec<_> =
        runs.iter().map(|run| (run.optimizer.beta2, run.optimizer.clip, run.schedule)).collect();
    assert_eq!(seen, [(0.95, 1.0, Schedule::default()), (0.95, 2.0, Schedule::Cosine { floor: 0.1 })]);
    assert!(runs.iter().all(|run| run.budgets == [10_000, 20_000] && run.model.vocab == 300));
}

#[test]
fn each_fault_is_named() {
    let faults = [
        ("widths = [16, 30]\nrecipe.heads = 4", "model 2 (width 30): 4 heads do not divide a width of 30"),
        ("recipe.head_size = 16", "model 2 (width 24): heads of size 16 do not divide"),
        ("recipe.head_size = 0", "heads of size 0 do not divide"),
        ("recipe = { heads = 1, head_size = 8 }", "not both"),
        ("widths = [0]", "d_model is 0"),
        ("widths = [9_000_000_000_000_000_000]", "d_model is"),
        ("widths = []", "widths is empty"),
        ("seeds = []", "seeds is empty"),
        ("[[model]]\nlayers = 2", "model 1: it needs a d_model"),
        ("recipe.d_model = 8", "[recipe] has a d_model"),
        ("recipe.batch = 0", "batch is 0"),
        ("recipe.batch = 9_000_000_000_000_000_000", "batch is"),
        ("recipe.context = 0", "context is 0"),
        ("recipe.mlp_ratio = nan", "d_mlp is 0"),
        ("recipe.tokens = []", "tokens must list"),
        ("recipe.tokens = [100]", "one batch of 1024"),
        ("recipe.cosine_floor = 0", "cosine_floor needs"),
        ("recipe = { schedule = 'cosine', cooldown_fraction = 0.1 }", "cooldown_fraction needs"),
        ("tune = true\nrecipe.batch = 8", "tune = true chooses"),
        ("max_epochs = -1", "max_epochs must be"),
        ("time = '1m'\nwidths = [8]\nrecipe.tokens = [1e4]", "nothing to scale"),
        ("widths = [8]\nrecipe.tokens = [2.5e6]", "max_epochs = 3"),
        ("widths = [8]\nrecipe = { tokens = [1e4], unique_tokens = 2e6 }", "lower unique_tokens"),
    ];
    for (text, expected) in faults {
        let message = ladder(text, 512, 1_000_000).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_preset_stays_within_one_epoch_or_says_that_the_corpus_is_too_small(
        preset in prop::sample::select(vec![Preset::Smoke, Preset::Cpu, Preset::Gpu]),
        vocab in 256..60_000usize,
        log_tokens in 0.0..36.0f64,
    ) {
        let tokens = log_tokens.exp2() as u64;
        match ladder(&format!("preset = '{preset}'"), vocab, tokens) {
            Ok(runs) => {
                prop_assert!(runs.len() >= MIN_WIDTHS);
                for run in runs {
                    prop_assert!(run.budgets.len() >= MIN_BUDGETS);
                    prop_assert!(run.budgets.iter().all(|&budget| budget < tokens));
                    prop_assert!(run.steps(run.budgets[0]) >= MIN_STEPS.max(3 * run.warmup_steps));
                }
            }
            Err(error) => prop_assert!(tokens <= 1 << 16 && error.to_string().contains("too small")),
        }
    }
}
