//! The syntax of events in a report: `login|checkout_*|buy[amount>100][city="Washington, DC"]`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use crate::id::NO_VALUE;
use crate::store::rows::{Condition, Test, Text};

/// One of the alternatives between the bars.
#[derive(Debug, PartialEq)]
pub(super) struct Term {
    /// An event, a glob over events, or a key pattern.
    pub name: String,
    /// Whether the name was in quotes, and so is no glob.
    pub is_quoted: bool,
    pub conditions: Vec<Written>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Written {
    pub condition: Condition,
    /// A list of values without quotes, which may also be one value with commas in it.
    pub as_one: Option<String>,
}

const ORDERINGS: [(&str, &[Ordering]); 4] = [
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

impl Term {
    /// Brackets without a comparison in them are part of the name, as in the glob `step[1-3]`.
    pub fn parse(text: &str) -> Term {
        let term = |name: &str, is_quoted, rest: &str| {
            Some(Term {
                conditions: conditions(rest)?,
                name: name.to_owned(),
                is_quoted,
            })
        };
        let mut starts = text.match_indices('[').map(|(start, _)| start);
        (quoted(text).and_then(|(name, rest)| term(&name, true, rest)))
            .or_else(|| starts.find_map(|start| term(&text[..start], false, &text[start..])))
            .unwrap_or_else(|| Term {
                name: text.to_owned(),
                is_quoted: false,
                conditions: Vec::new(),
            })
    }
}

/// The text in the double quotes that `text` starts with, and what follows. `\"` and `\\` are escapes.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut inside, mut rest) = (String::new(), text.trim_start().strip_prefix('"')?.chars());
    loop {
        match rest.next()? {
            '"' => return Some((inside, rest.as_str().trim_start())),
            '\\' if rest.as_str().starts_with(['"', '\\']) => inside.extend(rest.next()),
            other => inside.push(other),
        }
    }
}

/// A quoted text, or else a plain one up to one of `ends`. Also says whether it was quoted.
fn word<'a>(text: &'a str, ends: &[char]) -> Option<(String, bool, &'a str)> {
    match quoted(text).filter(|(_, rest)| rest.starts_with(ends)) {
        Some((inside, rest)) => Some((inside, true, rest)),
        None => {
            let (plain, rest) = text.split_at(text.find(ends)?);
            Some((plain.trim().to_owned(), false, rest))
        }
    }
}

fn conditions(mut text: &str) -> Option<Vec<Written>> {
    let mut all = Vec::new();
    while !text.is_empty() {
        let (column, _, rest) = word(text.strip_prefix('[')?, &['=', '!', '<', '>', ']'])?;
        let (test, as_one, rest) = test(rest).filter(|_| !column.is_empty())?;
        let condition = Condition { column, test };
        all.push(Written { condition, as_one });
        text = rest.strip_prefix(']')?;
    }
    Some(all)
}

fn test(text: &str) -> Option<(Test, Option<String>, &str)> {
    for (sign, orderings) in ORDERINGS {
        if let Some(rest) = text.strip_prefix(sign) {
            let (bound, _, rest) = word(rest, &[']'])?;
            return Some((Test::Ordered(orderings.to_vec(), bound), None, rest));
        }
    }
    let list = text.strip_prefix("!=").or(text.strip_prefix('='))?;
    let (mut texts, mut rest, mut is_plain) = (Vec::new(), list, true);
    loop {
        let (value, is_quoted, after) = word(rest, &[',', ']'])?;
        is_plain &= !is_quoted;
        texts.push(match &*value {
            NO_VALUE => Text::Exact(String::new()),
            _ if !is_quoted && value.contains('*') => {
                Text::Pieces(value.split('*').map(Into::into).collect())
            }
            _ => Text::Exact(crate::id::plain_value(&value).into_owned()),
        });
        rest = after.strip_prefix(',').unwrap_or(after);
        if after.starts_with(']') {
            break;
        }
    }
    let as_one =
        (is_plain && texts.len() > 1).then(|| list[..list.len() - rest.len()].trim().to_owned());
    Some(match text.starts_with('!') {
        true => (Test::Outside(texts), as_one, rest),
        false => (Test::Among(texts), as_one, rest),
    })
}

/// Splits a list of events at each `separator` that is outside square brackets and quotes.
///
/// ```
/// let steps = bitshelf_analytics::split_events("view,buy[country=DE,AT]", ',');
/// assert_eq!(steps, ["view", "buy[country=DE,AT]"]);
/// ```
pub fn split_events(text: &str, separator: char) -> Vec<&str> {
    let (mut events, mut start, mut rest) = (Vec::new(), 0, text);
    // A quote counts only where a name or a value starts, so `15"` is plain text.
    let (mut is_inside, mut at_word) = (false, true);
    loop {
        if let Some((_, after)) = quoted(rest).filter(|_| at_word) {
            rest = after;
        }
        let Some(character) = rest.chars().next() else {
            events.push(&text[start..]);
            return events;
        };
        let at = text.len() - rest.len();
        rest = &rest[character.len_utf8()..];
        is_inside = (is_inside || character == '[') && character != ']';
        at_word = character == separator || "[=,<>|".contains(character);
        if character == separator && !is_inside {
            events.push(&text[start..at]);
            start = text.len() - rest.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tests_of(text: &str) -> (String, Vec<(String, Test)>) {
        let term = Term::parse(text);
        let each = term
            .conditions
            .into_iter()
            .map(|it| (it.condition.column, it.condition.test));
        (term.name, each.collect())
    }

    #[test]
    fn filters_are_told_from_the_classes_of_a_glob() {
        let among = |values: &[&str]| {
            Test::Among(values.iter().map(|it| Text::Exact((*it).into())).collect())
        };
        let (name, tests) = tests_of("step[1-3][country=DE, AT][amount>=1.5]");
        let at_least = Test::Ordered(vec![Greater, Equal], "1.5".into());
        assert_eq!(name, "step[1-3]");
        assert_eq!(
            tests,
            [
                ("country".into(), among(&["DE", "AT"])),
                ("amount".into(), at_least)
            ]
        );

        let (name, tests) = tests_of(r#""[A] b"["[A] c"="x], \"y\"",15"]"#);
        assert_eq!(name, "[A] b");
        assert_eq!(tests, [("[A] c".into(), among(&[r#"x], "y""#, r#"15""#]))]);
        assert_eq!(split_events("a[x=1|2]|b", '|'), ["a[x=1|2]", "b"]);
        assert_eq!(
            split_events(r#"a[x="]|"]|"b|c""#, '|'),
            [r#"a[x="]|"]"#, r#""b|c""#]
        );
    }
}
