//! Finds names that are probably one name, typed in two ways.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

const MOST_PAIRS: usize = 10;

/// A name without case, spaces or punctuation.
pub(super) fn simplified(name: &str) -> String {
    if name.is_ascii() {
        return name
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .map(|c| c.to_ascii_lowercase())
            .collect();
    }
    name.nfkc()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

pub(super) fn among<'a>(names: impl Iterator<Item = &'a String>) -> Vec<[String; 2]> {
    let mut firsts = HashMap::new();
    let pairs = names.filter_map(|name| {
        // Punctuation tells numbers apart, as in 1.11 and 11.1. But pandas writes 7 as 7.0.
        let simple = match name.contains(|c: char| c.is_ascii_digit()) {
            true => name
                .strip_suffix(".0")
                .unwrap_or(name)
                .nfkc()
                .flat_map(char::to_lowercase)
                .collect(),
            false => simplified(name),
        };
        let first = *firsts
            .entry(Some(simple).filter(|simple| !simple.is_empty())?)
            .or_insert(name);
        (first != name).then(|| [first.clone(), name.clone()])
    });
    pairs.take(MOST_PAIRS).collect()
}
