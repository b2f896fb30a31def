//! The text form of comparisons, such as `value(spent:*) >= 100`.

use super::Expr;
use super::parse::Parser;
use crate::{Relation, Result, Values};

/// Longer symbols come before those that they start with.
const RELATIONS: [(&str, Relation); 7] = [
    ("<=", Relation::AtMost),
    (">=", Relation::AtLeast),
    ("!=", Relation::Unequal),
    ("==", Relation::Equal),
    ("=", Relation::Equal),
    ("<", Relation::Less),
    (">", Relation::Greater),
];

/// A comparison with a function of the caller's own, such as `times(purchase) >= 3`. See
/// [`Expr::parse_with`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition<'a> {
    /// The function's name, as the caller spelt it.
    pub function: &'a str,
    /// What stands between the parentheses.
    pub arguments: &'a str,
    /// What follows them.
    pub relation: Relation,
    /// The word after that.
    pub number: &'a str,
}

/// The functions that a caller adds, and what makes an expression of each comparison with one.
pub struct Functions<'a> {
    pub names: &'a [&'a str],
    pub evaluate: &'a mut dyn FnMut(Condition<'_>) -> Result<Expr>,
}

impl<'a> Parser<'a> {
    /// The comparison that starts with the function `name`, if that is one which gives numbers.
    pub(super) fn comparison(&mut self, name: &str) -> Result<Option<Expr>> {
        if name.eq_ignore_ascii_case("value") {
            self.expect("(")?;
            let values = self.values()?;
            self.expect(")")?;
            let (relation, word) = self.relation()?;
            let number = word.parse().map_err(|_| self.expected("a whole number"))?;
            self.at += word.len();
            return Ok(Some(values.compare(relation, number)));
        }
        let mut names = self.functions.names.iter();
        let Some(function) = names.find(|own| name.eq_ignore_ascii_case(own)) else {
            return Ok(None);
        };
        let arguments = self.raw_arguments()?;
        let (relation, number) = self.relation()?;
        self.at += number.len();
        let condition = Condition {
            function,
            arguments,
            relation,
            number,
        };
        (self.functions.evaluate)(condition).map(Some)
    }

    /// Keys and globs, with commas between them.
    pub(super) fn values(&mut self) -> Result<Values> {
        let start = self.at;
        let names = self.arguments()?;
        if !names.iter().all(Expr::is_name) {
            self.at = start;
            return Err(self.error("values are named by keys and globs alone"));
        }
        Ok(Values::of(Expr::any(names)))
    }

    /// Passes a relation, and returns it with the next word.
    fn relation(&mut self) -> Result<(Relation, &'a str)> {
        let word = self.peek();
        let Some((symbol, relation)) = RELATIONS
            .iter()
            .find(|(symbol, _)| word.starts_with(symbol))
        else {
            return Err(self.expected("one of < <= = != >= > and a number"));
        };
        self.at += symbol.len();
        Ok((*relation, self.peek()))
    }

    /// The text up to the parenthesis that closes the next one. Those in quotes do not count.
    fn raw_arguments(&mut self) -> Result<&'a str> {
        self.expect("(")?;
        let (rest, mut depth, mut quoted) = (&self.text[self.at..], 1, false);
        let end = rest.find(|character| {
            match character {
                '"' => quoted = !quoted,
                '(' if !quoted => depth += 1,
                ')' if !quoted => depth -= 1,
                _ => {}
            }
            depth == 0
        });
        self.at += end.unwrap_or(rest.len());
        self.expect(")")?;
        Ok(rest[..end.unwrap_or(0)].trim())
    }
}
