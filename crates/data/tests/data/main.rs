//! The crate as its callers see it.

mod cache;
mod corpora;
mod peers;
mod splits;
mod support;
mod tokenizers;
mod windows;
