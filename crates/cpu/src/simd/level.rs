//! Chooses the instruction set at run time.

use std::{fmt, str::FromStr};

use fearless_simd::Fallback;
use scalelab_ops::{Error, Precision, Result};

use super::isa::{Isa, Plain};

/// A family of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// AVX-512 as in Ice Lake, Zen 4 and later, with bf16 products where the processor has them.
    Avx512,
    /// AVX2 with FMA.
    Avx2,
    /// 64-bit Arm's NEON.
    Neon,
    /// Plain Rust, for any processor.
    Portable,
}

impl Level {
    /// Every level, fastest first.
    pub const ALL: [Self; 4] = [Self::Avx512, Self::Avx2, Self::Neon, Self::Portable];

    /// The levels that this processor runs, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|&level| Engine::exactly(level, Precision::F32).is_some())
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avx512 => "AVX-512",
            Self::Avx2 => "AVX2",
            Self::Neon => "NEON",
            Self::Portable => "portable",
        })
    }
}

impl FromStr for Level {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let plain = |name: &str| name.replace('-', "").to_lowercase();
        let level = Self::ALL.into_iter().find(|level| plain(&level.to_string()) == plain(name));
        level.ok_or_else(|| Error::Unsupported("the SIMD levels are avx512, avx2, neon and portable".into()))
    }
}

/// A level and a precision that this processor runs: one [`Isa`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Engine {
    #[cfg(target_arch = "x86_64")]
    Avx512Bf16(super::isa::Avx512Bf16),
    #[cfg(target_arch = "x86_64")]
    Avx512(Plain<fearless_simd::Avx512, 8>),
    #[cfg(target_arch = "x86_64")]
    Avx2(Plain<fearless_simd::Avx2, 6>),
    #[cfg(target_arch = "aarch64")]
    Neon(Plain<fearless_simd::Neon, 8>),
    Portable(Plain<Fallback, 6>),
    /// Tests the bf16 layouts on any processor.
    #[cfg(test)]
    SoftwareBf16(Plain<Fallback, 6, 2>),
}

/// Evaluates `$body` with `$isa` bound to an [`Engine`]'s [`Isa`].
macro_rules! dispatch {
    ($engine:expr, $isa:ident => $body:expr) => {
        match $engine {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Engine::Avx512Bf16($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Engine::Avx512($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Engine::Avx2($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Engine::Neon($isa) => $body,
            $crate::simd::Engine::Portable($isa) => $body,
            #[cfg(test)]
            $crate::simd::Engine::SoftwareBf16($isa) => $body,
        }
    };
}
pub(crate) use dispatch;

impl Engine {
    fn exactly(level: Level, precision: Precision) -> Option<Self> {
        let _found = fearless_simd::Level::new();
        match (level, precision) {
            #[cfg(target_arch = "x86_64")]
            (Level::Avx512, Precision::Bf16) => {
                super::isa::Avx512Bf16::new(_found.as_avx512()?).map(Self::Avx512Bf16)
            }
            #[cfg(target_arch = "x86_64")]
            (Level::Avx512, Precision::F32) => _found.as_avx512().map(Plain).map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2, Precision::F32) => _found.as_avx2().map(Plain).map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            (Level::Neon, Precision::F32) => _found.as_neon().map(Plain).map(Self::Neon),
            (Level::Portable, Precision::F32) => Some(Self::Portable(Plain(Fallback::new()))),
            #[cfg(test)]
            (Level::Portable, Precision::Bf16) => Some(Self::SoftwareBf16(Plain(Fallback::new()))),
            _ => None,
        }
    }

    /// The fastest engine that has the level and the precision, where they are given.
    pub fn choose(level: Option<Level>, precision: Option<Precision>) -> Result<(Self, Level)> {
        let offered = || {
            let pairs =
                Level::ALL.into_iter().flat_map(|level| [(level, Precision::Bf16), (level, Precision::F32)]);
            pairs.filter_map(|(level, precision)| Some((Self::exactly(level, precision)?, level)))
        };
        let wanted = |&(engine, offered): &(Self, Level)| {
            level.is_none_or(|level| level == offered) && precision.is_none_or(|it| it == engine.precision())
        };
        offered().find(wanted).ok_or_else(|| {
            let asked =
                [level.map(|level| level.to_string()), precision.map(|precision| precision.to_string())];
            let asked: Vec<_> = asked.into_iter().flatten().collect();
            let offered: Vec<_> =
                offered().map(|(engine, level)| format!("{level} {}", engine.precision())).collect();
            Error::Unsupported(format!(
                "this processor cannot run {}; it has {}",
                asked.join(" "),
                offered.join(", ")
            ))
        })
    }

    /// [`Isa::PANEL`] and [`Isa::PER_WORD`].
    pub fn sizes(self) -> (usize, usize) {
        fn of<I: Isa>(_: I) -> (usize, usize) {
            (I::PANEL, I::PER_WORD)
        }
        dispatch!(self, isa => of(isa))
    }

    pub fn panel(self) -> usize {
        self.sizes().0
    }

    pub fn per_word(self) -> usize {
        self.sizes().1
    }

    pub fn precision(self) -> Precision {
        if self.per_word() == 2 { Precision::Bf16 } else { Precision::F32 }
    }
}
