// mixed = softmax(causal(q k^T / sqrt(FEATURES))) v, keeping only each query's log-sum-exp.
// A block takes 64 queries through all their keys. Shared memory holds the queries, then a tile of
// keys and one of values for each stage.
#include "attention.cuh"

// A context of one tile has each query and key in one block, which saves `rotary` its launch.
DEV void rotate_only_tile(const Float2* turns, const Head& head, Rows tile) {
  for (int i = threadIdx.x; i < head.context * PAIRS; i += THREADS) {
    const int position = i / (PAIRS ? PAIRS : 1), pair = i - position * PAIRS;
    bf16 &first = *tile.element(position, pair), &second = *tile.element(position, pair + PAIRS);
    const Float2 turn = turns[i];
    const float x = low_bf16(first), y = low_bf16(second);
    head.row(position)[pair] = first = to_bf16(x * turn.at[0] - y * turn.at[1]);
    head.row(position)[pair + PAIRS] = second = to_bf16(x * turn.at[1] + y * turn.at[0]);
  }
}

KERNEL(attention, THREADS, BLOCKS, AttentionArgs) {
  // The longest rows start first.
  const int own = gridDim.y - 1 - blockIdx.y;
  const Head queries(args, args.qkv, 3, 0), keys(args, args.qkv, 3, 1), values(args, args.qkv, 3, 2);
  Held held;
  Softmax softmax;
  Mixture mixture;
  clear(mixture);

  await_previous_kernel();
  queries.fetch(tile_at(0), own);
  auto fetch = [&](int tile, int stage) {
    keys.fetch(tile_at(1 + 2 * stage), tile);
    values.fetch(tile_at(2 + 2 * stage), tile);
  };
  auto prepare = [&] {
    if (args.turns) {
      rotate_only_tile(args.turns, queries, tile_at(0));
      rotate_only_tile(args.turns, keys, tile_at(1));
      land_tiles();
    }
    held.take(tile_at(0));
  };
  stream_tiles(0, own + 1, fetch, prepare, [&](int tile, int stage) {
    Scores scores;
    score(scores, held, tile_at(1 + 2 * stage));
    finish(scores);
    if (tile == own) hide_future(scores, -infinity());
    softmax.absorb(scores, args.scale * LOG2_E, mixture);
    mix(mixture, MixWeights(scores), tile_at(2 + 2 * stage));
    finish(mixture);
  });

  const float sums[2] = {softmax.sum(0), softmax.sum(1)};
  scale_rows(mixture, 1 / sums[0], 1 / sums[1]);
  Head(args, args.mixed).store_tile(own, mixture);
  UNROLL for (int half = 0; half < 2; half++) {
    const int position = own * ROWS + own_row(half);
    if (lane() % 4 == 0 && position < args.context) log_sum_at(args, position) = softmax.top[half] + log2f(sums[half]);
  }
}
