//! The text form of expressions, by recursive descent.

use super::condition::{Condition, Functions};
use super::sequence::{Spellings, has_sequence};
use super::{Expr, Kind, MAX_DEPTH};
use crate::bitmap::page::Operator;
use crate::{Error, Glob, Result, Values};

/// From loosest to tightest.
const OPERATORS: [(&str, Operator); 4] = [
    ("|", Operator::Any),
    ("^", Operator::Odd),
    ("&", Operator::All),
    ("-", Operator::Minus),
];
const PUNCTUATION: [char; 7] = ['(', ')', ',', '"', '|', '^', '&'];
const OUTSIDE_FUNCTION: &str =
    "a glob belongs inside a function such as any(...); a key with * ? [ or {1..7} needs quotes";
/// What other languages negate with. Taken as the start of a name, it would give an empty set.
const NEGATIONS: [char; 3] = ['!', '~', '-'];
const NO_NEGATION: &str = "nothing negates a key: write `a - b` for the offsets of a that are not in \
                           b; a key that starts with ! ~ or - needs quotes";
/// Characters shown on each side of an error.
const CONTEXT: usize = 40;

pub fn parse(text: &str) -> Result<Expr> {
    parse_plain(text, |parser| parser.whole(|parser| parser.expression(0)))
}

pub fn parse_input(text: &str) -> Result<Expr> {
    parse_plain(text, |parser| parser.whole(Parser::argument))
}

pub fn parse_values(text: &str) -> Result<Values> {
    parse_plain(text, |parser| {
        let values = parser.values()?;
        match parser.peek() {
            "" => Ok(values),
            _ => Err(parser.expected("the end")),
        }
    })
}

pub fn parse_with<'a>(text: &'a str, functions: Functions<'a>) -> Result<Expr> {
    Parser::new(text, functions).whole(|parser| parser.expression(0))
}

pub fn quote(name: &[u8]) -> String {
    let mut text = String::from('"');
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' => text.extend(['\\', character]),
                _ if character.is_ascii_control() => text += &format!("\\x{:02x}", character as u8),
                _ => text.push(character),
            }
        }
        (chunk.invalid().iter()).for_each(|byte| text += &format!("\\x{byte:02x}"));
    }
    text + "\""
}

/// Runs a parser that has no functions of the caller's own.
fn parse_plain<T>(text: &str, read: impl FnOnce(&mut Parser<'_>) -> Result<T>) -> Result<T> {
    let (names, evaluate) = (&[], &mut |_: Condition<'_>| Ok(Expr::empty()));
    read(&mut Parser::new(text, Functions { names, evaluate }))
}

pub(super) struct Parser<'a> {
    pub text: &'a str,
    /// The byte where the next token, or the space before it, starts.
    pub at: usize,
    depth: u32,
    pub functions: Functions<'a>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, functions: Functions<'a>) -> Self {
        Self {
            text,
            at: 0,
            depth: 0,
            functions,
        }
    }

    /// Reads an expression that must reach the end of the text.
    fn whole(&mut self, read: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let expr = read(self)?;
        if !self.peek().is_empty() {
            return Err(self.expected("an operator"));
        }
        if expr.kind == Kind::TooDeep {
            return Err(self.too_deep());
        }
        Ok(expr)
    }

    /// Operands joined by the operators from `OPERATORS[loosest]` on.
    fn expression(&mut self, loosest: usize) -> Result<Expr> {
        let mut left = self.operand()?;
        loop {
            let token = self.peek();
            let Some(level) = (loosest..OPERATORS.len()).find(|level| OPERATORS[*level].0 == token)
            else {
                return Ok(left);
            };
            self.at += token.len();
            left = left.join(OPERATORS[level].1, self.expression(level + 1)?);
        }
    }

    fn operand(&mut self) -> Result<Expr> {
        match self.peek() {
            "(" => self.parenthesized(|parser| parser.expression(0)),
            "\"" => {
                let name = self.quoted()?;
                match self.adjoining() {
                    word if is_glob(word) => Err(self.error(OUTSIDE_FUNCTION)),
                    _ => Ok(Expr::key(name)),
                }
            }
            word if word.is_empty() || word.starts_with(PUNCTUATION) => Err(self.expected("a key")),
            word if word.starts_with(NEGATIONS) => Err(self.error(NO_NEGATION)),
            word if is_glob(word) => Err(self.error(OUTSIDE_FUNCTION)),
            word => {
                let start = self.at;
                self.at += word.len();
                if self.peek() == "(" {
                    self.function(word, start)
                } else {
                    Ok(Expr::key(word))
                }
            }
        }
    }

    fn function(&mut self, name: &str, start: usize) -> Result<Expr> {
        if let Some(comparison) = self.comparison(name)? {
            return Ok(comparison);
        }
        self.parenthesized(|parser| match &*name.to_ascii_lowercase() {
            "any" => Ok(Expr::any(parser.arguments()?)),
            "all" => Ok(Expr::all(parser.arguments()?)),
            "atleast" => Ok(Expr::at_least(parser.threshold()?, parser.arguments()?)),
            "exactly" => Ok(Expr::exactly(parser.threshold()?, parser.arguments()?)),
            "range" => parser.range(),
            _ => {
                parser.at = start;
                Err(parser.error(
                    "the functions are any, all, atleast, exactly, range and value; this is none",
                ))
            }
        })
    }

    fn parenthesized(&mut self, inside: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Expr> {
        if self.depth == MAX_DEPTH {
            return Err(self.too_deep());
        }
        self.expect("(")?;
        self.depth += 1;
        let expr = inside(self)?;
        self.depth -= 1;
        self.expect(")").map(|()| expr)
    }

    pub(super) fn arguments(&mut self) -> Result<Vec<Expr>> {
        let mut arguments = Vec::new();
        loop {
            arguments.push(self.argument()?);
            if self.peek() != "," {
                return Ok(arguments);
            }
            self.at += 1;
        }
    }

    fn argument(&mut self) -> Result<Expr> {
        if self.peek().starts_with(NEGATIONS) {
            return Err(self.error(NO_NEGATION));
        }
        let start = self.at;
        let (pattern, is_open) = self.pattern()?;
        // A name in quotes that looks like a glob stays a pattern, to be checked against the keys.
        let looks_open = || pattern.iter().any(|byte| b"*?[".contains(byte));
        if is_open || (looks_open() && matches!(self.peek(), "," | ")" | "")) {
            return match Spellings::of(&pattern) {
                Ok(_) => Ok(Expr::glob(pattern)),
                Err(error) => {
                    self.at = start;
                    Err(self.error(&error.to_string()))
                }
            };
        }
        self.at = start;
        self.expression(0)
    }

    /// Joins words and quoted text that have no space between them into a pattern in which the
    /// quoted text is plain. Also says whether one of the words is a glob.
    fn pattern(&mut self) -> Result<(Vec<u8>, bool)> {
        let (mut pattern, mut is_open) = (Vec::new(), false);
        loop {
            match self.adjoining() {
                "\"" => pattern.extend(Glob::escape(self.quoted()?)),
                word if word.is_empty() || word.starts_with(PUNCTUATION) => {
                    return Ok((pattern, is_open));
                }
                word => {
                    self.at += word.len();
                    is_open |= is_glob(word);
                    pattern.extend(word.bytes());
                }
            }
        }
    }

    /// The next token, or nothing if space comes first.
    fn adjoining(&mut self) -> &'a str {
        match self.text[self.at..].starts_with(char::is_whitespace) {
            true => "",
            false => self.peek(),
        }
    }

    fn threshold(&mut self) -> Result<usize> {
        let word = self.peek();
        let Ok(n @ 1..) = word.parse() else {
            return Err(self.expected("a number of inputs, 1 or more"));
        };
        self.at += word.len();
        self.expect(",").map(|()| n)
    }

    fn range(&mut self) -> Result<Expr> {
        let word = self.peek();
        let ends = word
            .split_once("..")
            .map(|(start, end)| (start.parse::<u64>(), end.parse::<u128>()));
        let range = match ends {
            Some((Ok(start), Ok(end))) if end == 1 << 64 => Expr::range(start..),
            Some((Ok(start), Ok(end))) if (start.into()..1 << 64).contains(&end) => {
                Expr::range(start..end as u64)
            }
            _ => return Err(self.expected("a range such as 0..100")),
        };
        self.at += word.len();
        Ok(range)
    }

    /// Reads what [`quote`] writes. Any other backslash stands for itself.
    fn quoted(&mut self) -> Result<Vec<u8>> {
        let (mut name, mut rest) = (Vec::new(), &self.text.as_bytes()[self.at + 1..]);
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        loop {
            let (byte, later) = match rest {
                [] => break,
                [b'"', later @ ..] => {
                    self.at = self.text.len() - later.len();
                    return Ok(name);
                }
                [b'\\', b'x', high, low, later @ ..]
                    if let Some((high, low)) = digit(high).zip(digit(low)) =>
                {
                    ((high << 4 | low) as u8, later)
                }
                [b'\\', byte @ (b'"' | b'\\'), later @ ..] | [byte, later @ ..] => (*byte, later),
            };
            name.push(byte);
            rest = later;
        }
        Err(self.error("this quote is never closed"))
    }

    /// Skips space and returns the next token: one punctuation mark, a word, or nothing at the end.
    pub(super) fn peek(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        if rest.starts_with(PUNCTUATION) {
            return &rest[..1];
        }
        let mut previous = ' ';
        let end = rest.find(|character: char| {
            let negates_class =
                std::mem::replace(&mut previous, character) == '[' && character == '^';
            character.is_whitespace() || (PUNCTUATION.contains(&character) && !negates_class)
        });
        &rest[..end.unwrap_or(rest.len())]
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        if self.peek() != token {
            return Err(self.expected(&format!("`{token}`")));
        }
        self.at += token.len();
        Ok(())
    }

    pub(super) fn expected(&mut self, what: &str) -> Error {
        let found = self.peek();
        let hint = if found.len() > 1 && found.starts_with('-') {
            " (difference needs a space on each side)"
        } else {
            ""
        };
        self.error(&format!("expected {what}{hint}"))
    }

    fn too_deep(&self) -> Error {
        self.error(&format!("nesting is over the limit of {MAX_DEPTH} levels"))
    }

    pub(super) fn error(&self, message: &str) -> Error {
        let before = self.text[..self.at].chars().count();
        let skipped = before.saturating_sub(CONTEXT);
        let shown = self.text.chars().skip(skipped).take(2 * CONTEXT);
        let line: String = shown
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        Error::Syntax {
            column: before + 1,
            message: message.to_owned(),
            excerpt: format!("{line}\n  {}^", " ".repeat(before - skipped)),
        }
    }
}

fn is_glob(word: &str) -> bool {
    word.contains(['*', '?', '[']) || has_sequence(word.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_bind_as_documented() {
        let key = Expr::key;
        let cases = [
            (
                "a | b ^ c & d - e",
                key("a") | (key("b") ^ (key("c") & (key("d") - "e"))),
            ),
            ("a - b - c|d", (key("a") - "b" - "c") | "d"),
            ("a-b", key("a-b")),
            (r#""!a" & b!"#, key("!a") & "b!"),
            (r#""x \"y\"" & any"#, key(r#"x "y""#) & "any"),
            (
                "ATLEAST(2, d[^1], e)",
                Expr::at_least(2, [Expr::glob("d[^1]"), key("e")]),
            ),
            (
                r#"any("a b?:"{1..2}*, c)"#,
                Expr::any([Expr::glob(r"a b\?:{1..2}*"), key("c")]),
            ),
            (r#"any("a*" & {tag}b)"#, Expr::any([key("a*") & "{tag}b"])),
            ("range(3..5)", Expr::range(3..5)),
        ];
        for (text, expected) in cases {
            assert_eq!(parse(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn any_bytes_can_be_quoted() {
        let mut rng = fastrand::Rng::with_seed(1);
        let bytes = b"\"\\x41*{ \0\n\xc3\xa9\xff";
        for _ in 0..2000 {
            let name = Vec::from_iter((0..rng.usize(..8)).map(|_| bytes[rng.usize(..bytes.len())]));
            assert_eq!(parse(&quote(&name)).unwrap(), Expr::key(&name));
            let pattern = [&Glob::escape(&name)[..], b"*"].concat();
            assert_eq!(
                parse_input(&(quote(&name) + "*")).unwrap(),
                Expr::glob(pattern)
            );
        }
    }

    #[test]
    fn errors_point_at_the_place() {
        let deep = "(".repeat(100_000);
        let cases = [
            ("", 1),
            ("a b", 3),
            ("é -b", 3),
            ("a & !b", 5),
            ("a & ~b", 5),
            ("a & -b", 5),
            ("all(a, !b*)", 8),
            ("(a", 3),
            ("a & b*", 5),
            ("\"a b\"*", 6),
            ("d{1..7}", 1),
            ("any(d{7..1})", 5),
            ("exactly(0, a)", 9),
            ("x | sum(a)", 5),
            ("\"a", 1),
            (&*deep, 129),
        ];
        for (text, expected) in cases {
            assert!(
                matches!(parse(text), Err(Error::Syntax { column, .. }) if column == expected),
                "{text}"
            );
        }
    }
}
