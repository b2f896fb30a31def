//! "Did you mean".

/// The name most like `wanted`, if any is close enough to be what was meant.
pub(super) fn nearest(wanted: &str, names: impl IntoIterator<Item = String>) -> Option<String> {
    let lower = wanted.to_lowercase();
    let others = names.into_iter().filter(|name| name != wanted);
    let scored = others.map(|name| (strsim::jaro_winkler(&lower, &name.to_lowercase()), name));
    let (score, name) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.75).then_some(name)
}
