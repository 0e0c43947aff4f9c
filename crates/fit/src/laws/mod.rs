//! The laws.

use serde::{Deserialize, Serialize};

use crate::FitError;

/// A scaling law, and the way it is fitted. It prints, parses and serialises as its [`name`](Law::name).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Law {
    /// The default: the coupled law, with larger runs weighted more.
    WeightedCoupled,
    /// L = E + A/N^α + B/D^β.
    Chinchilla,
    /// Chinchilla's law with α = β.
    Tied,
    /// L = E + (A/N^α + B/D^β)^k.
    Coupled,
    /// Chinchilla's law with repeated tokens and excess parameters discounted.
    Repeated,
    /// Kaplan's L(N).
    KaplanN,
    /// Kaplan's L(D).
    KaplanD,
    /// Kaplan's L(C).
    KaplanC,
    /// Kaplan's L(N,D).
    KaplanNd,
    /// Kaplan's L(N,S).
    KaplanNs,
    /// Kaplan's Bcrit(L).
    CriticalBatch,
    /// The best learning rate against N and D.
    LearningRate,
    /// The best batch against N and D.
    Batch,
}

impl Law {
    /// Every law.
    pub const ALL: &[Law] = &[Law::WeightedCoupled];

    /// The name that `--law` takes.
    pub fn name(self) -> &'static str {
        "weighted-coupled"
    }

    /// The formula, in the names of its constants.
    pub fn formula(self) -> &'static str {
        "L = E + (A/N^alpha + B/D^beta)^k"
    }
}

impl std::fmt::Display for Law {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

impl std::str::FromStr for Law {
    type Err = FitError;

    fn from_str(name: &str) -> Result<Self, FitError> {
        Law::ALL.iter().copied().find(|law| law.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = Law::ALL.iter().map(|law| law.name()).collect::<Vec<_>>().join(", ");
            FitError::UnknownName { kind: "law", name: name.into(), known }
        })
    }
}
