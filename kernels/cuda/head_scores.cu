// Takes 64 tokens through one slice of the vocabulary; see head.cuh. The grid is (token tiles, slices),
// and shared memory holds a tile for each stage, then the tokens.
#include "head.cuh"
#include "mixing.cuh"

KERNEL(head_scores, THREADS, BLOCKS, HeadArgs) {
  const int top = blockIdx.x * ROWS, stride = padded_row(args.width);
  const int first = blockIdx.y * args.slice_tiles;
  const int end = smaller(first + args.slice_tiles, blocks_of(args.vocabulary, ROWS));
  Held inputs;
  Softmax softmax;
  Mixture mixture;
  clear(mixture);

  await_previous_kernel();
  tile_at(STAGES).fetch(args.input + (u64)top * stride, stride, args.tokens - top, args.width);
  auto fetch = [&](int tile, int stage) {
    tile_at(stage).fetch(args.table + (u64)tile * ROWS * stride, stride, args.vocabulary - tile * ROWS, args.width);
  };
  auto prepare = [&] { inputs.take(tile_at(STAGES)); };
  stream_tiles(first, end, fetch, prepare, [&](int tile, int stage) {
    Scores scores;
    score(scores, inputs, tile_at(stage));
    finish(scores);
    const int remaining = args.vocabulary - tile * ROWS;
    if (remaining < ROWS) {
      for_each_score(scores, [&](float& score, int, int column) { score = column < remaining ? score : -infinity(); });
    }
    softmax.absorb(scores, LOG2_E, mixture);
    if constexpr (GRADIENT) {
      mix(mixture, MixWeights(scores), tile_at(stage));
      finish(mixture);
    }
  });

  UNROLL for (int half = 0; half < 2; half++) {
    const float sum = softmax.sum(half);
    const int token = top + own_row(half);
    const u64 place = (u64)blockIdx.y * args.tokens + token;
    if (token >= args.tokens) continue;
    if (lane() % 4 == 0) args.slice_sums[place] = {{softmax.top[half], sum}};
    UNROLL for (int group = 0; GRADIENT && group < FEATURES / 8; group++) {
      const Float2 pair{{mixture[group][2 * half], mixture[group][2 * half + 1]}};
      store(args.slice_mixtures + place * FEATURES + strip_column(group), pair);
    }
  }
}
