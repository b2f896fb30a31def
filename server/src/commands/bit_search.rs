//! `BITCOUNT` and `BITPOS`.

use std::ops::RangeInclusive;

use super::failure::SYNTAX;
use super::{Outcome, ReadView, byte_len, parse, refuse};
use crate::protocol::Args;
use crate::session::Session;

pub fn bitcount(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let key = session.key(&args[1]);
    let count = match args.len() {
        2 => view.count(&key)?,
        4 | 5 => {
            let (start, end) = (parse::index(&args[2])?, parse::index(&args[3])?);
            let unit = Unit::parse(args.get(4))?;
            match unit.bits(start, end, byte_len(&view, &key)?.unwrap_or(0)) {
                Some(bits) if !parse::is_reversed_from_end(start, end) => {
                    view.count_range(&key, bits)?
                }
                _ => 0,
            }
        }
        _ => return Err(SYNTAX),
    };
    session.reply.unsigned(count);
    Ok(())
}

pub fn bitpos(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let wanted = match parse::integer(&args[2])? {
        bit @ (0 | 1) => bit == 1,
        _ => return refuse("ERR The bit argument must be 1 or 0."),
    };
    if args.len() > 6 {
        return Err(SYNTAX);
    }
    let start = args.get(3).map_or(Ok(0), parse::index)?;
    let unit = Unit::parse(args.get(5))?;
    let end = args.get(4).map(parse::index).transpose()?;

    let key = session.key(&args[1]);
    let found = match byte_len(&view, &key)?.map(|len| unit.bits(start, end.unwrap_or(-1), len)) {
        None => (!wanted).then_some(0),
        Some(None) => None,
        Some(Some(bits)) if wanted => {
            (view.first_set(&key, *bits.start())?).filter(|offset| bits.contains(offset))
        }
        // With no end given, the zeros after the string count.
        Some(Some(bits)) => (view.first_clear(&key, *bits.start())?)
            .filter(|offset| end.is_none() || bits.contains(offset)),
    };
    match found {
        Some(offset) => session.reply.unsigned(offset),
        None => session.reply.integer(-1),
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Unit {
    Byte,
    Bit,
}

impl Unit {
    fn parse(word: Option<&[u8]>) -> Outcome<Self> {
        match word.map(parse::keyword).as_deref() {
            None | Some(b"byte") => Ok(Self::Byte),
            Some(b"bit") => Ok(Self::Bit),
            Some(_) => Err(SYNTAX),
        }
    }

    fn bits(self, start: i128, end: i128, byte_len: u64) -> Option<RangeInclusive<u64>> {
        match self {
            Self::Bit => parse::clamp(start, end, i128::from(byte_len) * 8),
            Self::Byte => parse::clamp(start, end, byte_len.into())
                .map(|bytes| bytes.start() * 8..=bytes.end() * 8 + 7),
        }
    }
}
