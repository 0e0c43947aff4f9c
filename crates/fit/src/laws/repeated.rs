//! Muennighoff et al.'s law for repeated data: the tied law on discounted N and D.

use super::chinchilla::Tied;
use super::{Form, Surface};
use crate::Run;
use crate::solver::{Centre, Data, Inputs, Theta, exp, ln};

/// Variables: the tied law's, then ln R_D and ln R_N. Inputs: N, the unique tokens used, and epochs.
pub(super) struct Repeated;

const LOG_PATIENCE: (f64, f64) = (-3.0, 9.0);

/// ln(1 + R·(1 − exp(−(x − 1)/R))) for x = e^`log_times`, with its slopes in ln x and in ln R.
#[inline(always)]
fn worth(log_times: f64, log_patience: f64) -> (f64, f64, f64) {
    let (times, patience) = (exp(log_times), exp(log_patience));
    let decay = exp((1.0 - times) * (1.0 / patience));
    let gained = patience * (1.0 - decay);
    let inverse = 1.0 / (1.0 + gained);
    (ln(1.0 + gained), times * decay * inverse, (gained - (times - 1.0) * decay) * inverse)
}

fn surface(&[e, a, b, alpha, data_patience, size_patience]: &Theta) -> Surface {
    Surface { repeats: Some((data_patience, size_patience)), ..Surface::new(e, a, b, alpha, alpha) }
}

impl Form for Repeated {
    fn formula(&self) -> &'static str {
        "L = E + A/N'^alpha + B/D'^alpha, D' = U(1 + R_D(1 - exp(-(D/U - 1)/R_D))), N' likewise with R_N"
    }

    fn names(&self) -> &'static [&'static str] {
        &["E", "A", "B", "alpha", "R_D", "R_N"]
    }

    fn inputs(&self, run: &Run) -> Option<Inputs> {
        Some([run.params, run.tokens / run.epochs(), run.epochs()])
    }

    fn select<'a>(&self, rows: Vec<&'a Run>) -> Result<Vec<&'a Run>, String> {
        match rows.iter().any(|run| run.epochs() > 1.5) {
            true => Ok(rows),
            false => Err("it needs unique tokens, and runs of more than 1.5 epochs".into()),
        }
    }

    fn bounds(&self, data: &Data) -> Vec<(f64, f64)> {
        [Tied.bounds(data), vec![LOG_PATIENCE; 2]].concat()
    }

    fn starts(&self, data: &Data) -> Vec<Theta> {
        // This law has many near-equal minima.
        let patiences = [(1.0, 1.0), (2.7, 0.3), (2.7, 1.7), (4.5, 0.5), (4.5, 3.0), (1.0, 5.0)];
        let with = |[floor, a, b, alpha, ..]: Theta| patiences.map(|(d, n)| [floor, a, b, alpha, d, n]);
        Tied.starts(data).into_iter().take(3).flat_map(with).collect()
    }

    #[inline(always)]
    fn log_value(&self, theta: &Theta, [n, unique, log_epochs]: Inputs) -> (f64, Theta) {
        let [_, a, b, alpha, data_patience, size_patience] = *theta;
        // The size that suits the unique tokens is the one that makes the two terms equal.
        let shift = (a - b) * (1.0 / alpha);
        let surplus = (n - unique - shift).max(0.0);
        let (size_worth, by_surplus, by_size_patience) = worth(surplus, size_patience);
        let (data_worth, _, by_data_patience) = worth(log_epochs, data_patience);
        let (value, [by_floor, by_a, by_b, by_alpha, ..]) =
            Tied.log_value(theta, [n - surplus + size_worth, unique + data_worth, 0.0]);
        let through_shift = -by_a * (1.0 - by_surplus);
        let gradient = [
            by_floor,
            by_a + through_shift,
            by_b - through_shift,
            by_alpha - through_shift * shift,
            -alpha * by_b * by_data_patience,
            -alpha * by_a * by_size_patience,
        ];
        (value, gradient)
    }

    fn constants(&self, theta: &Theta, centre: &Centre) -> Theta {
        let [e, a, b, alpha, ..] = Tied.constants(theta, centre);
        [e, a, b, alpha, theta[4].exp(), theta[5].exp()]
    }

    fn value(&self, constants: &Theta, [n, unique, epochs]: Inputs) -> f64 {
        surface(constants).loss_within(n, unique * epochs, Some(unique))
    }

    fn surface(&self, constants: &Theta) -> Option<Surface> {
        Some(surface(constants))
    }
}
