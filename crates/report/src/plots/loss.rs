//! Plots of the loss: during training, against compute, and across sizes at equal compute.

use super::{COMPUTE, Material, PARAMS, Plot, TOKENS};
use crate::{
    Curve,
    chart::{
        Chart, Layer, Mark, Point, Unit, extent,
        palette::{BLUE, GREY, INK, RED, Ramp},
    },
    report::spread,
};

const MOST_CURVES: usize = 80;
const MOST_CURVE_POINTS: usize = 150;
const MOST_SLICES: usize = 9;
const MOST_SLICE_POINTS: usize = 60;
/// Curves start at the shortest run's tokens over this, so that the first steps do not set the scale.
const CURVE_LEAD: f64 = 8.0;

pub(crate) fn learning_curves(material: &Material<'_>) -> Option<Plot> {
    let curves: Vec<&Curve> = material.report.curves.iter().collect();
    Some(Plot {
        name: "learning-curves",
        title: "Training loss",
        caption: format!(
            "One line a model, averaged over nearby steps; a dot marks its end.{}",
            omitted(&curves)
        ),
        chart: Chart {
            x: TOKENS,
            y: ("Training loss (nats a token)", Unit::Loss),
            layers: curve_layers(material, &curves, |curve| &curve.train, |_, tokens| tokens)?,
        },
    })
}

pub(crate) fn held_out_curves(material: &Material<'_>) -> Option<Plot> {
    let length = |curve: &Curve| curve.validation.last().map_or(0.0, |point| point.0);
    let mut longest: Vec<&Curve> = material.report.curves.iter().collect();
    longest.sort_by(|a, b| a.params.total_cmp(&b.params).then(length(b).total_cmp(&length(a))));
    longest.dedup_by_key(|curve| curve.params);
    let flops = |curve: &Curve, tokens| 6.0 * curve.params * tokens;
    Some(Plot {
        name: "held-out-curves",
        title: "Held-out loss",
        caption: format!(
            "Each size's longest run, on a small sample of the held-out text. Where two lines cross, the \
             larger model starts to pay.{}",
            omitted(&longest)
        ),
        chart: Chart {
            x: COMPUTE,
            y: ("Held-out loss (nats a token)", Unit::Loss),
            layers: curve_layers(material, &longest, |curve| &curve.validation, flops)?,
        },
    })
}

fn omitted(curves: &[&Curve]) -> String {
    let count = curves.len();
    if count > MOST_CURVES { format!(" {MOST_CURVES} of the {count} are drawn.") } else { String::new() }
}

fn curve_layers(
    material: &Material<'_>,
    curves: &[&Curve],
    points: fn(&Curve) -> &[Point],
    x: fn(&Curve, f64) -> f64,
) -> Option<Vec<Layer>> {
    let (shortest, _) =
        extent(material.report.curves.iter().filter_map(|curve| Some(points(curve).last()?.0)))?;
    let ramp = Ramp::over(curves.iter().map(|curve| curve.params));
    let mut layers = Vec::new();
    for curve in spread(curves, MOST_CURVES) {
        let late = points(curve).iter().filter(|point| point.0 >= shortest / CURVE_LEAD);
        let line: Vec<Point> = late.map(|&(tokens, loss)| (x(curve, tokens), loss)).collect();
        let color = ramp.color(curve.params);
        layers.push(Layer::new(Mark::ThinLine, color, spread(&line, MOST_CURVE_POINTS).copied()));
        layers.push(Layer::new(Mark::Dots, color, line.last().copied()));
    }
    layers.extend(ramp.legend("Parameters:", Unit::Count));
    Some(layers)
}

pub(crate) fn against_compute(material: &Material<'_>) -> Option<Plot> {
    let (rows, best) = (&material.rows, &material.best_runs);
    if rows.is_empty() && best.is_empty() {
        return None;
    }
    let frontier = material.analysis.and_then(|analysis| analysis.frontier.as_ref());
    let frontier =
        frontier.into_iter().flat_map(|frontier| &frontier.points).map(|run| (run.flops, run.loss));
    let band = best.iter().map(|run| (run.flops, run.loss_interval.low, run.loss_interval.high));
    let ramp = Ramp::over(rows.iter().map(|row| row.params));

    let verified = material.report.verification.as_ref();
    let verified = verified.and_then(|run| Some((6.0 * run.params * run.tokens, run.measured?)));

    let mut layers = vec![Layer::band(BLUE, band).named("90% interval")];
    layers.extend(ramp.dots(rows.iter().map(|row| (row.params, (row.flops, row.loss)))));
    layers.extend([
        Layer::new(Mark::Line, BLUE, best.iter().map(|run| (run.flops, run.loss))).named("Law's best"),
        Layer::new(Mark::Rings, INK, frontier).named("Frontier"),
        Layer::new(Mark::Highlight, INK, verified).named("Verification"),
        Layer::new(Mark::Highlight, RED, material.answer.map(|run| (run.flops, run.loss))).named("Answer"),
    ]);
    layers.retain(|layer| !layer.is_empty());
    layers.extend(ramp.legend("Parameters:", Unit::Count));

    let mut caption = Vec::new();
    caption.extend((!rows.is_empty()).then_some("Each dot is a run."));
    caption.extend(material.analysis.map(|_| "The frontier is the runs that no cheaper run beats."));
    caption
        .extend((!best.is_empty()).then_some("The line is the law's loss at the best size for each budget."));
    Some(Plot {
        name: "loss-against-compute",
        title: "Loss against compute",
        caption: caption.join(" "),
        chart: Chart { x: COMPUTE, y: material.loss_axis(), layers },
    })
}

pub(crate) fn isoflop(material: &Material<'_>) -> Option<Plot> {
    let isoflop = material.analysis?.isoflop.as_ref().filter(|isoflop| !isoflop.slices.is_empty())?;
    // Of each stretch of neighbouring slices, the one that tried the most sizes.
    let (all, drawn) = (&isoflop.slices, isoflop.slices.len().min(MOST_SLICES));
    let stretches = (0..drawn).map(|i| &all[i * all.len() / drawn..(i + 1) * all.len() / drawn]);
    let slices = stretches.filter_map(|stretch| stretch.iter().max_by_key(|slice| slice.points.len()));
    let ramp = Ramp::over(slices.clone().map(|slice| slice.flops));
    let mut layers = Vec::new();
    for slice in slices.clone() {
        let (points, color) = (spread(&slice.points, MOST_SLICE_POINTS).copied(), ramp.color(slice.flops));
        let mut line: Vec<Point> =
            points.clone().chain([(slice.minimum.params, slice.minimum.loss)]).collect();
        line.sort_by(|a, b| a.0.total_cmp(&b.0));
        layers.extend([Layer::new(Mark::ThinLine, color, line), Layer::new(Mark::Dots, color, points)]);
    }
    for (on_edge, color, name) in [(false, RED, "Minimum"), (true, GREY, "Minimum on an edge, not used")] {
        let minima = slices.clone().map(|slice| slice.minimum).filter(|minimum| minimum.on_edge == on_edge);
        layers.push(Layer::new(Mark::Rings, color, minima.map(|best| (best.params, best.loss))).named(name));
    }
    layers.retain(|layer| !layer.is_empty());
    layers.extend(ramp.legend("FLOPs:", Unit::Flops));

    let mut caption =
        "Each line spends one budget on different sizes; a ring marks the interpolated best size.".to_owned();
    if isoflop.interpolated {
        caption +=
            " No runs had equal compute, so each size's loss is interpolated between its token budgets.";
    }
    if isoflop.slices.len() > MOST_SLICES {
        caption += &format!(" {MOST_SLICES} of the {} slices are drawn.", isoflop.slices.len());
    }
    Some(Plot {
        name: "isoflop",
        title: "IsoFLOP slices",
        caption,
        chart: Chart { x: PARAMS, y: material.loss_axis(), layers },
    })
}
