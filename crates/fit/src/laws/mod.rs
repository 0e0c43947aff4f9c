//! The laws. A new one is a file that implements [`Form`], and an entry in [`Law`].

mod best_setting;
mod chinchilla;
mod coupled;
mod critical_batch;
mod form;
mod kaplan_joint;
mod kaplan_power;
mod repeated;
mod surface;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::FitError;
pub(crate) use form::{EXPONENT, Form};
pub(crate) use surface::Surface;

/// A scaling law, and the way it is fitted. It prints, parses and serialises as its [`name`](Law::name).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Law {
    /// The default: the coupled law, with priors, and with large, well-sized runs weighted most.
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
    pub const ALL: &[Law] = &[
        Self::WeightedCoupled,
        Self::Chinchilla,
        Self::Tied,
        Self::Coupled,
        Self::Repeated,
        Self::KaplanN,
        Self::KaplanD,
        Self::KaplanC,
        Self::KaplanNd,
        Self::KaplanNs,
        Self::CriticalBatch,
        Self::LearningRate,
        Self::Batch,
    ];

    fn entry(self) -> (&'static str, &'static dyn Form) {
        match self {
            Self::WeightedCoupled => ("weighted-coupled", &coupled::Coupled),
            Self::Chinchilla => ("chinchilla", &chinchilla::Chinchilla),
            Self::Tied => ("tied", &chinchilla::Tied),
            Self::Coupled => ("coupled", &coupled::Coupled),
            Self::Repeated => ("repeated", &repeated::Repeated),
            Self::KaplanN => ("kaplan-n", &kaplan_power::OF_PARAMS),
            Self::KaplanD => ("kaplan-d", &kaplan_power::OF_DATA),
            Self::KaplanC => ("kaplan-c", &kaplan_power::OF_COMPUTE),
            Self::KaplanNd => ("kaplan-nd", &kaplan_joint::SizeAndData),
            Self::KaplanNs => ("kaplan-ns", &kaplan_joint::SizeAndSteps),
            Self::CriticalBatch => ("critical-batch", &critical_batch::CriticalBatch),
            Self::LearningRate => ("learning-rate", &best_setting::LEARNING_RATE),
            Self::Batch => ("batch", &best_setting::BATCH),
        }
    }

    pub(crate) fn form(self) -> &'static dyn Form {
        self.entry().1
    }

    /// The name that `--law` takes.
    pub fn name(self) -> &'static str {
        self.entry().0
    }

    /// The formula, in the names of its constants.
    pub fn formula(self) -> &'static str {
        self.form().formula()
    }

    /// Whether it predicts the loss, and not a setting of the optimiser.
    pub fn predicts_loss(self) -> bool {
        !matches!(self, Self::CriticalBatch | Self::LearningRate | Self::Batch)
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
