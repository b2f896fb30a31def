//! Python's annotations of keywords must be those that the options' definitions give.

use std::fmt::Write;

use bitshelf_analytics::options::{Dialect, Flag, Place, ValueKind};
use bitshelf_analytics::{Import, PageRequest, Question};

const PATH: &str = "../python/bitshelf/keywords.py";
const PREAMBLE: &str = r#""""The keywords of the import and of each report, for type checkers and editors.

binding/tests/python_keywords.rs writes this file from the definitions in Rust.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Literal, Required, TypedDict

from .expr import Expr
"#;

fn annotation(flag: &Flag) -> String {
    let one = match &flag.kind {
        ValueKind::Switch => return "bool".into(),
        ValueKind::YesOrNo => "bool".into(),
        ValueKind::Pair => unreachable!("only `track` has pairs, and `Details` annotates them"),
        ValueKind::Text => "str".into(),
        ValueKind::Integer => "int".into(),
        ValueKind::Quantity => "int | str".into(),
        ValueKind::Duration => "int | str | timedelta".into(),
        ValueKind::Day => "date | str".into(),
        ValueKind::Expression => "Expr | str".into(),
        ValueKind::Word(words) => {
            let literal = |word: &&str| match word.parse::<u32>() {
                Ok(number) => number.to_string(),
                Err(_) => format!("{word:?}"),
            };
            let words = Vec::from_iter(words.iter().map(literal));
            format!("Literal[{}]", words.join(", "))
        }
    };
    match flag {
        _ if flag.is_required => format!("Required[{one}]"),
        _ if flag.is_repeated => format!("{one} | Sequence[{one}] | None"),
        _ => format!("{one} | None"),
    }
}

fn class(out: &mut String, command: &str, flags: Vec<Flag>) -> std::fmt::Result {
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    let name = String::from_iter(command.split('-').map(capitalised));
    writeln!(out, "\n\nclass {name}Keywords(TypedDict, total=False):")?;
    writeln!(out, "    \"\"\"The flags of `bitshelf {command}`.\"\"\"\n")?;
    for flag in flags.iter().filter(|it| it.place != Place::Positional) {
        let keyword = Dialect::Python.keyword(flag.name);
        writeln!(out, "    {keyword}: {}", annotation(flag))?;
    }
    Ok(())
}

#[test]
fn pythons_keywords_are_current() -> std::fmt::Result {
    let mut text = PREAMBLE.to_owned();
    for options in [Import::OPTIONS, Import::USER_OPTIONS] {
        class(&mut text, options.command, options.flags())?;
    }
    for options in Question::REPORTS {
        class(&mut text, options.command, options.flags())?;
    }
    let page = PageRequest::OPTIONS;
    class(&mut text, page.command, page.flags())?;
    if std::env::var_os("BITSHELF_WRITE_KEYWORDS").is_some() {
        std::fs::write(PATH, &text).unwrap();
    }
    let is_current = std::fs::read_to_string(PATH).unwrap() == text;
    assert!(is_current, "run this test with BITSHELF_WRITE_KEYWORDS=1");
    Ok(())
}
