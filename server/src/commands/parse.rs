//! Arguments that several commands take, with Redis's errors for them.

use std::ops::{Deref, RangeInclusive};

use bitshelf::Space;

use super::failure::{Failure, NOT_AN_INTEGER, Outcome, SYNTAX, refuse};
use crate::limits::DATABASES;
use crate::protocol;

pub const BAD_OFFSET: Failure = Failure::fixed("ERR bit offset is not an integer or out of range");

/// A word in lower case, to be matched against names. One too long to be a name is empty.
pub struct Keyword {
    letters: [u8; 24],
    len: usize,
}

pub fn keyword(word: &[u8]) -> Keyword {
    let mut keyword = Keyword {
        letters: [0; _],
        len: 0,
    };
    if let Some(letters) = keyword.letters.get_mut(..word.len()) {
        letters.copy_from_slice(word);
        keyword.letters.make_ascii_lowercase();
        keyword.len = word.len();
    }
    keyword
}

impl Deref for Keyword {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.letters[..self.len]
    }
}

/// The word after an option's name.
pub fn value<'a>(words: &mut impl Iterator<Item = &'a [u8]>) -> Outcome<&'a [u8]> {
    words.next().ok_or(SYNTAX)
}

pub fn integer(word: &[u8]) -> Outcome<i64> {
    protocol::integer(word).ok_or(NOT_AN_INTEGER)
}

/// A position in a string: from its start or, if negative, from its end.
pub fn index(word: &[u8]) -> Outcome<i128> {
    protocol::wide_integer(word).ok_or(NOT_AN_INTEGER)
}

pub fn offset(word: &[u8]) -> Outcome<u64> {
    let offset = protocol::wide_integer(word).and_then(|number| number.try_into().ok());
    offset.ok_or(BAD_OFFSET)
}

pub fn bit(word: &[u8]) -> Outcome<bool> {
    match word {
        b"0" => Ok(false),
        b"1" => Ok(true),
        _ => refuse("ERR bit is not an integer or out of range"),
    }
}

pub fn database(word: &[u8]) -> Outcome<Space> {
    match i32::try_from(integer(word)?).map(u8::try_from) {
        Ok(Ok(number)) if number < DATABASES => Ok(Space(number)),
        Ok(_) => refuse("ERR DB index is out of range"),
        Err(_) => {
            refuse("ERR value is out of range, value must between -2147483648 and 2147483647")
        }
    }
}

/// Whether the words are nothing, `SYNC` or `ASYNC`, which all mean the same here.
pub fn is_flush_mode<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> bool {
    let is_mode = |word| matches!(&*keyword(word), b"sync" | b"async");
    words.next().is_none_or(is_mode) && words.next().is_none()
}

/// The positions that `start` and `end` select among `len`. As in Redis, an end that lies before
/// the string means its first position.
pub fn clamp(start: i128, end: i128, len: i128) -> Option<RangeInclusive<u64>> {
    let resolve = |index: i128| {
        if index < 0 {
            (len + index).max(0)
        } else {
            index
        }
    };
    let (start, end) = (resolve(start), resolve(end).min(len - 1));
    (start <= end).then_some(start as u64..=end as u64)
}

/// `GETRANGE` and `BITCOUNT`, but not `BITPOS`, find such a range empty before they clamp it.
pub fn is_reversed_from_end(start: i128, end: i128) -> bool {
    start < 0 && end < start
}

pub fn text(word: &[u8]) -> Outcome<&str> {
    str::from_utf8(word).or_else(|error| refuse(format!("ERR expected text, found {error}")))
}
