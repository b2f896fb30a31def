//! The values of options, read from text.

use std::num::NonZeroU32;

use bytesize::ByteSize;

use crate::{Decimal, Error, Time};

/// What an option's value is, for help, completion and type annotations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValueKind {
    /// There is none: the option is on or off.
    Switch,
    /// `true` or `false`. The command line has `--name` and `--no-name`.
    YesOrNo,
    /// A name and a value, as two texts. The command line joins them with `=`.
    Pair,
    /// Any text.
    Text,
    /// A whole number.
    Integer,
    /// A whole number, or one with a unit, such as `64MiB`.
    Quantity,
    /// A length of time, such as `30m`.
    Duration,
    /// A calendar day.
    Day,
    /// An expression over keys.
    Expression,
    /// One of these words, in any letter case.
    Word(Vec<&'static str>),
}

/// A type that an option's text is read as.
pub(crate) trait Value: Sized {
    fn kind() -> ValueKind {
        ValueKind::Text
    }

    /// The value, or why the text is none.
    fn parse(text: &str) -> Result<Self, String>;
}

/// A type with a word for each value.
pub(crate) trait Choice: Copy + 'static {
    const WORDS: &[(&str, Self)];
}

impl<T: Choice> Value for T {
    fn kind() -> ValueKind {
        ValueKind::Word(words::<T>())
    }

    fn parse(text: &str) -> Result<T, String> {
        let found = T::WORDS.iter().find(|it| it.0.eq_ignore_ascii_case(text));
        (found.map(|it| it.1)).ok_or_else(|| format!("it is one of {}", words::<T>().join(", ")))
    }
}

fn words<T: Choice>() -> Vec<&'static str> {
    T::WORDS.iter().map(|it| it.0).collect()
}

impl Value for String {
    fn parse(text: &str) -> Result<String, String> {
        Ok(text.into())
    }
}

impl Value for bool {
    fn kind() -> ValueKind {
        ValueKind::YesOrNo
    }

    fn parse(text: &str) -> Result<bool, String> {
        text.parse().map_err(|_| "it is true or false".into())
    }
}

impl Value for ByteSize {
    fn kind() -> ValueKind {
        ValueKind::Quantity
    }

    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
    }
}

impl Value for Decimal {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|error: Error| error.to_string())
    }
}

impl Value for Time {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|error: Error| error.to_string())
    }
}

macro_rules! whole_numbers {
    ($($type:ty),+) => {$(
        impl Value for $type {
            fn kind() -> ValueKind {
                ValueKind::Integer
            }

            fn parse(text: &str) -> Result<Self, String> {
                let range = |_| format!("it is a whole number from {} to {}", Self::MIN, Self::MAX);
                text.parse().map_err(range)
            }
        }
    )+};
}

whole_numbers!(u32, usize, NonZeroU32);
