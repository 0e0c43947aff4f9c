"""Time the Python tokenizers package on the work of `scalelab-data`'s `prepare` example.

Usage: tokenizer_peer.py TEXT_FILE VOCABULARY
"""

import sys
import time
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers, trainers


def main() -> None:
    # Lines let the package use every core.
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines(keepends=True)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=int(sys.argv[2]), initial_alphabet=alphabet, show_progress=False)

    started = time.perf_counter()
    tokenizer.train_from_iterator(lines, trainer)
    trained = time.perf_counter()
    tokens = sum(map(len, tokenizer.encode_batch_fast(lines)))
    print(f"tokenizer: {trained - started:.3f} s\nencoding: {time.perf_counter() - trained:.3f} s")
    print(f"{tokens} tokens")


if __name__ == "__main__":
    main()
