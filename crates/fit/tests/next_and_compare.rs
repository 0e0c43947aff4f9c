//! `Adviser` and `compare` on tables drawn from a known law. `--nocapture` prints the rates.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use scalelab_fit::{
    Adviser, Better, Candidate, Comparison, Contender, Goal, Options, Request, Run, Verdict, compare,
    recommend,
};

const OPTIONS: Options = Options { law: None, resamples: 60, seed: 0 };

/// Besiroglu et al.'s law.
fn law(n: f64, d: f64) -> f64 {
    1.8172 + 482.01 / n.powf(0.3478) + 2085.43 / d.powf(0.3658)
}

/// Draws tables. Of each seed's variance, one part is shared by the whole ladder, one by the branches of a
/// size, and one is a run's own.
struct Lab {
    rng: ChaCha8Rng,
    noise: f64,
    parts: [f64; 3],
}

impl Lab {
    fn new(noise: f64, parts: [f64; 3]) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(7), noise, parts }
    }

    fn draw(&mut self, part: usize) -> f64 {
        self.noise * self.parts[part].sqrt() * self.rng.sample::<f64, _>(StandardNormal)
    }

    /// Five sizes from `smallest`, by five token counts, for each seed.
    fn ladder(&mut self, smallest: f64, seeds: usize, law: impl Fn(f64, f64) -> f64) -> Vec<Run> {
        let mut runs = Vec::new();
        for seed in 0..seeds {
            let shared = self.draw(0);
            for n in (0..5).map(|step| smallest * 2f64.powi(step)) {
                let of_trunk = shared + self.draw(1);
                for d in (0..5).map(|step| 4e8 * 2f64.powi(step)) {
                    let loss = law(n, d) * (of_trunk + self.draw(2)).exp();
                    runs.push(Run { group: Some(format!("{n} {seed}")), ..Run::new(n, d, loss) });
                }
            }
        }
        runs
    }

    fn train(&mut self, runs: &[Candidate]) -> Vec<Run> {
        runs.iter()
            .map(|run| Run::new(run.params, run.tokens, law(run.params, run.tokens) * self.draw(2).exp()))
            .collect()
    }
}

fn usual_lab() -> Lab {
    Lab::new(0.004, [0.2, 0.4, 0.4])
}

fn versus(a: &[Run], b: &[Run]) -> Comparison {
    compare(Contender::new(a), Contender::new(b), &OPTIONS).unwrap()
}

/// The law with every run worth `factor` times its compute.
fn boosted(factor: f64) -> impl Fn(f64, f64) -> f64 {
    move |n, d| law(n * factor.sqrt(), d * factor.sqrt())
}

#[test]
fn one_recipe_seldom_differs_from_itself() {
    const PAIRS: usize = 100;
    // Each limit is the nominal 10% and two of its standard errors.
    let cases = [
        ("usual noise", usual_lab(), 1, 2e7),
        ("noise shared by the whole ladder", Lab::new(0.004, [1.0, 0.0, 0.0]), 1, 2e7),
        ("twice the assumed noise", Lab::new(0.008, [0.2, 0.4, 0.4]), 1, 2e7),
        ("twice the noise, three seeds", Lab::new(0.008, [0.2, 0.4, 0.4]), 3, 2e7),
        ("different sizes", usual_lab(), 1, 6e7),
    ];
    for (name, mut lab, seeds, other_start) in cases {
        let differs = |_: &usize| {
            let (a, b) = (lab.ladder(2e7, seeds, law), lab.ladder(other_start, seeds, law));
            versus(&a, &b).better != Some(Better::Neither)
        };
        let alarms = (0..PAIRS).filter(differs).count();
        println!("{name}: {alarms} false alarms in {PAIRS}");
        assert!(alarms <= 16, "{name}: {alarms}");
    }
}

#[test]
fn a_known_multiplier_is_found_and_covered() {
    for (factor, least_found) in [(1.25, 25), (2.0, 50)] {
        let mut lab = usual_lab();
        let found: Vec<Comparison> =
            (0..50).map(|_| versus(&lab.ladder(2e7, 1, law), &lab.ladder(2e7, 1, boosted(factor)))).collect();
        let wins = found.iter().filter(|found| found.better == Some(Better::B)).count();
        let multipliers = found.iter().filter_map(|found| found.multiplier);
        let covered =
            multipliers.filter(|multiplier| (multiplier.low..multiplier.high).contains(&factor)).count();
        println!("a multiplier of {factor}: found in {wins} of 50, covered in {covered}");
        assert!(wins >= least_found && covered >= 43);
    }
}

#[test]
fn swapping_the_sides_inverts_the_multiplier() {
    let mut lab = usual_lab();
    let (a, b) = (lab.ladder(2e7, 1, law), lab.ladder(3e7, 1, boosted(2.0)));
    let (forth, back) = (versus(&a, &b), versus(&b, &a));
    assert_eq!((forth.better, back.better), (Some(Better::B), Some(Better::A)));
    assert!((forth.multiplier.unwrap().low * back.multiplier.unwrap().high - 1.0).abs() < 1e-9);
}

#[test]
fn the_tables_own_flops_count() {
    let a = Lab::new(0.0, [0.0; 3]).ladder(2e7, 1, law);
    let b: Vec<Run> = a.iter().map(|run| Run { flops: run.flops / 3.0, ..run.clone() }).collect();
    assert!((versus(&a, &b).multiplier.unwrap().value - 3.0).abs() < 1e-6);
}

#[test]
fn curves_cross_where_they_were_made_to() {
    let mut lab = usual_lab();
    let steeper = |n: f64, d: f64| boosted((6.0 * n * d / 1e18).powf(0.3))(n, d);
    let found = versus(&lab.ladder(2e7, 1, law), &lab.ladder(2e7, 1, steeper));
    assert_eq!((found.better, found.crossings.len()), (Some(Better::Depends), 1));
    let (crossing, interval) = (found.crossings[0], found.crossings[0].flops_interval.unwrap());
    assert!(crossing.then == Better::B && interval.low < 1e18 && 1e18 < interval.high, "{crossing:?}");
}

#[test]
fn ladders_of_one_ratio_are_compared_as_trained() {
    let ladder = |factor: f64| -> Vec<Run> {
        (0..8)
            .map(|step| 2e7 * 1.6f64.powi(step))
            .map(|n| Run::new(n, 20.0 * n, boosted(factor)(n, 20.0 * n)))
            .collect()
    };
    let found = versus(&ladder(1.0), &ladder(2.0));
    assert_eq!((found.verdict, found.reasons[0].code.as_str()), (Verdict::Weak, "as-trained"));
    assert!((found.multiplier.unwrap().value / 2.0 - 1.0).abs() < 0.02, "{found:?}");
}

#[test]
fn tables_that_share_no_loss_are_refused() {
    let mut lab = usual_lab();
    let found = versus(&lab.ladder(2e7, 1, law), &lab.ladder(2e7, 1, |n, d| law(n, d) / 3.0));
    assert_eq!((found.verdict, found.multiplier), (Verdict::Refused, None));
    assert_eq!(found.reasons[0].code, "no-overlap");
}

fn proposal(adviser: &Adviser, spend: f64, most_tokens: f64) -> Vec<Candidate> {
    let grid = adviser.grid(spend, most_tokens);
    let runs: Vec<Candidate> =
        adviser.choose(&grid, spend, 12).unwrap().into_iter().map(|index| grid[index]).collect();
    assert!(runs.len() <= 12 && runs.iter().map(|run| run.cost).sum::<f64>() <= spend * (1.0 + 1e-12));
    assert!(runs.iter().all(|run| run.tokens <= most_tokens));
    runs
}

#[test]
fn the_narrowing_comes_about_as_expected() {
    const TARGET: f64 = 1e22;
    let mut lab = Lab::new(0.004, [0.0, 0.0, 1.0]);
    let mut shrinkage = [0.0; 4];
    for _ in 0..8 {
        let mut runs = lab.ladder(2e7, 1, law);
        let adviser = Adviser::new(&runs, &OPTIONS, TARGET, None).unwrap();
        let added = proposal(&adviser, 3e20, f64::INFINITY);
        let (now, expected) = (adviser.now().unwrap(), adviser.expected(&added).unwrap().unwrap());
        runs.extend(lab.train(&added));
        let after = Adviser::new(&runs, &OPTIONS, TARGET, None).unwrap().now().unwrap();
        for (outlook, sums) in [expected, after].iter().zip(shrinkage.chunks_mut(2)) {
            sums[0] += outlook.loss_half_width.unwrap() / now.loss_half_width.unwrap() / 8.0;
            sums[1] += outlook.size_factor.unwrap().ln() / now.size_factor.unwrap().ln() / 8.0;
        }
    }
    println!("widths over those before; loss and size as expected, then as trained: {shrinkage:.2?}");
    let [expected_loss, expected_size, loss, size] = shrinkage;
    assert!(loss < 0.8 && size < 0.9);
    assert!((expected_loss - loss).abs() < 0.15 && (expected_size - size).abs() < 0.15);
}

#[test]
fn the_proposal_lifts_every_refusal_that_runs_can() {
    let designs: [Vec<(f64, f64)>; 5] = [
        vec![(1e8, 2e9)],
        (0..8).map(|step| 2e7 * 1.5f64.powi(step)).map(|n| (n, 20.0 * n)).collect(),
        (0..6).map(|step| (2e7 * 2f64.powi(step), 3e9)).collect(),
        (0..6).map(|step| (1e8, 4e8 * 2f64.powi(step))).collect(),
        (0..7).map(|step| 4e7 * 1.5f64.powi(step)).map(|n| (n, 5e17 / n)).collect(),
    ];
    let mut lab = Lab::new(0.003, [0.0, 0.0, 1.0]);
    for design in designs {
        let mut runs = lab.train(&design.iter().map(|&(n, d)| Candidate::new(n, d)).collect::<Vec<_>>());
        let adviser = Adviser::new(&runs, &OPTIONS, 1e21, None).unwrap();
        assert!(adviser.assumes_a_law() && adviser.now().unwrap().verdict == Verdict::Refused);
        let added = proposal(&adviser, 2e19, f64::INFINITY);
        assert_ne!(adviser.expected(&added).unwrap().unwrap().verdict, Verdict::Refused, "{design:?}");

        runs.extend(lab.train(&added));
        let advice = recommend(&runs, &OPTIONS, &Request::new(Goal::Flops(1e21))).unwrap();
        let sizes =
            advice.allocation.unwrap_or_else(|| panic!("{design:?}: {:?}", advice.reasons)).params_interval;
        assert!(sizes.low < 2.78e9 && 2.78e9 < sizes.high, "{design:?}: {sizes:?}");
    }
}

#[test]
fn proposals_keep_to_their_limits_and_ignore_the_order_of_rows() {
    let mut runs = usual_lab().ladder(2e7, 1, law);
    let propose = |runs: &[Run], spend, tokens| {
        proposal(&Adviser::new(runs, &OPTIONS, 1e21, None).unwrap(), spend, tokens)
    };
    let first = propose(&runs, 1e20, 1e10);
    runs.reverse();
    assert!(!first.is_empty() && first == propose(&runs, 1e20, 1e10));
    assert_eq!(propose(&runs, 1e9, f64::INFINITY), []);
    assert!(propose(&runs, 1e30, f64::INFINITY).iter().all(|run| run.cost <= 1e21));
}

#[test]
fn nothing_is_promised_of_losses_that_follow_no_law() {
    let runs = usual_lab().ladder(2e7, 1, |_, _| 3.0);
    let adviser = Adviser::new(&runs, &OPTIONS, 1e21, None).unwrap();
    assert_eq!(adviser.expected(&proposal(&adviser, 1e20, f64::INFINITY)).unwrap(), None);
}
