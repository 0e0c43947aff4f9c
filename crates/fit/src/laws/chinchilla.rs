//! Hoffmann et al.'s law, and Gadre et al.'s form of it with one exponent.

use super::form::{EXPONENT, FLOOR, LOG_TERM, two_term_starts};
use super::{Form, Surface};
use crate::solver::{Centre, Data, Inputs, Theta, exp, ln};

/// Variables: the floor, the logarithm of each term at the centre, α and β.
pub(super) struct Chinchilla;

impl Form for Chinchilla {
    fn formula(&self) -> &'static str {
        "L = E + A/N^alpha + B/D^beta"
    }

    fn names(&self) -> &'static [&'static str] {
        &["E", "A", "B", "alpha", "beta"]
    }

    fn bounds(&self, _: &Data) -> Vec<(f64, f64)> {
        vec![FLOOR, LOG_TERM, LOG_TERM, EXPONENT, EXPONENT]
    }

    fn starts(&self, data: &Data) -> Vec<Theta> {
        let start = |[floor, term, alpha, beta]: [f64; 4]| [floor, term, term, alpha, beta, 0.0];
        two_term_starts(data).into_iter().map(start).collect()
    }

    #[inline(always)]
    fn log_value(&self, &[floor, a, b, alpha, beta, _]: &Theta, [n, d, _]: Inputs) -> (f64, Theta) {
        let (size, data) = (exp(a - alpha * n), exp(b - beta * d));
        let loss = floor + size + data;
        let inverse = 1.0 / loss;
        let (size, data) = (size * inverse, data * inverse);
        (ln(loss), [inverse, size, data, -size * n, -data * d, 0.0])
    }

    fn constants(&self, &[floor, a, b, alpha, beta, _]: &Theta, centre: &Centre) -> Theta {
        let (level, [n, d, _]) = (centre.target, centre.inputs);
        [floor * level.exp(), (level + a + alpha * n).exp(), (level + b + beta * d).exp(), alpha, beta, 0.0]
    }

    fn value(&self, &[e, a, b, alpha, beta, _]: &Theta, [n, d, _]: Inputs) -> f64 {
        e + a / n.powf(alpha) + b / d.powf(beta)
    }

    fn surface(&self, &[e, a, b, alpha, beta, _]: &Theta) -> Option<Surface> {
        Some(Surface::new(e, a, b, alpha, beta))
    }
}

/// Chinchilla's variables without β.
pub(super) struct Tied;

#[inline(always)]
fn untie(&[floor, a, b, alpha, ..]: &Theta) -> Theta {
    [floor, a, b, alpha, alpha, 0.0]
}

impl Form for Tied {
    fn formula(&self) -> &'static str {
        "L = E + A/N^alpha + B/D^alpha"
    }

    fn names(&self) -> &'static [&'static str] {
        &["E", "A", "B", "alpha"]
    }

    fn bounds(&self, _: &Data) -> Vec<(f64, f64)> {
        vec![FLOOR, LOG_TERM, LOG_TERM, EXPONENT]
    }

    fn starts(&self, data: &Data) -> Vec<Theta> {
        Chinchilla.starts(data).into_iter().filter(|start| start[3] == start[4]).collect()
    }

    #[inline(always)]
    fn log_value(&self, theta: &Theta, inputs: Inputs) -> (f64, Theta) {
        let (value, [floor, a, b, alpha, beta, _]) = Chinchilla.log_value(&untie(theta), inputs);
        (value, [floor, a, b, alpha + beta, 0.0, 0.0])
    }

    fn constants(&self, theta: &Theta, centre: &Centre) -> Theta {
        let [e, a, b, alpha, ..] = Chinchilla.constants(&untie(theta), centre);
        [e, a, b, alpha, 0.0, 0.0]
    }

    fn value(&self, constants: &Theta, inputs: Inputs) -> f64 {
        Chinchilla.value(&untie(constants), inputs)
    }

    fn surface(&self, constants: &Theta) -> Option<Surface> {
        Chinchilla.surface(&untie(constants))
    }
}
