//! The hub.
/// Where the hub is, and how to talk to it.
#[derive(Clone, Debug)]
pub struct Hub(());

/// Whether `text` has the form `owner/name`.
pub fn is_hub_id(text: &str) -> bool {
    text.split('/').count() == 2
}
