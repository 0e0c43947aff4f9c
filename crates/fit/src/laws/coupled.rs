//! Chinchilla's two terms under a common power.

use super::chinchilla::Chinchilla;
use super::form::{EXPONENT, FLOOR, LOG_TERM};
use super::{Form, Surface};
use crate::solver::{Centre, Data, Inputs, Theta, exp, ln};

/// Variables: Chinchilla's, for each term as it would be alone (so αk and βk, not α and β), then k.
/// A change of k then bends only the region where the terms meet.
pub(super) struct Coupled;

fn surface(&[e, a, b, alpha, beta, k]: &Theta) -> Surface {
    Surface { k, ..Surface::new(e, a, b, alpha, beta) }
}

impl Form for Coupled {
    fn formula(&self) -> &'static str {
        "L = E + (A/N^alpha + B/D^beta)^k"
    }

    fn names(&self) -> &'static [&'static str] {
        &["E", "A", "B", "alpha", "beta", "k"]
    }

    fn bounds(&self, _: &Data) -> Vec<(f64, f64)> {
        vec![FLOOR, LOG_TERM, LOG_TERM, EXPONENT, EXPONENT, (0.05, 10.0)]
    }

    fn starts(&self, data: &Data) -> Vec<Theta> {
        let mut starts = Chinchilla.starts(data);
        starts.iter_mut().zip([0.3, 1.0].into_iter().cycle()).for_each(|(start, k)| start[5] = k);
        starts
    }

    #[inline(always)]
    fn log_value(&self, &[floor, a, b, alpha, beta, k]: &Theta, [n, d, _]: Inputs) -> (f64, Theta) {
        let (size, data) = (a - alpha * n, b - beta * d);
        let gap = (size - data).abs() * (1.0 / k);
        let lesser = exp(-gap);
        let log_sum = ln(1.0 + lesser);
        let reducible = exp(size.max(data) + k * log_sum);
        let inverse = 1.0 / (floor + reducible);
        let (share, lesser_share) = (reducible * inverse, lesser / (1.0 + lesser));
        let by_size = share * if size < data { lesser_share } else { 1.0 - lesser_share };
        let by_data = share - by_size;
        let by_k = share * (log_sum + lesser_share * gap);
        (ln(floor + reducible), [inverse, by_size, by_data, -by_size * n, -by_data * d, by_k])
    }

    fn constants(&self, theta: &Theta, centre: &Centre) -> Theta {
        let ([e, a, b, alpha, beta, _], k) = (Chinchilla.constants(theta, centre), theta[5]);
        [e, a.powf(1.0 / k), b.powf(1.0 / k), alpha / k, beta / k, k]
    }

    fn value(&self, constants: &Theta, [n, d, _]: Inputs) -> f64 {
        surface(constants).loss(n, d)
    }

    fn surface(&self, constants: &Theta) -> Option<Surface> {
        Some(surface(constants))
    }
}
