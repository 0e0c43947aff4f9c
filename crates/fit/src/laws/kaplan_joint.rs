//! Kaplan et al.'s laws of two variables: L(N,D) and L(N,S).

use super::chinchilla::Chinchilla;
use super::coupled::Coupled;
use super::form::{EXPONENT, LOG_TERM};
use super::{Form, Surface};
use crate::Run;
use crate::solver::{Centre, Data, Inputs, Theta};

// Both have four variables: the logarithm of each term alone at the centre, and the two exponents.
const BOUNDS: [(f64, f64); 4] = [LOG_TERM, LOG_TERM, EXPONENT, EXPONENT];

/// Each term alone is (scale/input)^exponent.
fn scales_and_exponents(&[a, b, alpha, beta, ..]: &Theta, centre: &Centre) -> Theta {
    let scale =
        |i: usize, term: f64, exponent: f64| (centre.inputs[i] + (term + centre.target) / exponent).exp();
    [scale(0, a, alpha), scale(1, b, beta), alpha, beta, 0.0, 0.0]
}

/// The coupled law with no floor and k = α_D. D is the size of the data set.
pub(super) struct SizeAndData;

impl Form for SizeAndData {
    fn formula(&self) -> &'static str {
        "L = ((Nc/N)^(alpha_N/alpha_D) + Dc/D)^alpha_D"
    }

    fn names(&self) -> &'static [&'static str] {
        &["Nc", "Dc", "alpha_N", "alpha_D"]
    }

    fn inputs(&self, run: &Run) -> Option<Inputs> {
        Some([run.params, run.data_set_size(), 1.0])
    }

    fn bounds(&self, _: &Data) -> Vec<(f64, f64)> {
        BOUNDS.into()
    }

    fn starts(&self, data: &Data) -> Vec<Theta> {
        let level = data.typical_target().ln();
        let start =
            |(alpha, beta): (f64, f64)| [level - 0.7 * beta, level - 0.7 * beta, alpha, beta, 0.0, 0.0];
        [(0.08, 0.1), (0.05, 0.3), (0.3, 0.1), (0.4, 0.4)].map(start).into()
    }

    #[inline(always)]
    fn log_value(&self, &[a, b, alpha, beta, ..]: &Theta, inputs: Inputs) -> (f64, Theta) {
        let (value, [_, a, b, alpha, beta, k]) = Coupled.log_value(&[0.0, a, b, alpha, beta, beta], inputs);
        (value, [a, b, alpha, beta + k, 0.0, 0.0])
    }

    fn constants(&self, theta: &Theta, centre: &Centre) -> Theta {
        scales_and_exponents(theta, centre)
    }

    fn value(&self, &[nc, dc, alpha_n, alpha_d, ..]: &Theta, [n, d, _]: Inputs) -> f64 {
        ((nc / n).powf(alpha_n / alpha_d) + dc / d).powf(alpha_d)
    }

    fn surface(&self, &[nc, dc, alpha_n, alpha_d, ..]: &Theta) -> Option<Surface> {
        let alpha = alpha_n / alpha_d;
        // Only the size of the data set counts: repeats are worth nothing, and no parameter is surplus.
        let repeats = Some((1e-100, 1e100));
        Some(Surface {
            log_a: alpha * nc.ln(),
            k: alpha_d,
            repeats,
            ..Surface::new(0.0, 1.0, dc, alpha, 1.0)
        })
    }
}

/// Chinchilla's form with no floor, in steps.
pub(super) struct SizeAndSteps;

impl Form for SizeAndSteps {
    fn formula(&self) -> &'static str {
        "L = (Nc/N)^alpha_N + (Sc/S)^alpha_S"
    }

    fn names(&self) -> &'static [&'static str] {
        &["Nc", "Sc", "alpha_N", "alpha_S"]
    }

    fn inputs(&self, run: &Run) -> Option<Inputs> {
        Some([run.params, run.step_count()?, 1.0])
    }

    fn needs(&self) -> Option<&'static str> {
        Some("steps")
    }

    fn bounds(&self, _: &Data) -> Vec<(f64, f64)> {
        BOUNDS.into()
    }

    fn starts(&self, data: &Data) -> Vec<Theta> {
        let typical = data.typical_target();
        let start = |(share, alpha, beta): (f64, f64, f64)| {
            [(typical * share).ln(), (typical * (1.0 - share)).ln(), alpha, beta, 0.0, 0.0]
        };
        [(0.9, 0.08, 0.76), (0.5, 0.15, 0.15), (0.1, 0.6, 0.08)].map(start).into()
    }

    #[inline(always)]
    fn log_value(&self, &[a, b, alpha, beta, ..]: &Theta, inputs: Inputs) -> (f64, Theta) {
        let (value, [_, a, b, alpha, beta, _]) = Chinchilla.log_value(&[0.0, a, b, alpha, beta, 0.0], inputs);
        (value, [a, b, alpha, beta, 0.0, 0.0])
    }

    fn constants(&self, theta: &Theta, centre: &Centre) -> Theta {
        scales_and_exponents(theta, centre)
    }

    fn value(&self, &[nc, sc, alpha_n, alpha_s, ..]: &Theta, [n, steps, _]: Inputs) -> f64 {
        (nc / n).powf(alpha_n) + (sc / steps).powf(alpha_s)
    }
}
