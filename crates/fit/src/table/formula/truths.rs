//! Comparisons of whole columns. One with a missing number is neither true nor false, as in SQL.

/// Numbers this close are equal, so that `D/N = 20` survives rounding.
const TOLERANCE: f64 = 1e-9;

/// For each row, whether a condition holds; `None` where a number that it needs is missing.
pub(crate) type Truths = Vec<Option<bool>>;

pub(super) type Relation = fn(f64, f64) -> bool;

pub(super) fn equal(a: f64, b: f64) -> bool {
    a == b || (a - b).abs() <= TOLERANCE * a.abs().min(b.abs())
}

/// Longer signs come before their prefixes.
pub(super) const RELATIONS: [(&str, Relation); 8] = [
    ("==", equal),
    ("=", equal),
    ("!=", |a, b| !equal(a, b)),
    ("<>", |a, b| !equal(a, b)),
    ("<=", |a, b| a < b || equal(a, b)),
    (">=", |a, b| a > b || equal(a, b)),
    ("<", |a, b| a < b && !equal(a, b)),
    (">", |a, b| a > b && !equal(a, b)),
];

/// Joins two conditions. Either one settles a row by being `decisive`: true for `or`, false for `and`.
pub(super) fn join(left: Truths, right: Truths, decisive: bool) -> Truths {
    let row =
        |(a, b): (Option<bool>, _)| if [a, b].contains(&Some(decisive)) { Some(decisive) } else { a.and(b) };
    left.into_iter().zip(right).map(row).collect()
}

pub(super) fn compare(left: &[f64], right: &[f64], holds: Relation) -> Truths {
    left.iter().zip(right).map(|(&a, &b)| (!a.is_nan() && !b.is_nan()).then(|| holds(a, b))).collect()
}
