//! Numbers as a reader wants them: three significant digits, and no `e` notation.

const SUFFIXES: [&str; 5] = ["", "k", "M", "B", "T"];

/// `value` to `digits` significant digits, with no trailing zeros.
pub(crate) fn significant(value: f64, digits: usize) -> String {
    let (mantissa, exponent) = split(value, digits);
    if !value.is_finite() || !(-4..6).contains(&exponent) {
        return scientific(value);
    }
    let decimals = (digits as i32 - 1 - exponent).max(0) as usize;
    let text = format!("{:.decimals$}", mantissa * 10f64.powi(exponent));
    let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
    text.replace('-', "−")
}

/// Parameters or tokens: 14.3k, 1.05M, 70B.
pub(crate) fn count(value: f64) -> String {
    let (mantissa, exponent) = split(value, 3);
    match usize::try_from(exponent).ok().and_then(|exponent| SUFFIXES.get(exponent / 3)) {
        Some(suffix) => significant(mantissa * 10f64.powi(exponent % 3), 3) + suffix,
        None => scientific(value),
    }
}

/// FLOPs: 5.76×10²³, or 10²¹.
pub(crate) fn scientific(value: f64) -> String {
    if !value.is_finite() {
        return "–".into();
    }
    let (mantissa, exponent) = split(value, 3);
    let power: String = exponent.to_string().chars().map(superscript).collect();
    if mantissa == 1.0 { format!("10{power}") } else { format!("{}×10{power}", significant(mantissa, 3)) }
}

/// A loss, with the same decimals as its neighbours in a column.
pub(crate) fn loss(value: f64) -> String {
    if (0.1..1e3).contains(&value) { format!("{value:.3}") } else { significant(value, 4) }
}

/// A fraction as a percentage.
pub(crate) fn percent(fraction: f64) -> String {
    significant(100.0 * fraction, if fraction.abs() < 0.1 { 2 } else { 3 }) + "%"
}

/// The mantissa, rounded to `digits` digits, and the power of ten.
fn split(value: f64, digits: usize) -> (f64, i32) {
    let text = format!("{value:.*e}", digits - 1);
    let parts = text.split_once('e').and_then(|(left, right)| left.parse().ok().zip(right.parse().ok()));
    parts.unwrap_or((value, 0))
}

fn superscript(character: char) -> char {
    const DIGITS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    character.to_digit(10).map_or('⁻', |digit| DIGITS[digit as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        assert_eq!(count(14_336.0), "14.3k");
        assert_eq!(count(999_600.0), "1M");
        assert_eq!(count(7e10), "70B");
        assert_eq!(count(2.5e15), "2.5×10¹⁵");
        assert_eq!(scientific(9.996e20), "10²¹");
        assert_eq!(significant(2085.43, 3), "2090");
        assert_eq!(significant(-0.034_04, 3), "−0.034");
        assert_eq!(significant(3e-7, 3), "3×10⁻⁷");
        assert_eq!(significant(0.0, 3), "0");
        assert_eq!(percent(0.0146), "1.5%");
        assert_eq!(count(f64::NAN), "–");
    }
}
