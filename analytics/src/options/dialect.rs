//! How each kind of caller writes an option.

use crate::{Error, Result};

/// Who is calling, so that a message names options as they would write them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// `--date-order dmy`
    CommandLine,
    /// `date_order="dmy"`
    Python,
    /// `"date_order": "dmy"`, as the C library takes it.
    Json,
    /// `date_order: dmy`
    Rust,
}

impl Dialect {
    /// The keyword for the flag `name`. Python reserves `from` and `return`, so there they end in `_`.
    pub fn keyword(self, name: &str) -> String {
        match (self, name) {
            (Dialect::CommandLine, _) => name.into(),
            (_, "as") => "event_name".into(),
            (Dialect::Python, "from" | "return") => format!("{name}_"),
            _ => name.replace('-', "_"),
        }
    }

    /// The flag `name` as a message mentions it.
    pub fn name(self, name: &str) -> String {
        let keyword = self.keyword(name);
        match self {
            Dialect::CommandLine => format!("--{keyword}"),
            Dialect::Json => format!("{keyword:?}"),
            Dialect::Python | Dialect::Rust => keyword,
        }
    }

    /// The flag `name` set to `value`, or without one switched on. A value in capitals, such as
    /// `COL`, stands for one that the caller chooses.
    pub fn setting(self, name: &str, value: Option<&str>) -> String {
        let name = self.name(name);
        let literal = value.map(|value| match value.contains(char::is_lowercase) {
            true => format!("{value:?}"),
            false => value.into(),
        });
        match (self, value) {
            (Dialect::CommandLine, None) => name,
            (Dialect::CommandLine, Some(value)) => format!("{name} {value}"),
            (Dialect::Python, _) => format!("{name}={}", literal.as_deref().unwrap_or("True")),
            (Dialect::Json, _) => format!("{name}: {}", literal.as_deref().unwrap_or("true")),
            (Dialect::Rust, _) => format!("{name}: {}", value.unwrap_or("true")),
        }
    }

    /// Rewrites the options in a message. `--name` is one that is mentioned, and `{--name}` or
    /// `{--name value}` one that the caller should write. The message must hold no user's text.
    ///
    /// ```
    /// use bitshelf_analytics::options::Dialect;
    ///
    /// let advice = "give --from, {--dry-run} or {--quoting none}";
    /// assert_eq!(Dialect::CommandLine.spell(advice), "give --from, --dry-run or --quoting none");
    /// assert_eq!(Dialect::Python.spell(advice), r#"give from_, dry_run=True or quoting="none""#);
    /// ```
    pub fn spell(self, message: &str) -> String {
        let mut pieces = message.split("--");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once('}').filter(|_| text.ends_with('{')) {
                Some((setting, rest)) => {
                    text.pop();
                    text += &match setting.split_once(' ') {
                        Some((name, value)) => self.setting(name, Some(value)),
                        None => self.setting(setting, None),
                    };
                    text += rest;
                }
                None => {
                    let rest = piece.trim_start_matches(|c| matches!(c, 'a'..='z' | '-'));
                    text += &self.name(&piece[..piece.len() - rest.len()]);
                    text += rest;
                }
            }
        }
        text
    }

    pub(crate) fn refuse(self, problem: Option<&str>) -> Result<()> {
        problem.map_or(Ok(()), |problem| Err(Error::Invalid(self.spell(problem))))
    }
}
