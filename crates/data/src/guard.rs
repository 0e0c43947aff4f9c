//! Contains libraries that panic on a damaged file, where they should return an error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `parse`, turning its error or its panic into a message. After an error, drop what it was working on.
///
/// Only these panics go unprinted: all others reach the hook that was there before.
pub(crate) fn guarded<T, E: ToString>(parse: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_GUARDED.get() {
                previous(info);
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(parse));
    IS_GUARDED.set(was_guarded);
    outcome.map_err(|_| "the file is damaged".to_owned())?.map_err(|error| error.to_string())
}
