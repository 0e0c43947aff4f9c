//! Made-up text for the checks, which may use neither the network nor anyone's data.

use scalelab_ops::dropout::combine;

const WORDS: f64 = 4000.0;
const FOLLOWERS: f64 = 200.0;

/// At least `bytes` of text in which each word depends on the one before, with Zipf's frequencies,
/// so that larger models and longer runs reach lower losses.
pub fn generate(bytes: usize) -> String {
    let zipf = |hash: u32, count: f64| count.powf(f64::from(hash) / 2f64.powi(32)) as u32;
    let (mut text, mut word) = (String::with_capacity(bytes), 0);
    for position in 1.. {
        word = zipf(combine(word, zipf(combine(0, position), FOLLOWERS)), WORDS);
        let mut letters = combine(1, word) as usize;
        for _ in 0..=word.ilog(12) {
            text.extend([b"bdfgklmnprstvz"[letters % 14], b"aeiou"[letters / 14 % 5]].map(char::from));
            letters /= 70;
        }
        text.push_str(if position % 13 == 0 { ".\n" } else { " " });
        if text.len() >= bytes {
            break;
        }
    }
    text
}
