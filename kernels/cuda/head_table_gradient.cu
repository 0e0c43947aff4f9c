// Takes 64 rows of the table through one split of the tokens; see head.cuh. The grid is
// (vocabulary tiles, splits), and shared memory holds a tile for each stage, the rows, and the notes.
#include "head.cuh"
#include "mixing.cuh"

KERNEL(head_table_gradient, THREADS, BLOCKS, HeadArgs) {
  const int top = blockIdx.x * ROWS, stride = padded_row(args.width);
  const int first = blockIdx.y * args.split_tiles;
  const int end = smaller(first + args.split_tiles, blocks_of(args.tokens, ROWS));
  const GradientShare share(args.d_table, args.vocabulary, args.width, blockIdx.y, args.splits);
  const Notes<TokenNote> notes{STAGES + 1};
  Held rows;
  Mixture gradient;

  await_previous_kernel();
  tile_at(STAGES).fetch(args.table + (u64)top * stride, stride, args.vocabulary - top, args.width);
  share.begin(gradient, top + 16 * warp(), 0);
  auto fetch = [&](int tile, int stage) {
    tile_at(stage).fetch(args.input + (u64)tile * ROWS * stride, stride, args.tokens - tile * ROWS, args.width);
    notes.fetch(args.notes + tile * ROWS, stage);
  };
  auto prepare = [&] { rows.take(tile_at(STAGES)); };
  stream_tiles(first, end, fetch, prepare, [&](int, int stage) {
    Scores scores;
    score(scores, rows, tile_at(stage));
    finish(scores);
    notes.for_each(stage, [&](int group, int i, TokenNote note) {
      float& score = scores[group][i];
      score = args.scale * fast_exp2(score * LOG2_E - note.log_sum);
      if (note.target == (u32)(top + own_row(i / 2))) score -= args.scale;
    });
    mix(gradient, MixWeights(scores), tile_at(stage));
    finish(gradient);
  });
  share.end(gradient, top + 16 * warp(), 0);
}
