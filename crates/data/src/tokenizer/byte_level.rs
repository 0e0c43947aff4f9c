//! The `tokenizer.json` of a byte-level BPE, in the layout that every release of `tokenizers` reads.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::json;

use super::bpe::Pair;

/// The format spells a printable Latin-1 byte as itself, and the others as U+0100 and up, in order.
static ALPHABET: LazyLock<Vec<char>> = LazyLock::new(|| {
    let mut spare = '\u{100}'..;
    let spell = |byte: u8| match byte {
        0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff => Some(char::from(byte)),
        _ => spare.next(),
    };
    (0..=u8::MAX).filter_map(spell).collect()
});

/// The bytes that a token of the vocabulary spells.
pub(super) fn unspell(token: &str) -> Option<Vec<u8>> {
    token.chars().map(|letter| ALPHABET.iter().position(|&known| known == letter).map(|b| b as u8)).collect()
}

/// Ids below 256 are the bytes, and merge `i` makes id `256 + i`. Words are split by GPT-2's rule.
pub(super) fn definition(merges: &[Pair]) -> String {
    let mut tokens: Vec<String> = ALPHABET.iter().map(char::to_string).collect();
    let mut rules = Vec::new();
    for &(left, right) in merges {
        let (left, right) = (&tokens[left as usize], &tokens[right as usize]);
        rules.push(format!("{left} {right}"));
        tokens.push(format!("{left}{right}"));
    }
    let vocab: BTreeMap<String, u32> = tokens.into_iter().zip(0..).collect();
    let byte_level =
        json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    let definition = json!({
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": rules},
    });
    definition.to_string()
}
