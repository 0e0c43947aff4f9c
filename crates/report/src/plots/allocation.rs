//! Plots of how to split a budget: the best size and tokens by three estimates, and the cost of missing them.

use plotters::style::RGBColor;
use scalelab_fit::{Allocation, Interval, Optimum, Scaling};

use super::{COMPUTE, Material, PARAMS, Plot, TOKENS};
use crate::{
    chart::{
        Chart, Layer, Mark, Unit, extent, log_spaced,
        palette::{BLUE, GREEN, GREY, ORANGE, RED},
    },
    format::percent,
};

#[derive(Clone, Copy)]
enum Side {
    Params,
    Tokens,
}

impl Side {
    fn pick<T>(self, params: T, tokens: T) -> T {
        match self {
            Self::Params => params,
            Self::Tokens => tokens,
        }
    }

    fn of(self, run: &Allocation) -> (f64, Interval) {
        self.pick((run.params, run.params_interval), (run.tokens, run.tokens_interval))
    }
}

pub(crate) fn best_params(material: &Material<'_>) -> Option<Plot> {
    Some(Plot {
        name: "best-params",
        title: "Best size",
        caption: caption(
            material,
            "Lines that agree are a good sign. The law's band is the 90% interval of its best size; a \
             regression's band is that of its slope alone.",
        ),
        chart: Chart { x: COMPUTE, y: PARAMS, layers: estimates(material, Side::Params)? },
    })
}

pub(crate) fn best_tokens(material: &Material<'_>) -> Option<Plot> {
    Some(Plot {
        name: "best-tokens",
        title: "Best number of tokens",
        caption: caption(
            material,
            "The tokens that each estimate's size leaves room for. A point on the edge of the sizes tried is \
             left out of its regression.",
        ),
        chart: Chart { x: COMPUTE, y: TOKENS, layers: estimates(material, Side::Tokens)? },
    })
}

fn caption(material: &Material<'_>, with_runs: &str) -> String {
    if material.analysis.is_some() { with_runs } else { "The band is the law's 90% interval." }.into()
}

fn estimates(material: &Material<'_>, side: Side) -> Option<Vec<Layer>> {
    let best = &material.best_runs;
    let reach = material.answer.map(|run| run.flops);
    let band = best.iter().map(|run| (run.flops, side.of(run).1.low, side.of(run).1.high));
    let mut layers = vec![Layer::band(BLUE, band)];
    let mut on_edge = Vec::new();
    let mut add = |name, color, optima: Vec<Optimum>, scaling: Option<Scaling>| {
        let (edge, inner): (Vec<_>, Vec<_>) = optima.into_iter().partition(|optimum| optimum.on_edge);
        let point = |optimum: &Optimum| (optimum.flops, side.pick(optimum.params, optimum.tokens));
        on_edge.extend(edge.iter().map(point));
        layers
            .extend(scaling.into_iter().flat_map(|scaling| regression(color, &inner, scaling, side, reach)));
        layers.push(Layer::new(Mark::Dots, color, inner.iter().map(point)).named(name));
    };
    if let Some(frontier) = material.analysis.and_then(|analysis| analysis.frontier.as_ref()) {
        add("Frontier", ORANGE, frontier.points.clone(), frontier.scaling);
    }
    if let Some(isoflop) = material.analysis.and_then(|analysis| analysis.isoflop.as_ref()) {
        add(
            "IsoFLOP minima",
            GREEN,
            isoflop.slices.iter().map(|slice| slice.minimum).collect(),
            isoflop.scaling,
        );
    }
    layers.extend([
        Layer::new(Mark::Line, BLUE, best.iter().map(|run| (run.flops, side.of(run).0))).named("Law"),
        Layer::new(Mark::Rings, GREY, on_edge).named("On an edge"),
        Layer::new(Mark::Highlight, RED, material.answer.map(|run| (run.flops, side.of(run).0)))
            .named("Answer"),
    ]);
    layers.retain(|layer| !layer.is_empty());
    (!layers.is_empty()).then_some(layers)
}

/// A regression's line out to `reach`, and the band that it sweeps as its slope turns about the points' centre.
fn regression(
    color: RGBColor,
    points: &[Optimum],
    scaling: Scaling,
    side: Side,
    reach: Option<f64>,
) -> Vec<Layer> {
    let Some((low, high)) =
        extent(points.iter().map(|point| point.flops).chain(reach)).filter(|_| !points.is_empty())
    else {
        return Vec::new();
    };
    let centre_of = |value: fn(&Optimum) -> f64| {
        (points.iter().map(|point| value(point).ln()).sum::<f64>() / points.len() as f64).exp()
    };
    let centre = centre_of(|point| point.flops);
    // This is 6 unless the table counts FLOPs in its own way.
    let flops_a_product = centre_of(|point| point.flops / (point.params * point.tokens));
    let at = |flops: f64, exponent: f64| {
        let params = scaling.params_at(centre) * (flops / centre).powf(exponent);
        side.pick(params, flops / (flops_a_product * params))
    };
    let slope = scaling.exponent;
    vec![
        Layer::band(
            color,
            [low, centre, high].map(|flops| (flops, at(flops, slope.low), at(flops, slope.high))),
        ),
        Layer::new(Mark::Dashes, color, [low, high].map(|flops| (flops, at(flops, slope.value)))),
    ]
}

pub(crate) fn size_cost(material: &Material<'_>) -> Option<Plot> {
    const TOLERATED: f64 = 0.05;
    const MOST_SHOWN: f64 = 1.0;
    let model = material.model.filter(|_| material.answer.is_some())?;
    let extra = |ratio| Some(model.size_cost(ratio)? - 1.0);
    let curve = log_spaced(0.1, 10.0, 241).filter_map(|ratio| Some((ratio, extra(ratio)?)));
    let curve: Vec<_> = curve.filter(|point| point.1 <= MOST_SHOWN).collect();
    let (low, high) = extent(curve.iter().filter(|point| point.1 <= TOLERATED).map(|point| point.0))?;
    let top = extent(curve.iter().map(|point| point.1))?.1;
    let cost = |ratio| {
        extra(ratio)
            .map_or("never reaches that loss".into(), |extra| format!("needs {} more", percent(extra)))
    };
    Some(Plot {
        name: "size-cost",
        title: "The cost of a wrong size",
        caption: format!(
            "The compute that it takes to reach the best size's loss, with fresh tokens and no serving. Half \
             the best size {}, and twice the best size {}.",
            cost(0.5),
            cost(2.0)
        ),
        chart: Chart {
            x: ("Size, as a multiple of the best", Unit::Multiple),
            y: ("Extra compute", Unit::Percent),
            layers: vec![
                Layer::band(GREEN, [(low, 0.0, top), (high, 0.0, top)])
                    .named("Within 5% of the least compute"),
                Layer::new(Mark::Line, BLUE, curve),
            ],
        },
    })
}
