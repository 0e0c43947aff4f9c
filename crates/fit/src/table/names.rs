//! What a column's name says: which quantity it holds, how surely, and in what unit.
//!
//! A name matches only if every word in it is known, so `warmup_tokens` and `grad_norm_params` never do.
//! Losses are the exception, because people name them after any data set.

use super::{Role, number::Unit};

/// How surely a name means a role. Only the best-ranked columns compete for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// A name that often means something else: `d`, `size`, `L`.
    Loose,
    /// One way of measuring it: `non_embedding_params`, `perplexity`.
    Variant,
    /// A usual name: `num_parameters`, `throughput/total_tokens`, `N`.
    Usual,
    /// The role's own name.
    Own,
}

/// Words that add nothing to a name.
const FILLERS: &str = "num number nb no of total count in value train training trained seen consumed processed \
    model used cumulative so far input";
/// Words that make a count one of several.
const QUALIFIERS: &str = "non without excl excluding wo w o embed embedding embeddings emb nonembedding active \
    activated trainable precise exact approx estimated all body budget global peak max base train";
/// Words that make a loss-like name something other than a measured loss.
const NOT_A_LOSS: &str = "std stdev stddev stderr sd se sem var variance scale scaler weight coef coeff z aux \
    pred predicted fit fitted delta diff residual ci fn type name";

/// Whether `word` is one of the space-separated `words`.
pub(super) fn among(words: &str, word: &str) -> bool {
    !word.is_empty() && words.as_bytes().split(|&byte| byte == b' ').any(|known| known == word.as_bytes())
}

/// The lower-case words of a name, split at punctuation and at the humps of camelCase.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in name.replace("10^", " 1e").replace("e+", "e").chars() {
        if after_lower && c.is_uppercase() {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.push(if c.is_alphanumeric() && c != '×' { c } else { ' ' });
    }
    spaced.to_lowercase().split_whitespace().map(String::from).collect()
}

/// A name without its case and punctuation.
pub(super) fn key(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A name's words without its unit, and the unit. A unit of FLOPs leaves the word `flops` behind.
fn without_unit(name: &str) -> (Vec<String>, Option<Unit>) {
    let mut words = words(name);
    // The longest first, so that `peta flop s days` is not read as `peta flop`.
    for length in (1..=words.len().min(4)).rev() {
        for start in 0..=words.len() - length {
            let span = start..start + length;
            let phrase = words[span.clone()].concat();
            let is_rate = words[span.end - 1] == "s";
            let of_flops = !is_rate && (phrase.contains("flop") || phrase.starts_with("pf"));
            if let Some(unit) = Unit::named(&phrase).filter(|_| of_flops || length == 1 && words.len() > 1) {
                words.splice(span, of_flops.then(|| "flops".to_string()));
                return (words, Some(unit));
            }
        }
    }
    (words, None)
}

/// The last part of a path such as `throughput/total_tokens`, with the rest. `params/total` stays whole.
fn split_path(name: &str) -> (&str, &str) {
    let before_brackets = name.split(['(', '[']).next().unwrap_or(name);
    let tells_little = |leaf: &str| {
        let little = |word: &String| among(FILLERS, word) || among(QUALIFIERS, word) || word == "s";
        words(leaf).iter().all(|word| little(word) || word.starts_with("day"))
    };
    let cut = before_brackets.rmatch_indices(['/', '.']).find(|(at, _)| !tells_little(&name[at + 1..]));
    cut.map_or(("", name), |(at, _)| (&name[..at], &name[at + 1..]))
}

/// The unit that a name gives, as in `params (M)` or `total_gflops`.
pub(super) fn unit(name: &str) -> Option<Unit> {
    without_unit(split_path(name).1).1
}

/// Whether a loss column holds the exponential of the loss.
pub(super) fn is_perplexity(name: &str) -> bool {
    let words = words(name);
    let has = |known| words.iter().any(|word| among(known, word));
    has("ppl perplexity") && !has("log ln loss")
}

/// Whether a loss column was measured on the training text.
pub(super) fn is_training_loss(name: &str) -> bool {
    words(name).iter().any(|word| among("train training trainloss", word))
}

/// Whether a loss column was measured on held-out text.
pub(super) fn is_held_out_loss(name: &str) -> bool {
    words(name).iter().any(|word| among("val valid validation eval test dev heldout", word))
}

/// How surely `name` means `role`, if at all.
pub(super) fn rank(name: &str, role: Role) -> Option<Rank> {
    if role == Role::Loss {
        return rank_loss(name);
    }
    let (usual, loose) = match role {
        Role::Params => ("params param parameters parameter nparams numparams modelsize", "n size model"),
        Role::Tokens => ("tokens token toks ntokens numtokens", "d data datasize datasetsize"),
        Role::Flops => ("flops flop compute computeflops flopscompute cflops flos", "c"),
        Role::UniqueTokens => ("uniquetokens tokensunique uniquedata", ""),
        Role::Steps => ("steps step iters iterations iteration updates optimizersteps", ""),
        Role::Batch => ("batch batchsize bs bsz batchtokens tokensperbatch batchsizetokens", ""),
        Role::LearningRate => ("learningrate lr rate", ""),
        Role::Run => ("run runid runname trunk", "name id"),
        Role::Status => ("status state runstatus runstate diverged", ""),
        Role::Loss | Role::Budget => return None,
    };
    let (path, leaf) = split_path(name);
    // `tokens/params` is a ratio, `eval/tokens` counts other text, and `_step` counts calls to a logger.
    let is_ratio = name[path.len()..].starts_with('/') && among("n d c tokens params flops", &key(path));
    if is_ratio || is_held_out_loss(path) || leaf == "_step" {
        return None;
    }
    let (mut words, _) = without_unit(leaf);
    let whole = words.concat();
    if path.is_empty() && whole == key(role.name()) {
        return Some(Rank::Own);
    }
    if among(loose, &whole) {
        let capital = whole.len() == 1 && leaf.starts_with(char::is_uppercase);
        return path.is_empty().then_some(if capital { Rank::Usual } else { Rank::Loose });
    }
    // The letter in `n_params` or `tokens (D)` repeats what the word says.
    words.retain(|word| !among(FILLERS, word) && !among("n d c", word));
    if among(usual, &whole) || among(usual, &words.concat()) {
        return Some(Rank::Usual);
    }
    words.retain(|word| !among(QUALIFIERS, word));
    let is_qualified_n = role == Role::Params && words.is_empty() && whole.starts_with('n') && {
        ["embed", "active", "total"].iter().any(|word| whole.contains(word)) && leaf.starts_with('N')
    };
    (is_qualified_n || among(usual, &words.concat())).then_some(Rank::Variant)
}

fn rank_loss(name: &str) -> Option<Rank> {
    let words = words(name);
    let has = |known| words.iter().any(|word| among(known, word));
    let key = key(name);
    // Weights & Biases adds the two ends of a band to each curve that it exports.
    if has(NOT_A_LOSS) || name.ends_with("__MIN") || name.ends_with("__MAX") {
        None
    } else if has("loss nll ce xent") || key.ends_with("loss") || key.contains("crossentropy") {
        Some(Rank::Usual)
    } else if has("ppl perplexity bpb bpc") || key.contains("bitsperbyte") {
        Some(Rank::Variant)
    } else {
        (key == "l").then_some(Rank::Loose)
    }
}

/// How many of params, tokens, flops and loss these names cover.
pub(super) fn roles_named<S: AsRef<str>>(names: &[S]) -> usize {
    // A line of prose is not worth splitting into words.
    let named = |role| names.iter().map(S::as_ref).any(|name| name.len() < 200 && rank(name, role).is_some());
    [Role::Params, Role::Tokens, Role::Flops, Role::Loss].into_iter().filter(|&role| named(role)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_names_have_one_role() {
        let names = [
            (Role::Params, "N|Params|n_params|numParameters|# params|Model Size|parameter_count|params (M)"),
            (
                Role::Params,
                "params_no_embed|config.model.n_params.value|params/total|Parameters (N)|N_non_embed",
            ),
            (Role::Tokens, "D|TOKENS|throughput/total_tokens|train/num_input_tokens_seen|Tokens [billions]"),
            (Role::Flops, "C|Training FLOP|compute_budget|throughput/total_gflops|Compute (PF-days)"),
            (Role::Flops, "train/total_flos|FLOPs (×10^18)|petaflop/s-days"),
            (Role::Loss, "loss|eval/paloma/macro_loss|smooth loss|Loss/val|valLoss|val_ppl|metrics.nll"),
            (Role::UniqueTokens, "unique_tokens|Unique Tokens (B)"),
            (Role::Batch, "bs|global_bs|trainer.train_batch_size"),
            (Role::LearningRate, "lr|optimizer.learning_rate|peak_lr|params.lr"),
            (Role::Steps, "step|trainer.num_train_steps|train/global_step"),
        ];
        for (role, names) in names {
            for name in names.split('|') {
                let roles: Vec<_> =
                    Role::ALL.into_iter().filter(|&role| rank(name, role).is_some()).collect();
                assert_eq!(roles, [role], "{name}");
            }
        }
    }

    #[test]
    fn lookalikes_have_no_role() {
        let names = "D/N|tokens/params|tokens_per_param|tokens/s|warmup_tokens|eval/tokens|TFLOP/s|flops_per_token|\
            d_model|n_layers|n_embd|loss_std|z_loss|val/loss__MIN|_step|warmup_steps|model.d|vocab_size|min_lr|\
            hidden_size|n_embed";
        for name in names.split('|') {
            assert_eq!(Role::ALL.into_iter().find(|&role| rank(name, role).is_some()), None, "{name}");
        }
    }

    #[test]
    fn units_come_from_names() {
        let cases = [("params (M)", 6), ("N_millions", 6), ("Tokens [B]", 9), ("t/total_gflops", 9)];
        for (name, power) in
            cases.into_iter().chain([("FLOPs (×10^18)", 18), ("C (1e18)", 18), ("PetaFLOPs", 15)])
        {
            assert_eq!(unit(name), Some(Unit::PowerOfTen(power)), "{name}");
        }
        assert_eq!(unit("compute (petaflop/s-days)"), Some(Unit::PfDays));
        assert_eq!(unit("Training FLOP"), None);
    }
}
