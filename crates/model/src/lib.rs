//! A decoder-only transformer with a manual backward pass, for any back end.
