//! Text to tokenizer to token files to batches.
