//! The crate as its callers see it.

mod cache;
mod common;
mod corpora;
mod peers;
mod splits;
mod support;
mod tokenizers;
mod windows;
