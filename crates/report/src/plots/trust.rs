//! Plots of the law's errors: on runs that it did not see, and on those that it did.

use super::{Material, PARAMS, Plot, TOKENS};
use crate::{
    chart::{
        Chart, Layer, Mark, Unit, extent, log_spaced,
        palette::{BLUE, GREY, Ramp},
    },
    report::Row,
};

pub(crate) fn back_test(material: &Material<'_>) -> Option<Plot> {
    let model = material.model.filter(|model| model.law.predicts_loss())?;
    let points = &model.backtest.as_ref()?.points;
    let (_, farthest) = extent(points.iter().map(|point| point.distance))?;
    let band = log_spaced(1.0, farthest, 24).filter_map(|distance| {
        let forecast = model.predict(model.optimum(distance * model.support.flops.high)?).ok()?;
        Some((distance, forecast.loss / forecast.high - 1.0, forecast.loss / forecast.low - 1.0))
    });
    let ramp = Ramp::over(points.iter().map(|point| point.params));
    let mut layers =
        vec![Layer::band(BLUE, band).named("90% interval of a forecast that far out"), zero(1.0, farthest)];
    layers.retain(|layer| !layer.is_empty());
    layers.extend(ramp.dots(points.iter().map(|point| (point.params, (point.distance, point.error)))));
    layers.extend(ramp.legend("Parameters:", Unit::Count));
    Some(Plot {
        name: "back-test",
        title: "Back-test",
        caption: "The law was fitted again on the runs below a cut in compute, and asked for each run above it. \
                  Above zero, the run did better than forecast. These errors set the intervals' width, so the \
                  band is not an independent check."
            .into(),
        chart: Chart {
            x: ("Compute, as a multiple of the largest fitted run", Unit::Multiple),
            y: ("Error of the forecast loss", Unit::Percent),
            layers,
        },
    })
}

pub(crate) fn residuals_over_params(material: &Material<'_>) -> Option<Plot> {
    Some(Plot {
        name: "residuals-params",
        title: "Residuals by size",
        caption:
            "Above zero, the run did better than the law says. A bend or a trend, above all among the large \
                  runs, means that the law's form does not suit them."
                .into(),
        chart: residuals(&material.rows, PARAMS, |row| row.params, "Tokens:", |row| row.tokens)?,
    })
}

pub(crate) fn residuals_over_tokens(material: &Material<'_>) -> Option<Plot> {
    Some(Plot {
        name: "residuals-tokens",
        title: "Residuals by tokens",
        caption: "The same errors against the length of training.".into(),
        chart: residuals(&material.rows, TOKENS, |row| row.tokens, "Parameters:", |row| row.params)?,
    })
}

fn residuals(
    rows: &[Row],
    axis: (&'static str, Unit),
    x: fn(&Row) -> f64,
    legend: &str,
    colored_by: fn(&Row) -> f64,
) -> Option<Chart> {
    let dots = || rows.iter().filter_map(|row| Some((colored_by(row), (x(row), row.error?))));
    let (low, high) = extent(dots().map(|(_, point)| point.0))?;
    let ramp = Ramp::over(dots().map(|dot| dot.0));
    let layers = [vec![zero(low, high)], ramp.dots(dots()), ramp.legend(legend, Unit::Count)].concat();
    Some(Chart { x: axis, y: ("Error of the fitted loss", Unit::Percent), layers })
}

fn zero(from: f64, to: f64) -> Layer {
    Layer::new(Mark::Line, GREY, [(from, 0.0), (to, 0.0)])
}
