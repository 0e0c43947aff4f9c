// Attention's gradient, with the probabilities p formed again from each query's log-sum-exp:
//
//   dv = p^T d_mixed     ds = p (d_mixed v^T - d_mixed . mixed) / sqrt(FEATURES)     dq = ds k     dk = ds^T q
//
// Every output has one writer: a QUERIES launch takes 64 queries through their keys, and then a KEYS
// launch takes 64 keys through their queries. A context of one tile does both in one launch.
// Shared memory holds two tiles of the block's own, two more for each stage, and the notes.
#include "attention.cuh"

// What the keys need to know of each query.
struct Note {
  float log_sum, shift;
};

struct Args {
  AttentionArgs forward;
  const bf16* d_mixed;
  bf16* d_qkv;
  // [sequences x heads, tiles x 64]
  Note* notes;
};

DEV Note* notes_of(const Args& args, int tile) { return args.notes + ((u64)blockIdx.x * gridDim.y + tile) * ROWS; }

// Scales the gradient of queries or keys, turns it back, and stores it. One lane holds both features
// of a rotary pair only when a head is a multiple of 16; the host turns other heads with `rotary`.
DEV void store_turned(const Args& args, int part, int own, Mixture& gradient) {
  scale_rows(gradient, args.forward.scale, args.forward.scale);
  if (FEATURES % 16 == 0 && args.forward.turns) {
    for_each_pair<PAIRS / 8>([&](int group, int half) {
      const int position = smaller(own * ROWS + own_row(half), args.forward.context - 1);
      const Float4 turns = load<Float4>(args.forward.turns + position * PAIRS + strip_column(group));
      UNROLL for (int i = 0; i < 2; i++) {
        float &first = gradient[group][2 * half + i], &second = gradient[group + PAIRS / 8][2 * half + i];
        const float x = first, y = second, cosine = turns.at[2 * i], sine = turns.at[2 * i + 1];
        first = x * cosine + y * sine;
        second = y * cosine - x * sine;
      }
    });
  }
  Head(args.forward, args.d_qkv, 3, part).store_tile(own, gradient);
}

DEV void query_gradient(const Args& args, int own) {
  const AttentionArgs& forward = args.forward;
  const Head keys(forward, forward.qkv, 3, 1), values(forward, forward.qkv, 3, 2), mixed(forward, forward.mixed);
  Held queries, d_mixed;
  Note notes[2];
  Mixture gradient;
  clear(gradient);

  Head(forward, forward.qkv, 3, 0).fetch(tile_at(0), own);
  Head(forward, args.d_mixed).fetch(tile_at(1), own);
  u32 outputs[2 * STEPS][2];
  for_each_pair<2 * STEPS>([&](int group, int half) { outputs[group][half] = mixed.load_pair(own, group, half); });
  UNROLL for (int half = 0; half < 2; half++) {
    const int position = own * ROWS + own_row(half);
    notes[half] = {position < forward.context ? log_sum_at(forward, position) : infinity(), 0};
  }

  auto fetch = [&](int tile, int stage) {
    keys.fetch(tile_at(2 + 2 * stage), tile);
    values.fetch(tile_at(3 + 2 * stage), tile);
  };
  auto prepare = [&] {
    queries.take(tile_at(0));
    d_mixed.take(tile_at(1));
    UNROLL for (int step = 0; step < STEPS; step++) {
      u32 pairs[4];
      d_mixed.part(pairs, step);
      UNROLL for (int i = 0; i < 4; i++) {
        const u32 output = outputs[2 * step + i / 2][i % 2];
        notes[i % 2].shift += low_bf16(output) * low_bf16(pairs[i]) + high_bf16(output) * high_bf16(pairs[i]);
      }
    }
    UNROLL for (int half = 0; half < 2; half++) {
      notes[half].shift = reduce<4>(notes[half].shift);
      if (lane() % 4 == 0) notes_of(args, own)[own_row(half)] = notes[half];
    }
  };
  stream_tiles(0, own + 1, fetch, prepare, [&](int tile, int stage) {
    Scores scores, d_scores;
    score(scores, queries, tile_at(2 + 2 * stage));
    score(d_scores, d_mixed, tile_at(3 + 2 * stage));
    finish<1>(scores);
    for_each_score(scores, [&](float& score, int half, int) {
      score = fast_exp2(score * (forward.scale * LOG2_E) - notes[half].log_sum);
    });
    finish(d_scores);
    if (tile == own) hide_future(scores, 0);
    UNROLL for (int i = 0; i < 32; i++) scores[i / 4][i % 4] *= d_scores[i / 4][i % 4] - notes[i % 4 / 2].shift;
    mix(gradient, MixWeights(scores), tile_at(2 + 2 * stage));
    finish(gradient);
  });
  store_turned(args, 0, own, gradient);
}

template <bool OF_KEYS, bool OF_VALUES>
DEV void key_gradient(const Args& args, int own) {
  const AttentionArgs& forward = args.forward;
  const Head queries(forward, forward.qkv, 3, 0), d_mixed(forward, args.d_mixed);
  const Notes<Note> notes{2 + 2 * STAGES};
  Held keys, values;
  Mixture d_keys, d_values;
  clear(d_keys), clear(d_values);

  Head(forward, forward.qkv, 3, 1).fetch(tile_at(0), own);
  if constexpr (OF_KEYS) Head(forward, forward.qkv, 3, 2).fetch(tile_at(1), own);
  auto fetch = [&](int tile, int stage) {
    queries.fetch(tile_at(2 + 2 * stage), tile);
    d_mixed.fetch(tile_at(3 + 2 * stage), tile);
    notes.fetch(notes_of(args, tile), stage);
  };
  auto prepare = [&] {
    keys.take(tile_at(0));
    if constexpr (OF_KEYS) values.take(tile_at(1));
  };
  stream_tiles(own, gridDim.y, fetch, prepare, [&](int tile, int stage) {
    Scores scores, d_scores;
    score(scores, keys, tile_at(2 + 2 * stage));
    if constexpr (OF_KEYS) score(d_scores, values, tile_at(3 + 2 * stage));
    finish<OF_KEYS>(scores);
    notes.for_each(stage, [&](int group, int i, Note note) {
      scores[group][i] = fast_exp2(scores[group][i] * (forward.scale * LOG2_E) - note.log_sum);
    });
    if constexpr (OF_KEYS) finish(d_scores);
    if (tile == own) hide_future<true>(scores, 0);
    if constexpr (OF_VALUES) mix(d_values, MixWeights(scores), tile_at(3 + 2 * stage));
    if constexpr (OF_KEYS) {
      notes.for_each(stage, [&](int group, int i, Note note) { scores[group][i] *= d_scores[group][i] - note.shift; });
      mix(d_keys, MixWeights(scores), tile_at(2 + 2 * stage));
      finish(d_keys);
    }
    if constexpr (OF_VALUES) finish(d_values);
  });
  if constexpr (OF_KEYS) store_turned(args, 1, own, d_keys);
  if constexpr (OF_VALUES) Head(forward, args.d_qkv, 3, 2).store_tile(own, d_values);
}

KERNEL(attention_backward, THREADS, BLOCKS, Args) {
  await_previous_kernel();
  if constexpr (QUERIES) query_gradient(args, gridDim.y - 1 - blockIdx.y);
  if constexpr (KEYS && FEATURES <= 64) key_gradient<true, true>(args, blockIdx.y);
  // Wider heads have registers for only one gradient at a time.
  if constexpr (KEYS && FEATURES > 64) {
    key_gradient<true, false>(args, blockIdx.y);
    key_gradient<false, true>(args, blockIdx.y);
  }
}
