//! The report's tables. Each function gives `None` where there is nothing to show.

use scalelab_fit::{LawSummary, Scaling};

use crate::{
    format::{count, loss, percent, scientific, significant},
    plots::Material,
    report::{Row, spread},
};

const MOST_ROWS: usize = 300;
/// A table with more rows starts folded.
const OPEN_ROWS: usize = 60;
const BLANK: &str = "–";

pub(crate) struct Table {
    pub title: String,
    pub caption: String,
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

pub(crate) struct Column {
    pub name: &'static str,
    /// Its cells' class in the style sheet: `text`, `number` or `formula`.
    pub class: &'static str,
}

impl Table {
    /// The first `words` columns hold words, and the others numbers.
    fn new(
        title: impl Into<String>,
        columns: &[&'static str],
        words: usize,
        rows: Vec<Vec<String>>,
    ) -> Option<Self> {
        let column = |(i, &name)| Column { name, class: if i < words { "text" } else { "number" } };
        let columns = columns.iter().enumerate().map(column).collect();
        (!rows.is_empty()).then(|| Self { title: title.into(), caption: String::new(), columns, rows })
    }

    fn captioned(self, caption: impl Into<String>) -> Self {
        Self { caption: caption.into(), ..self }
    }

    pub fn is_long(&self) -> bool {
        self.rows.len() > OPEN_ROWS
    }
}

fn or_blank(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| BLANK.into())
}

pub(crate) fn estimates(material: &Material<'_>) -> Option<Table> {
    let analysis = material.analysis?;
    let budget = material.answer.map(|run| run.flops);
    let row = |(name, scaling): (&str, Option<Scaling>)| {
        let cell = |show: &dyn Fn(Scaling) -> String| or_blank(scaling.map(show));
        vec![
            name.to_owned(),
            cell(&|scaling| format!("{:.3}", scaling.exponent.value)),
            cell(&|scaling| format!("{:.3} to {:.3}", scaling.exponent.low, scaling.exponent.high)),
            cell(&|scaling| format!("{:.3}", scaling.tokens_exponent)),
            or_blank(scaling.zip(budget).map(|(scaling, flops)| count(scaling.params_at(flops)))),
        ]
    };
    let estimates = [
        ("Frontier", analysis.frontier.as_ref().and_then(|frontier| frontier.scaling)),
        ("IsoFLOP minima", analysis.isoflop.as_ref().and_then(|isoflop| isoflop.scaling)),
        ("Law", analysis.parametric),
    ];
    estimates.iter().find_map(|estimate| estimate.1)?;
    let columns = ["Estimate", "a", "90% interval", "b", "Best size"];
    let caption = "The best size grows as compute to the power a, and its tokens to the power b.".to_owned()
        + &budget
            .map_or(String::new(), |flops| format!(" The last column is for {} FLOPs.", scientific(flops)));
    Some(Table::new("Three estimates", &columns, 1, estimates.map(row).into())?.captioned(caption))
}

pub(crate) fn constants(material: &Material<'_>) -> Option<Table> {
    let model = material.model?;
    let row = |(name, &value): (&String, &f64)| {
        let mut cells = vec![name.clone(), significant(value, 5)];
        if let Some(analysis) = material.analysis {
            let range = |ends: &scalelab_fit::Interval| {
                format!("{} to {}", significant(ends.low, 3), significant(ends.high, 3))
            };
            cells.push(or_blank(analysis.intervals.get(name).map(range)));
        }
        cells
    };
    let columns = &["Constant", "Value", "90% interval"][..2 + usize::from(material.analysis.is_some())];
    let mut caption = format!("{}, with N parameters and D tokens.", model.law.formula());
    if let Some(analysis) = material.analysis {
        caption += &format!(
            " Fitted on {} runs; the intervals come from {} resamples.",
            model.rows, analysis.resamples
        );
    }
    let table =
        Table::new(format!("The {} law", model.law), columns, 1, model.constants.iter().map(row).collect())?;
    Some(table.captioned(caption))
}

pub(crate) fn laws(material: &Material<'_>) -> Option<Table> {
    let row = |law: &LawSummary| {
        let constants: Vec<_> = law
            .constants
            .iter()
            .map(|(name, &value)| format!("{name}\u{a0}{}", significant(value, 4)))
            .collect();
        vec![
            law.law.to_string(),
            law.rows.to_string(),
            percent(law.fit_error),
            or_blank(law.backtest.as_ref().map(|test| percent(test.mean_error))),
            or_blank(law.allocation_exponent.map(|exponent| format!("{exponent:.3}"))),
            format!("{}\n{}", law.law.formula(), constants.join(", ")),
        ]
    };
    let columns = ["Law", "Runs", "Fit error", "Back-test error", "a", "Formula and constants"];
    let mut table = Table::new(
        "Every law on these runs",
        &columns,
        1,
        material.analysis?.laws.iter().map(row).collect(),
    )?;
    table.columns.last_mut()?.class = "formula";
    Some(table.captioned(
        "The first is the one used above. Both errors are means. Judge a law by its back-test: a close fit says \
         little about a forecast.",
    ))
}

pub(crate) fn left_out(material: &Material<'_>) -> Option<Table> {
    let all = &material.report.left_out;
    let rows = all.iter().take(MOST_ROWS).map(|run| vec![run.what.clone(), run.why.clone()]).collect();
    let cut = (all.len() > MOST_ROWS).then(|| format!("The first {MOST_ROWS} of {} are listed.", all.len()));
    Some(Table::new("Left out of the fit", &["What", "Why"], 2, rows)?.captioned(cut.unwrap_or_default()))
}

pub(crate) fn runs(material: &Material<'_>) -> Option<Table> {
    let all = &material.rows;
    let row = |run: &Row| {
        let cells = [count(run.params), count(run.tokens), scientific(run.flops), loss(run.loss)];
        cells
            .into_iter()
            .chain(run.error.map(|error| format!("{:+.2}%", 100.0 * error).replace('-', "−")))
            .collect()
    };
    let columns = &["Parameters", "Tokens", "FLOPs", "Loss", "Law's error"]
        [..4 + usize::from(material.analysis.is_some())];
    let title = if all.len() > MOST_ROWS {
        format!("{MOST_ROWS} of the {} runs, evenly spaced by compute", all.len())
    } else {
        "Runs, by compute".into()
    };
    Table::new(title, columns, 0, spread(all, MOST_ROWS).map(row).collect())
}
