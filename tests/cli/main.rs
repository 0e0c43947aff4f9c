//! The one integration-test binary: the `scalelab` command as users call it.

mod support;
