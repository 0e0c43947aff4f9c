//! Run tables to scaling laws, intervals and allocations.
