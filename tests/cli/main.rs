//! The one integration-test binary: the `scalelab` command as users call it.

mod eval;
mod pytorch;
mod report;
mod support;
mod sweep;
