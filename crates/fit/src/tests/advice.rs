//! Recommendations against brute force, and their verdicts.

use super::*;
use crate::{Law, Point, Recommendation, Verdict, analyze, recommend};

fn besiroglu() -> Model {
    Model::published("besiroglu").unwrap()
}

fn codes(advice: &Recommendation) -> Vec<&str> {
    advice.reasons.iter().map(|reason| reason.code.as_str()).collect()
}

/// The tokens that bring a model of size `n` to `loss`.
fn tokens_for(n: f64, loss: f64) -> f64 {
    (TRUTH[2] / (loss - true_loss(n, f64::INFINITY)).max(0.0)).powf(1.0 / TRUTH[4])
}

#[test]
fn the_three_goals_agree() {
    let by_flops = allocate(&besiroglu(), Goal::Flops(1.44e21));
    assert_near(6.0 * by_flops.params * by_flops.tokens, 1.44e21, 1e-12);
    let by_time =
        allocate(&besiroglu(), Goal::GpuHours { hours: 1000.0, peak_flops: 1e15, utilization: 0.4 });
    assert_near(by_time.params, by_flops.params, 1e-12);
    let by_loss = allocate(&besiroglu(), Goal::Loss(by_flops.loss));
    assert_near(by_loss.params, by_flops.params, 1e-8);
    let budgets = by_loss.flops_interval.unwrap();
    assert!(budgets.low < 1.3e21 && budgets.high > 1.6e21);
}

#[test]
fn near_optimal_sizes_cost_five_percent_more() {
    let run = allocate(&besiroglu(), Goal::Flops(1e22));
    for n in [run.near_optimal_params.low, run.near_optimal_params.high] {
        assert_near(6.0 * n * tokens_for(n, run.loss), 1.05e22, 1e-8);
        assert_near(besiroglu().size_cost(n / run.params).unwrap(), 1.05, 1e-8);
    }
}

#[test]
fn serving_minimises_the_lifetime_cost() {
    let served = 1e13;
    let run =
        allocate_for(&besiroglu(), &Request { served_tokens: Some(served), ..Request::new(Goal::Loss(2.2)) });
    let cost = |n: f64| 6.0 * n * tokens_for(n, 2.2) + 2.0 * n * served;
    let cheapest =
        (0..20_000).map(|i| 1e8 * 1.0005f64.powi(i)).min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap();
    assert_near(run.params, cheapest, 1e-3);
    assert_near(run.flops + run.serving_flops, cost(cheapest), 1e-6);
    assert!(run.tokens_per_param > 200.0);
}

#[test]
fn scarce_data_favours_more_epochs_on_a_smaller_model() {
    let within = |unique: f64| {
        allocate_for(
            &besiroglu(),
            &Request { unique_tokens: Some(unique), ..Request::new(Goal::Flops(1e22)) },
        )
    };
    let (free, ample, scarce) = (allocate(&besiroglu(), Goal::Flops(1e22)), within(1e13), within(25e9));
    assert_eq!((ample.params, ample.loss), (free.params, free.loss));
    assert!(scarce.loss > free.loss && scarce.params < free.params && scarce.epochs.unwrap() > 7.0);
    assert!(within(1e8).params < scarce.params);
    for factor in [0.97, 1.03] {
        let other =
            Point { unique_tokens: Some(25e9), ..Point::new(scarce.params * factor, scarce.tokens / factor) };
        assert!(besiroglu().predict(other).unwrap().loss > scarce.loss);
    }
}

#[test]
fn a_loss_below_the_floor_is_refused() {
    let advice = besiroglu().recommend(&Request::new(Goal::Loss(1.8))).unwrap();
    assert!(advice.allocation.is_none() && codes(&advice).contains(&"unreachable"));
}

#[test]
fn the_ladder_supports_budgets_up_to_100_times_its_own() {
    let analysis = analyze(&ladder()[..25], &Options::default()).unwrap();
    assert_near(analysis.parametric.unwrap().exponent.value, 0.5, 0.06);
    let isoflop = analysis.isoflop.unwrap();
    assert!(isoflop.interpolated);
    assert_near(isoflop.scaling.unwrap().exponent.value, 0.5, 0.2);
    let advise = |times: f64| analysis.model.recommend(&Request::new(Goal::Flops(3.3e12 * times))).unwrap();
    for advice in [10.0, 100.0].map(advise) {
        assert_eq!(advice.verdict, Verdict::Supported);
        assert!((10.0..30.0).contains(&advice.allocation.unwrap().tokens_per_param));
    }
    let far = advise(1e4);
    assert_eq!((far.verdict, codes(&far)[0], far.suggested_runs.len()), (Verdict::Weak, "far", 3));
}

#[test]
fn the_runs_that_a_refusal_names_lift_it() {
    let run = |n: f64, d: f64| Run::new(n, d, true_loss(n, d));
    let sizes = || (0..10).map(|i| 2e7 * 1.7f64.powi(i));
    let tables: [(&str, Vec<Run>); 7] = [
        ("one-ratio", sizes().map(|n| run(n, 20.0 * n)).collect()),
        ("one-ratio", sizes().take(3).map(|n| run(n, 20.0 * n)).collect()),
        ("one-ratio", sizes().map(|n| run(n, 5e3 * n.powf(0.74))).collect()),
        ("few-levels", sizes().map(|n| run(n, 1e18 / n)).collect()),
        ("few-levels", sizes().map(|n| run(n, 3e9)).collect()),
        ("few-levels", grid(6, true_loss)[..12].into()),
        ("few-levels", vec![run(1e8, 2e9)]),
    ];
    for (code, mut runs) in tables {
        for options in [Options::default(), with_law(Law::Chinchilla)] {
            let advice =
                recommend(&with_noise(runs.clone(), 0.001, 0), &options, &Request::new(Goal::Flops(1e21)))
                    .unwrap();
            assert_eq!(
                (advice.verdict, codes(&advice)[0], &advice.allocation),
                (Verdict::Refused, code, &None)
            );
        }
        let advise =
            |runs: &[Run]| recommend(runs, &Options::default(), &Request::new(Goal::Flops(1e21))).unwrap();
        runs.extend(advise(&runs).suggested_runs.iter().map(|point| run(point.params, point.tokens)));
        assert_near(
            advise(&runs).allocation.unwrap().params,
            allocate(&besiroglu(), Goal::Flops(1e21)).params,
            0.01,
        );
    }
}

#[test]
fn an_exponent_at_its_bound_is_refused() {
    let cliff = grid(6, |n, d| 2.0 + 3.0 * (2e7 / n).powi(6) + 400.0 / d.powf(0.3));
    let advice = recommend(&cliff, &with_law(Law::Chinchilla), &Request::new(Goal::Flops(1e20))).unwrap();
    assert_eq!((advice.verdict, codes(&advice)), (Verdict::Refused, vec!["at-bound"]));
}

#[test]
fn a_floor_at_zero_is_only_a_warning() {
    let runs = grid(6, |n, d| 12.0 / n.powf(0.1) + 20.0 / d.powf(0.1) - 0.2);
    let model = Model::fit(&runs, &with_law(Law::Chinchilla)).unwrap();
    assert!(
        model.constants["E"] == 0.0 && model.warnings.iter().any(|warning| warning.starts_with("E stopped"))
    );
    assert!(model.recommend(&Request::new(Goal::Flops(1e20))).unwrap().allocation.is_some());
}

#[test]
fn equally_good_fits_that_disagree_are_refused() {
    let mut model = default_model(&grid(6, true_loss));
    let mut rival = model.curve().values().to_vec();
    rival[1] *= 2.0;
    model.rival_constants.push(rival);
    let advice = model.recommend(&Request::new(Goal::Flops(1e21))).unwrap();
    assert_eq!(
        (advice.verdict, codes(&advice), advice.suggested_runs.len()),
        (Verdict::Refused, vec!["rival-fits"], 3)
    );
}

#[test]
fn a_table_of_repeats_gets_the_repeated_law() {
    let Some(shared) = Shared::find() else { return };
    let model = default_model(&shared.runs("published/muennighoff/fit_subset.csv", "", &[]));
    assert_eq!(model.law, Law::Repeated);
    let run =
        allocate_for(&model, &Request { unique_tokens: Some(25e9), ..Request::new(Goal::Flops(9.3e21)) });
    // The paper trained 6.34B parameters for 9.7 epochs at this budget, and beat the usual split.
    assert!(run.params_interval.low < 6.34e9 && 6.34e9 < run.params_interval.high);
}

#[test]
fn an_untuned_sweep_is_not_supported() {
    let Some(shared) = Shared::find() else { return };
    let verdicts = ["rw_base_long_kaplan_kaplan_train", "rw_tuned_short_const_standard_val"].map(|config| {
        let runs = shared.runs("published/porian/isoflop_points.csv", &format!("config={config}"), &[]);
        recommend(&runs, &Options::default(), &Request::new(Goal::Flops(1e21))).unwrap().verdict
    });
    assert_eq!(verdicts, [Verdict::Weak, Verdict::Supported]);
}

#[test]
fn the_best_sizes_interval_holds_the_measured_one_at_30_times_the_compute() {
    let Some(shared) = Shared::find() else { return };
    for name in ["chinchilla", "llama3", "marin-comma", "marin-dclm", "porian-tuned"] {
        let mut runs = shared.runs(&format!("forecast/{name}.csv"), "", &[]);
        let slices =
            analyze(&runs, &Options { resamples: 20, ..Options::default() }).unwrap().isoflop.unwrap();
        let flops = slices.slices.last().unwrap().flops;
        let measured = slices.scaling.unwrap().params_at(flops);
        runs.retain(|run| run.flops <= flops / 29.0);
        let advised = |options: &Options| {
            recommend(&runs, options, &Request::new(Goal::Flops(flops))).unwrap().allocation.unwrap()
        };
        let (run, usual) = (advised(&Options::default()), advised(&with_law(Law::Chinchilla)));
        println!(
            "{name}: default {:.2}, chinchilla {:.2} times the measured size",
            run.params / measured,
            usual.params / measured
        );
        assert_eq!(run.params_interval.log_distance(measured), 0.0, "{name}");
    }
}

#[test]
fn bad_requests_name_their_fault() {
    let fault = |request: Request| besiroglu().recommend(&request).unwrap_err().to_string();
    assert!(fault(Request::new(Goal::Flops(f64::NAN))).contains("budget"));
    assert!(fault(Request::new(Goal::Loss(-1.0))).contains("target loss"));
    assert!(
        fault(Request::new(Goal::GpuHours { hours: 1.0, peak_flops: 1e15, utilization: 40.0 }))
            .contains("fraction")
    );
    assert!(
        fault(Request { unique_tokens: Some(0.0), ..Request::new(Goal::Flops(1e20)) }).contains("unique")
    );
    assert!(besiroglu().predict(Point::new(0.0, 1e9)).unwrap_err().to_string().contains("params"));
}
