//! Numbers rounded for reading. Each form is also one that flags and tables accept.

use scalelab_fit::Interval;

/// A number to `digits` significant digits, with an exponent only if it is very large or small.
pub(crate) fn significant(value: f64, digits: usize) -> String {
    let scientific = format!("{value:.*e}", digits - 1);
    match scientific.split_once('e').and_then(|(_, power)| power.parse::<i32>().ok()) {
        Some(power @ -3..=4) => {
            let rounded: f64 = scientific.parse().unwrap_or(value);
            format!("{rounded:.*}", (digits as i32 - 1 - power).max(0) as usize)
        }
        _ => scientific,
    }
}

/// Parameters or tokens, such as `70.0M` or `1.30B`.
pub(crate) fn count(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    let scales = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
    match scales.into_iter().find(|(scale, _)| (*scale..1e15).contains(&rounded)) {
        Some((scale, suffix)) => significant(rounded / scale, 3) + suffix,
        None => significant(value, 3),
    }
}

/// Compute, such as `1.25e21`.
pub(crate) fn flops(value: f64) -> String {
    format!("{value:.2e}")
}

/// A loss, such as `2.513`.
pub(crate) fn loss(value: f64) -> String {
    significant(value, 4)
}

/// A fraction, such as `1.25%`.
pub(crate) fn percent(fraction: f64) -> String {
    format!("{:.2}%", 100.0 * fraction)
}

/// A ratio, such as `12x`.
pub(crate) fn times(ratio: f64) -> String {
    significant(ratio, 2) + "x"
}

/// Both ends of an interval in one form.
pub(crate) fn range(interval: Interval, form: impl Fn(f64) -> String) -> String {
    format!("{} to {}", form(interval.low), form(interval.high))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_suffix() {
        let counts = [768.0, 14_336.0, 999.6e6, 1.3e9, 15e12, 2e15].map(count);
        assert_eq!(counts, ["768", "14.3k", "1.00B", "1.30B", "15.0T", "2.00e15"]);
        let values = [0.34731, 9.9996, 21_434.0, 4.97e6, 0.0].map(|value| significant(value, 4));
        assert_eq!(values, ["0.3473", "10.00", "21430", "4.970e6", "0.000"]);
    }
}
