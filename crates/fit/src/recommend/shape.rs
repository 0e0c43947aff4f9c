//! A transformer of a given size.

use serde::Serialize;

/// A transformer that can be built.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Shape {
    /// The width.
    pub d_model: u64,
    /// The width of the feed-forward layer.
    pub d_mlp: u64,
    /// Layers.
    pub layers: u64,
    /// Attention heads.
    pub heads: u64,
    /// Its weights: layers·(4·d_model² + 2·d_model·d_mlp), plus vocab·d_model if a vocabulary was given.
    pub params: f64,
    /// The tokens that give it the recommended training compute.
    pub tokens: f64,
}

impl Shape {
    /// The shape that best balances coming close to `params` against the usual proportions.
    pub(super) fn near(params: f64, tokens: f64, vocab: Option<u64>) -> Self {
        let vocab = vocab.unwrap_or(0) as f64;
        let build = |d_model: u64| {
            let width = d_model as f64;
            let body = (params - vocab * width).max(0.0);
            let layers = (body / (12.0 * width * width)).round().max(1.0);
            // The feed-forward width takes up what whole layers cannot, between 3 and 5 times the width.
            let head = head_width(d_model);
            let wanted = (body / layers / (2.0 * width) - 2.0 * width).clamp(3.0 * width, 5.0 * width);
            let d_mlp = (wanted / head as f64).round() as u64 * head;
            let built = layers * (4.0 * width * width + 2.0 * width * d_mlp as f64) + vocab * width;
            Self {
                d_model,
                d_mlp,
                layers: layers as u64,
                heads: d_model / head,
                params: built,
                tokens: tokens * params / built,
            }
        };
        let awkwardness = |shape: &Self| {
            let width = shape.d_model as f64;
            // Depth grows with width: 2 layers at 64, 12 at 768, 32 at 4,096, 90 at 12,288.
            let usual_layers = (0.1 * width.powf(0.71)).max(2.0);
            let by_depth = (shape.layers as f64 / usual_layers).ln().abs();
            30.0 * (shape.params / params).ln().abs()
                + by_depth
                + (shape.d_mlp as f64 / (4.0 * width)).ln().abs()
        };
        let widths = std::iter::successors(Some(8), |&width| Some(width + head_width(width)));
        let shapes = widths.take_while(|&width| width <= 1 << 18).map(build);
        shapes.min_by(|a, b| awkwardness(a).total_cmp(&awkwardness(b))).unwrap_or_else(|| build(8))
    }
}

fn head_width(d_model: u64) -> u64 {
    match d_model {
        ..32 => 8,
        32..128 => 16,
        128..256 => 32,
        256..2048 => 64,
        2048.. => 128,
    }
}

#[cfg(test)]
mod tests {
    use super::Shape;

    #[test]
    fn shapes_can_be_built_and_come_close() {
        for step in 0..200 {
            let params = 2e4 * 1.1f64.powi(step);
            for vocab in [None, Some(512), Some(50_257).filter(|_| params > 1e7)] {
                let shape = Shape::near(params, 20.0 * params, vocab);
                let Shape { d_model, d_mlp, layers, heads, .. } = shape;
                assert_eq!(d_model % heads, 0);
                assert_eq!(
                    shape.params,
                    (layers * (4 * d_model + 2 * d_mlp) * d_model + vocab.unwrap_or(0) * d_model) as f64
                );
                assert!((shape.params / params - 1.0).abs() < 0.06, "{params} gave {shape:?}");
                assert!((shape.params * shape.tokens / (20.0 * params * params) - 1.0).abs() < 1e-12);
            }
        }
    }
}
