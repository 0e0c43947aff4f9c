//! Causal attention, one query at a time.

use std::ops::Range;

use super::{Reference, Rows, add_scaled, dot, log_sum_exp};
use crate::{Attention, AttentionSaved};

/// The features of one head's queries, keys and values.
fn features(attention: Attention, head: usize) -> [Range<usize>; 3] {
    let Attention { heads, head_size, .. } = attention;
    [0, 1, 2].map(|part| (part * heads + head) * head_size..(part * heads + head + 1) * head_size)
}

/// Turns every query and key; `direction` −1 undoes it.
fn rotate(attention: Attention, qkv: &mut Rows, direction: f64) {
    let half = attention.head_size / 2;
    for token in qkv.tokens() {
        let position = token % qkv.shape.context;
        for head in qkv.row_mut(token).chunks_mut(attention.head_size).take(2 * attention.heads) {
            for pair in 0..half {
                let (sin, cos) = (direction * attention.rotary_angle(position, pair)).sin_cos();
                let (x, y) = (head[pair], head[pair + half]);
                (head[pair], head[pair + half]) = (x * cos - y * sin, x * sin + y * cos);
            }
        }
    }
}

/// The tokens that `token` may see, each with its share of the attention; and the scores' log-sum-exp.
fn shares(attention: Attention, qkv: &Rows, token: usize, head: usize) -> (Vec<(usize, f64)>, f64) {
    let [q, k, _] = features(attention, head);
    let seen = token - token % qkv.shape.context..=token;
    let scale = (attention.head_size as f64).sqrt().recip();
    let scores: Vec<f64> =
        seen.clone().map(|key| scale * dot(&qkv.row(token)[q.clone()], &qkv.row(key)[k.clone()])).collect();
    let log_sum = log_sum_exp(&scores);
    (seen.zip(scores).map(|(key, score)| (key, (score - log_sum).exp())).collect(), log_sum)
}

pub(super) fn forward(attention: Attention, saved: &mut AttentionSaved<Reference>) {
    rotate(attention, &mut saved.qkv, 1.0);
    saved.mixed.values.fill(0.0);
    for token in saved.qkv.tokens() {
        for head in 0..attention.heads {
            let [q, _, v] = features(attention, head);
            let (shares, log_sum) = shares(attention, &saved.qkv, token, head);
            saved.log_sums.row_mut(token)[head] = log_sum;
            for (key, share) in shares {
                add_scaled(&mut saved.mixed.row_mut(token)[q.clone()], share, &saved.qkv.row(key)[v.clone()]);
            }
        }
    }
}

pub(super) fn backward(
    attention: Attention,
    saved: &AttentionSaved<Reference>,
    d_mixed: &Rows,
    d_qkv: &mut Rows,
) {
    let qkv = &saved.qkv;
    let scale = (attention.head_size as f64).sqrt().recip();
    d_qkv.values.fill(0.0);
    for token in qkv.tokens() {
        for head in 0..attention.heads {
            let [q, k, v] = features(attention, head);
            let d_out = &d_mixed.row(token)[q.clone()];
            let mean_d_share = dot(d_out, &saved.mixed.row(token)[q.clone()]);
            for (key, share) in shares(attention, qkv, token, head).0 {
                let d_score = scale * share * (dot(d_out, &qkv.row(key)[v.clone()]) - mean_d_share);
                add_scaled(&mut d_qkv.row_mut(token)[q.clone()], d_score, &qkv.row(key)[k.clone()]);
                add_scaled(&mut d_qkv.row_mut(key)[k.clone()], d_score, &qkv.row(token)[q.clone()]);
                add_scaled(&mut d_qkv.row_mut(key)[v.clone()], share, d_out);
            }
        }
    }
    rotate(attention, d_qkv, -1.0);
}
