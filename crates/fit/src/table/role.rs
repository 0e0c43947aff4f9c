//! The quantities that a table's columns may hold.

use std::fmt;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Role {
    /// Parameters, N.
    Params,
    /// Tokens seen, D.
    Tokens,
    /// Training FLOPs, C.
    Flops,
    /// The loss, or a perplexity.
    Loss,
    /// The size of the data set, where tokens were repeated.
    UniqueTokens,
    /// Optimiser steps.
    Steps,
    /// The batch.
    Batch,
    /// The peak learning rate.
    LearningRate,
    /// The nominal FLOPs of the run's IsoFLOP slice.
    Budget,
    /// A name shared by the checkpoints or branches of one run.
    Run,
    /// Whether the run finished.
    Status,
}

impl Role {
    /// Every role, in the order of its declaration.
    pub const ALL: [Self; 11] = [
        Self::Params,
        Self::Tokens,
        Self::Flops,
        Self::Loss,
        Self::UniqueTokens,
        Self::Steps,
        Self::Batch,
        Self::LearningRate,
        Self::Budget,
        Self::Run,
        Self::Status,
    ];

    /// N, D and C, of which any two give the third.
    pub(super) const SIZES: [Self; 3] = [Self::Params, Self::Tokens, Self::Flops];

    /// Its name in messages, filters and saved fits.
    pub fn name(self) -> &'static str {
        self.name_and_flag().0
    }

    /// The command-line flag that chooses its column.
    pub fn flag(self) -> &'static str {
        self.name_and_flag().1
    }

    fn name_and_flag(self) -> (&'static str, &'static str) {
        match self {
            Self::Params => ("params", "--params-col"),
            Self::Tokens => ("tokens", "--tokens-col"),
            Self::Flops => ("flops", "--flops-col"),
            Self::Loss => ("loss", "--loss-col"),
            Self::UniqueTokens => ("unique_tokens", "--unique-tokens-col"),
            Self::Steps => ("steps", "--steps-col"),
            Self::Batch => ("batch", "--batch-col"),
            Self::LearningRate => ("learning_rate", "--lr-col"),
            Self::Budget => ("budget", "--budget-col"),
            Self::Run => ("run", "--run-col"),
            Self::Status => ("status", "--status-col"),
        }
    }

    /// The role that a filter means by `word`: its name, or N, D or C.
    pub(super) fn called(word: &str) -> Option<Self> {
        let letters = ["n", "d", "c"].into_iter().zip(Self::SIZES);
        let mut names = Self::ALL.into_iter().map(|role| (role.name(), role)).chain(letters);
        names.find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, role)| role)
    }

    /// Whether its cells are words rather than numbers.
    pub(super) fn is_label(self) -> bool {
        matches!(self, Self::Run | Self::Status)
    }

    /// Whether its column's name may give a unit such as `M` or `GFLOPs`.
    pub(super) fn takes_unit(self) -> bool {
        !self.is_label() && !matches!(self, Self::Loss | Self::LearningRate)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
