//! Akima's interpolant: a cubic between each pair of points, which does not overshoot as splines and parabolas do.

pub(super) struct Akima {
    /// (x, y, slope).
    knots: Vec<(f64, f64, f64)>,
}

impl Akima {
    /// Through two or more points of strictly rising x.
    pub fn new(points: &[(f64, f64)]) -> Self {
        let mut chords: Vec<f64> = points.windows(2).map(|p| (p[1].1 - p[0].1) / (p[1].0 - p[0].0)).collect();
        // Two more chords at each end continue the trend.
        for _ in 0..4 {
            let last = chords.len() - 1;
            chords.push(2.0 * chords[last] - chords[last.saturating_sub(1)]);
            chords.reverse();
        }
        let knot = |(&(x, y), m): (&(f64, f64), &[f64])| {
            let (right, left) = ((m[3] - m[2]).abs(), (m[1] - m[0]).abs());
            let share = if right + left > 1e-12 { right / (right + left) } else { 0.5 };
            (x, y, share * m[1] + (1.0 - share) * m[2])
        };
        Self { knots: points.iter().zip(chords.windows(4)).map(knot).collect() }
    }

    pub fn covers(&self, x: f64) -> bool {
        self.knots[0].0 - 1e-9 <= x && x <= self.knots[self.knots.len() - 1].0 + 1e-9
    }

    pub fn at(&self, x: f64) -> f64 {
        let right = self.knots.partition_point(|knot| knot.0 <= x).clamp(1, self.knots.len() - 1);
        let ((x0, y0, slope0), (x1, y1, slope1)) = (self.knots[right - 1], self.knots[right]);
        let (chord, t) = ((y1 - y0) / (x1 - x0), (x - x0) / (x1 - x0));
        y0 + (x - x0)
            * (slope0 + t * (3.0 * chord - 2.0 * slope0 - slope1 + t * (slope0 + slope1 - 2.0 * chord)))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_scipy() {
        let curve = super::Akima::new(&[(0.0, 3.0), (1.0, 1.0), (2.5, 0.5), (3.0, 0.9), (5.0, 4.0)]);
        for (x, expected) in [
            (0.4, 1.9847619047619047),
            (1.7, 0.49617198808003415),
            (2.8, 0.6906216661580713),
            (4.5, 3.091530696902655),
        ] {
            assert!((curve.at(x) - expected).abs() < 1e-12, "{x}");
        }
    }
}
