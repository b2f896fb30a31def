//! The `INCR` family: strings that hold a number in decimal.

use bitshelf::{Key, KeyKind, Transaction};
use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

use super::failure::{NOT_AN_INTEGER, WRONG_TYPE};
use super::{Failure, Outcome, parse, refuse, value};
use crate::protocol::{Args, Reply};
use crate::session::Session;

/// Redis reads no longer text as a number.
const NUMBER_BYTES: usize = 5 * 1024 - 1;
pub const NOT_A_FLOAT: Failure = Failure::fixed("ERR value is not a valid float");

/// `INCR` and `INCRBY`.
pub fn incr(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let by = args.get(2).map_or(Ok(1), parse::integer)?;
    add(session, tx, &args[1], by)
}

/// `DECR` and `DECRBY`.
pub fn decr(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    match args.get(2).map_or(Ok(1), parse::integer)?.checked_neg() {
        Some(by) => add(session, tx, &args[1], by),
        None => refuse("ERR decrement would overflow"),
    }
}

fn add(session: &mut Session, tx: &mut Transaction, name: &[u8], by: i64) -> Outcome {
    let key = session.key(name);
    update(session, tx, &key, NOT_AN_INTEGER, |session, old| {
        add_integers(&mut session.reply, parse::integer(old)?, by)
    })
}

/// Replies with the sum, and returns its text.
pub fn add_integers(reply: &mut Reply, old: i64, by: i64) -> Outcome<String> {
    let Some(sum) = old.checked_add(by) else {
        return refuse("ERR increment or decrement would overflow");
    };
    reply.integer(sum);
    Ok(sum.to_string())
}

pub fn incrbyfloat(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let key = session.key(&args[1]);
    update(session, tx, &key, NOT_A_FLOAT, |session, old| {
        let numbers = parse_float(old).zip(parse_float(&args[2]));
        let (old, by) = numbers.ok_or(NOT_A_FLOAT)?;
        add_floats(&mut session.reply, old, by)
    })
}

/// Sums in 80 bits, as Redis does on x86-64. In an `f64`, 0.1 and 0.2 would not make 0.3.
pub fn add_floats(
    reply: &mut Reply,
    old: X87DoubleExtended,
    by: X87DoubleExtended,
) -> Outcome<String> {
    let sum = (old + by).value;
    if !sum.is_finite() {
        return refuse("ERR increment would produce NaN or Infinity");
    }
    let text = format_float(sum);
    reply.bulk(&text);
    Ok(text)
}

/// Replaces the key's text, "0" if it is missing, and keeps its expiry.
fn update(
    session: &mut Session,
    tx: &mut Transaction,
    key: &Key,
    too_long: Failure,
    change: impl FnOnce(&mut Session, &[u8]) -> Outcome<String>,
) -> Outcome {
    let info = tx.info(key)?;
    let mut old = Vec::new();
    match &info {
        None => old.push(b'0'),
        Some(info) if info.kind != KeyKind::Bitmap => return Err(WRONG_TYPE),
        Some(info) if info.byte_len > NUMBER_BYTES as u64 => return Err(too_long),
        Some(info) => value::read(tx, key, info.byte_len, |piece| old.extend(piece))?,
    }
    tx.check_replace(key, None)?;
    let new = change(session, &old)?;
    if new.len() >= old.len() {
        tx.write_bytes(key, 0, new.as_bytes())?;
    } else {
        value::replace(
            tx,
            key,
            new.as_bytes(),
            info.and_then(|info| info.expires_at),
        )?;
    }
    session.note_changes(key, 1);
    Ok(())
}

pub fn parse_float(text: &[u8]) -> Option<X87DoubleExtended> {
    let text = str::from_utf8(text)
        .ok()
        .filter(|text| text.len() <= NUMBER_BYTES)?;
    // The standard library's grammar is C's, less hexadecimal; the wide parser's is looser.
    let rough: f64 = text.parse().ok().filter(|rough: &f64| !rough.is_nan())?;
    if rough.is_infinite() && !text.contains(|letter: char| letter.is_ascii_digit()) {
        return Some(X87DoubleExtended::INFINITY);
    }
    let parsed = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
    let vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
    (parsed.value.is_finite() && !vanished).then_some(parsed.value)
}

/// C's `%.17Lf` without trailing zeros.
fn format_float(number: X87DoubleExtended) -> String {
    const SCALE: u128 = 10u128.pow(17);
    let sign = if number.is_negative() { "-" } else { "" };
    // number = ±significand / 2^shift
    let significand = u128::from(number.to_bits() as u64);
    let shift = 16383 + 63 - (number.to_bits() >> 64 & 0x7fff) as i32;
    if shift <= 0 {
        return format!("{number:NUMBER_BYTES$.NUMBER_BYTES$}");
    }
    let (exact, shift) = (significand * SCALE, shift.min(127));
    let half_less_if_even = (1 << (shift - 1)) - 1 + (exact >> shift & 1);
    match (exact + half_less_if_even) >> shift {
        0 => "0".to_owned(),
        scaled => format!("{sign}{}.{:017}", scaled / SCALE, scaled % SCALE)
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned(),
    }
}
