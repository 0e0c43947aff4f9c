//! Makes a new study's plan. Everything that can be refused is refused here, before a folder exists.

use std::{path::Path, sync::Arc};

use scalelab_data::{Corpus, Dataset, Store, Tokenizer, TokenizerSpec};
use scalelab_model::Backend;
use scalelab_ops::Precision;
use scalelab_train::RunSpec;

use crate::{
    DataInfo, Error, FORMAT_VERSION, Outline, Plan, Result, Settings,
    ladder::{Allowance, Ladder},
    memory::Memory,
    plan::FORMAT_NAME,
    speed::Speed,
};

/// The share of a stated time that goes to training. The rest is for start-up, the fit and error.
const TRAINING_SHARE: f64 = 0.9;

/// A ladder whose runs all have fewer tokens a parameter than this is unlikely to contain the best size.
const FEW_TOKENS_A_PARAMETER: f64 = 4.0;

/// A plan that has no folder yet.
#[derive(Debug)]
pub struct Draft {
    pub(crate) plan: Plan,
    corpus: Corpus,
    pub(crate) tokenizer: Tokenizer,
    pub(crate) precision: Option<Precision>,
}

impl Settings {
    /// Fails if these settings describe no ladder, whatever the corpus.
    pub fn check(&self) -> Result<()> {
        self.tokenizer().parse::<TokenizerSpec>()?;
        Ladder::check(self)
    }
}

impl Draft {
    /// Prepares the data and sizes the ladder. The devices shape the plan only if a time is given; otherwise
    /// they can only refuse a model that is too large for them.
    pub fn new(settings: &Settings, store: &Store, devices: &[Arc<dyn Backend>]) -> Result<Self> {
        settings.check()?;
        let corpus = store.corpus(settings.corpus.as_deref().map(Path::new))?;
        let tokenizer = store.tokenizer(&settings.tokenizer().parse()?, &corpus)?;
        let data = store.dataset(&corpus, &tokenizer)?;

        let mut notes = corpus.notices().to_vec();
        let runs = size_ladder(settings, &data, devices, &mut notes)?;
        let outline = Outline::new(settings, runs);
        let mut stages = outline.expected(settings, data.vocab_size, settings.seeds());
        Memory::of(devices)?.check(stages.iter().flat_map(|stage| &stage.runs))?;
        for run in &outline.ladder {
            run.validate_for(&data)
                .map_err(|error| Error::Settings(format!("{}: {error}", corpus.info().name)))?;
        }

        let mut plan = Plan {
            format: FORMAT_NAME.to_owned(),
            format_version: FORMAT_VERSION,
            scalelab_version: env!("CARGO_PKG_VERSION").to_owned(),
            settings: settings.stated(),
            corpus: corpus.info().clone(),
            data: DataInfo {
                tokenizer: settings.tokenizer().to_owned(),
                tokenizer_hash: tokenizer.fingerprint().to_owned(),
                vocab: data.vocab_size,
                train_tokens: data.train.len(),
                valid_tokens: data.valid.len(),
                fingerprint: data.fingerprint(),
            },
            notes,
            outline: (outline.tune || outline.verify).then_some(outline),
            stages: Vec::new(),
        };
        let first = stages.swap_remove(0);
        plan.push_stage(first.name, first.runs, None);
        Ok(Self { plan, corpus, tokenizer, precision: settings.precision })
    }

    /// The plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The corpus that it was planned on.
    pub fn corpus(&self) -> &Corpus {
        &self.corpus
    }
}

fn size_ladder(
    settings: &Settings,
    data: &Dataset,
    devices: &[Arc<dyn Backend>],
    notes: &mut Vec<String>,
) -> Result<Vec<RunSpec>> {
    let ladder = Ladder::new(settings, data.vocab_size, data.train.len());
    let (runs, wanted) = match settings.time {
        None => (ladder.by_preset()?, ladder.with_ample_text().by_preset()?),
        Some(time) => {
            let largest = ladder.largest_within(&Allowance::UNLIMITED)?;
            let largest = Outline::new(settings, largest).expected(settings, data.vocab_size, &[0]);
            let largest: Vec<&RunSpec> = largest.iter().flat_map(|stage| &stage.runs).collect();
            let speed = Speed::measure(&largest, devices, time.0)?;
            let limit = TRAINING_SHARE * time.0.as_secs_f64();
            let allowance = Allowance { limit, seeds: settings.seeds(), cost: &|run| speed.seconds(run) };
            let runs = ladder.largest_within(&allowance)?;
            if !ladder.is_covered(runs.clone(), &allowance) {
                notes.push(format!(
                    "Even the smallest ladder takes more than {time} on the device that planned it."
                ));
            }
            (runs, ladder.with_ample_text().largest_within(&allowance)?)
        }
    };
    notes.extend(limits_of(&runs, &wanted, data.train.len()));
    Ok(runs)
}

/// Says where `runs` fall short of what ample text would get, or of what a law needs.
fn limits_of(runs: &[RunSpec], wanted: &[RunSpec], train_tokens: u64) -> Vec<String> {
    let tokens = |run: &RunSpec| run.budgets.last().map_or(0.0, |&budget| budget as f64);
    let longest = |runs: &[RunSpec]| runs.iter().map(tokens).fold(0.0, f64::max);
    let mut notes = Vec::new();
    if runs.len() < wanted.len() || longest(runs) < longest(wanted) {
        notes.push(format!(
            "The corpus has only {:.1e} training tokens, so the ladder was fitted to it: its longest run has \
             {:.1e} tokens, where a larger corpus would get {:.1e}.",
            train_tokens as f64,
            longest(runs),
            longest(wanted),
        ));
    }
    let ratio = runs.iter().map(|run| tokens(run) / run.model.params().body_head as f64).fold(0.0, f64::max);
    if ratio < FEW_TOKENS_A_PARAMETER {
        notes.push(format!(
            "No run has more than {ratio:.2} tokens a parameter, and the best size usually lies at 10 or \
             more. Longer runs, smaller models or a smaller vocabulary would give a firmer answer."
        ));
    }
    notes
}
