//! The one integration-test binary: the `scalelab` command as users call it.

mod doctor;
mod eval;
mod published_tables;
mod pytorch;
mod report;
mod support;
mod sweep;
mod tables;
