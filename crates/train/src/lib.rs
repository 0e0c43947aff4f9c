//! One training run: schedule, evaluation and checkpoints.
