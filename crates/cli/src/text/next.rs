//! What `next` prints.

use scalelab_fit::Outlook;

use super::{
    layout::{columns, page, section, wrapped},
    numbers::{count, flops, percent, significant, times},
};
use crate::commands::next::{Proposal, ProposedRun};

/// The runs to add, and the recommendation's widths before and after them.
pub(crate) fn proposal(proposal: &Proposal) -> String {
    let spend = proposal.spend_flops.map(|spend| format!("{} FLOPs", flops(spend)));
    let spend = spend.or(proposal.spend_seconds.map(|time| format!("{time:.0} seconds"))).unwrap_or_default();
    let goal = format!("a firmer answer at {} FLOPs, for at most {spend}", flops(proposal.budget));
    page([
        section("Goal", [goal]),
        runs(&proposal.runs),
        outlooks(proposal),
        section("Notes", proposal.notes.iter().flat_map(|note| wrapped(&format!("- {note}")))),
        section("Report", proposal.report.iter().map(|path| path.display().to_string())),
    ])
}

fn runs(runs: &[ProposedRun]) -> String {
    let Some(first) = runs.first() else {
        return String::new();
    };
    let mut header = vec!["params", "tokens", "FLOPs"];
    header.extend(first.seconds.map(|_| "seconds"));
    header.extend(first.spec.iter().flat_map(|_| ["width", "layers", "batch", "rate"]));
    let row = |run: &ProposedRun| {
        let mut cells = vec![count(run.params), count(run.tokens), flops(run.flops)];
        cells.extend(run.seconds.map(|seconds| significant(seconds, 2)));
        cells.extend(run.spec.iter().flat_map(|spec| {
            let (model, rate) = (&spec.model, format!("{:.1e}", spec.rate));
            [
                model.d_model.to_string(),
                model.layers.to_string(),
                format!("{}x{}", spec.batch, model.context),
                rate,
            ]
        }));
        cells
    };
    let mut total = vec!["in all".into(), String::new(), flops(runs.iter().map(|run| run.flops).sum())];
    total.extend(
        runs.iter().map(|run| run.seconds).sum::<Option<f64>>().map(|seconds| significant(seconds, 2)),
    );
    section("Add runs", columns(&header, runs.iter().map(row).chain([total])))
}

fn outlooks(proposal: &Proposal) -> String {
    let first = if proposal.measured.is_some() { "before" } else { "now" };
    let expected = proposal.expected.as_ref().filter(|_| !proposal.runs.is_empty());
    let named =
        [(first, Some(&proposal.now)), ("expected", expected), ("measured", proposal.measured.as_ref())];
    let named: Vec<(&str, &Outlook)> =
        named.into_iter().filter_map(|(name, outlook)| Some((name, outlook?))).collect();
    let rows = named.iter().map(|&(name, outlook)| {
        let loss = outlook.loss_half_width.map_or("-".into(), |width| format!("±{}", percent(width)));
        vec![name.into(), loss, outlook.size_factor.map_or("-".into(), times), outlook.verdict.to_string()]
    });
    let table = columns(&["90% intervals", "forecast loss", "best size spans", "verdict"], rows);
    // Once the runs are trained, the simulation's reasons no longer matter.
    let current = named.iter().filter(|(name, _)| proposal.measured.is_none() || *name == "measured");
    let reasons = current.flat_map(|(name, outlook)| {
        outlook.reasons.iter().flat_map(move |reason| wrapped(&format!("- {name}: {}", reason.message)))
    });
    section("Outlook", table.into_iter().chain(reasons))
}
