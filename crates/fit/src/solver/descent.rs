//! One Levenberg-Marquardt descent.
//!
//! The library wants residuals `r` and a Jacobian `J`, but uses only JᵀJ, Jᵀr and |r|². So it is given seven
//! residuals, whatever the table's length: `J` is the Cholesky factor of the curvature, `r` solves
//! Jᵀr = gradient, and a last residual with no slope makes up |r|² = 2·(objective + a constant). That lets it
//! minimise any robust penalty and priors at a cost that does not grow with the rows.

use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::{Const, Owned, SMatrix, SVector};

use super::objective::Derivatives;
use super::{MAX_CONSTANTS, Minimum, Problem, Theta};

const RESIDUALS: usize = MAX_CONSTANTS + 1;
type Variables = SVector<f64, MAX_CONSTANTS>;
type Residuals = SVector<f64, RESIDUALS>;
type Jacobian = SMatrix<f64, RESIDUALS, MAX_CONSTANTS>;

struct Condensed<'a> {
    problem: &'a Problem<'a>,
    caution: f64,
    /// Keeps the last residual real. It cancels in every comparison of two objectives.
    offset: f64,
    theta: Theta,
    system: Option<(Residuals, Jacobian)>,
    best: Minimum,
}

impl Condensed<'_> {
    fn condense(&self, sums: &Derivatives) -> Option<(Residuals, Jacobian)> {
        // A variable is held while it is beyond a bound, or on one and pushed outwards.
        let free: [bool; MAX_CONSTANTS] = std::array::from_fn(|i| {
            let ((low, high), x, slope) = (self.problem.bounds[i], self.theta[i], sums.gradient[i]);
            (low < x || (low == x && slope < 0.0)) && (x < high || (x == high && slope > 0.0))
        });
        let ridge = 1e-20 * self.problem.data.rows as f64;
        let curvature =
            SMatrix::<f64, MAX_CONSTANTS, MAX_CONSTANTS>::from_fn(|i, j| match free[i] && free[j] {
                true if i == j => sums.curvature[i][i] * (1.0 + 1e-12) + ridge,
                true => sums.curvature[i.max(j)][i.min(j)],
                false => f64::from(i == j),
            });
        let lower = curvature.cholesky()?.unpack();
        let gradient = Variables::from_fn(|i, _| if free[i] { sums.gradient[i] } else { 0.0 });
        let head = lower.solve_lower_triangular(&gradient)?;
        let last = (2.0 * (sums.value + self.offset) - head.norm_squared()).max(0.0).sqrt();
        Some((
            Residuals::from_fn(|i, _| if i < MAX_CONSTANTS { head[i] } else { last }),
            Jacobian::from_fn(|i, j| if i < MAX_CONSTANTS { lower[(j, i)] } else { 0.0 }),
        ))
    }
}

impl LeastSquaresProblem<f64, Const<RESIDUALS>, Const<MAX_CONSTANTS>> for Condensed<'_> {
    type ResidualStorage = Owned<f64, Const<RESIDUALS>>;
    type JacobianStorage = Owned<f64, Const<RESIDUALS>, Const<MAX_CONSTANTS>>;
    type ParameterStorage = Owned<f64, Const<MAX_CONSTANTS>>;

    fn set_params(&mut self, x: &Variables) {
        self.theta = (*x).into();
        let theta = self.problem.clamp(self.theta);
        let sums = self.problem.derivatives(theta, self.caution);
        if sums.value < self.best.objective {
            self.best = Minimum { theta, objective: sums.value };
        }
        self.system = self.condense(&sums);
    }

    fn params(&self) -> Variables {
        self.theta.into()
    }

    fn residuals(&self) -> Option<Residuals> {
        self.system.map(|system| system.0)
    }

    fn jacobian(&self) -> Option<Jacobian> {
        self.system.map(|system| system.1)
    }
}

/// Descends from `start` until a step gains less than `tolerance` of the first objective.
pub(super) fn descend(problem: &Problem, start: Theta, caution: f64, tolerance: f64) -> Minimum {
    let theta = problem.clamp(start);
    let sums = problem.derivatives(theta, caution);
    // gradientᵀ·curvature⁻¹·gradient is at most 2·objective/caution, and the objective only falls.
    let offset = sums.value / caution;
    let best = Minimum { theta, objective: sums.value };
    let mut condensed = Condensed { problem, caution, offset, theta, system: None, best };
    condensed.system = condensed.condense(&sums);
    let solver = LevenbergMarquardt::new()
        .with_scale_diag(false)
        .with_stepbound(0.25)
        .with_ftol(tolerance * caution)
        .with_xtol(1e-12)
        .with_patience(30);
    solver.minimize(condensed).0.best
}
