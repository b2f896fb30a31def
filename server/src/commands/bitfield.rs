//! `BITFIELD`, `BITFIELD_RO` and `SHELF.COUNTERS`.

use bitshelf::{Field, Key, Overflow, Transaction, View};

use super::failure::SYNTAX;
use super::parse::{self, BAD_OFFSET};
use super::{Failure, Outcome, ReadView, byte_len, refuse, shelf};
use crate::protocol::{self, Args, Reply};
use crate::session::Session;

const BAD_TYPE: Failure = Failure::fixed(
    "ERR Invalid bitfield type. Use something like i16 u8. \
     Note that u64 is not supported but i64 is.",
);

struct Step {
    action: Action,
    field: Field,
    offset: u64,
    /// The length of a string that holds the field.
    byte_len: u64,
    overflow: Overflow,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Get,
    Set(i64),
    Increment(i64),
}

/// Whether a `BITFIELD` request can be served as `BITFIELD_RO`, from a snapshot.
pub fn only_reads(args: Args) -> bool {
    let writes = |word| matches!(&*parse::keyword(word), b"set" | b"incrby");
    !args.iter_from(2).any(writes)
}

pub fn bitfield_ro(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let steps = parse_steps(session, args)?;
    if steps.iter().any(|step| step.action != Action::Get) {
        return refuse("ERR BITFIELD_RO only supports the GET subcommand");
    }
    let key = session.key(&args[1]);
    if steps.is_empty() {
        byte_len(&view, &key)?;
    }
    session.reply.array(steps.len());
    for step in &steps {
        session.reply.integer(step.read(&view, &key)?);
    }
    Ok(())
}

pub fn bitfield(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let steps = parse_steps(session, args)?;
    let key = session.key(&args[1]);
    // Redis lengthens the string first, even for writes that then fail.
    let writes = steps.iter().filter(|step| step.action != Action::Get);
    let needed = writes.map(|step| step.byte_len).max();
    let grew = needed > byte_len(tx, &key)?;
    for step in steps.iter().filter(|step| step.action != Action::Get) {
        tx.check_set(
            &key,
            step.offset.saturating_add((step.field.bits() - 1).into()),
        )?;
    }
    if let (true, Some(needed)) = (grew, needed) {
        tx.grow(&key, needed)?;
    }
    session.reply.array(steps.len());
    let mut changes = 0;
    for step in &steps {
        let (field, offset, before) = (step.field, step.offset, step.read(tx, &key)?);
        let answer = match step.action {
            Action::Get => Some(before),
            Action::Set(value) => tx.set_field(&key, field, offset, value, step.overflow)?,
            Action::Increment(by) => tx.increment_field(&key, field, offset, by, step.overflow)?,
        };
        session.reply.optional(answer, Reply::integer);
        let changed = match (step.action, answer) {
            (Action::Get, _) | (_, None) => false,
            (Action::Set(value), _) => grew || (value != before && step.read(tx, &key)? != before),
            (Action::Increment(_), Some(after)) => grew || after != before,
        };
        changes += usize::from(changed);
    }
    session.note_changes(&key, changes);
    Ok(())
}

/// `SHELF.COUNTERS key SET|INCRBY type number EXPR [OVERFLOW WRAP|SAT|FAIL]` changes the counter
/// `#n` for each offset n of the expression.
pub fn counters(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let (key, field) = (session.key(&args[1]), parse_field(&args[3])?);
    let (number, who) = (
        parse::integer(&args[4])?,
        shelf::expression(session, &args[5])?,
    );
    let overflow = match args.len() {
        6 => Overflow::Fail,
        8 if args[6].eq_ignore_ascii_case(b"overflow") => parse_overflow(&args[7])?,
        _ => return Err(SYNTAX),
    };
    let changed = match &*parse::keyword(&args[2]) {
        b"set" => tx.set_fields(&key, field, who, number, overflow)?,
        b"incrby" => tx.increment_fields(&key, field, who, number, overflow)?,
        _ => return Err(SYNTAX),
    };
    session.note_changes(&key, changed as usize);
    session.reply.unsigned(changed);
    Ok(())
}

impl Step {
    fn read(&self, view: &View, key: &Key) -> bitshelf::Result<i64> {
        view.field(key, self.field, self.offset)
    }
}

fn parse_steps(session: &Session, args: Args) -> Outcome<Vec<Step>> {
    let (mut steps, mut overflow) = (Vec::new(), Overflow::Wrap);
    let mut words = args.iter_from(2);
    while let Some(word) = words.next() {
        let name = parse::keyword(word);
        match (&*name, words.len()) {
            (b"overflow", 1..) => overflow = parse_overflow(parse::value(&mut words)?)?,
            (b"get", 2..) | (b"set" | b"incrby", 3..) => {
                steps.push(parse_step(session, &name, &mut words, overflow)?);
            }
            _ => return Err(SYNTAX),
        }
    }
    Ok(steps)
}

fn parse_overflow(word: &[u8]) -> Outcome<Overflow> {
    match &*parse::keyword(word) {
        b"wrap" => Ok(Overflow::Wrap),
        b"sat" => Ok(Overflow::Saturate),
        b"fail" => Ok(Overflow::Fail),
        _ => refuse("ERR Invalid OVERFLOW type specified"),
    }
}

fn parse_step<'a>(
    session: &Session,
    name: &[u8],
    words: &mut impl Iterator<Item = &'a [u8]>,
    overflow: Overflow,
) -> Outcome<Step> {
    let kind = parse::value(words)?;
    let field = parse_field(kind)?;
    let offset = match parse::value(words)? {
        [b'#', index @ ..] => (field.offset_of(parse::offset(index)?)).or(Err(BAD_OFFSET))?,
        bits => parse::offset(bits)?,
    };
    let last_bit = session
        .check_offset(offset)?
        .checked_add(u64::from(field.bits()) - 1);
    let byte_len = last_bit.ok_or(BAD_OFFSET)? / 8 + 1;
    let action = match name {
        b"get" => Action::Get,
        b"incrby" => Action::Increment(parse::integer(parse::value(words)?)?),
        _ => match parse::integer(parse::value(words)?)? {
            value if overflow == Overflow::Saturate && seems_huge(kind[0], field, value) => {
                Action::Set(i64::MAX)
            }
            value => Action::Set(value),
        },
    };
    Ok(Step {
        action,
        field,
        offset,
        byte_len,
        overflow,
    })
}

/// Whether Redis saturates a negative value upwards: any in an unsigned field, and in a signed one
/// those whose distance from the field's maximum overflows 64 bits.
fn seems_huge(sign: u8, field: Field, value: i64) -> bool {
    let max = i64::MAX >> (64 - field.bits());
    value < 0 && (sign == b'u' || (field.bits() < 64 && max.checked_sub(value).is_none()))
}

pub fn parse_field(word: &[u8]) -> Outcome<Field> {
    let (sign, bits) = word.split_first().ok_or(BAD_TYPE)?;
    match (sign, protocol::integer(bits).map(u32::try_from)) {
        (b'i', Some(Ok(bits))) => Field::signed(bits).or(Err(BAD_TYPE)),
        (b'u', Some(Ok(bits))) => Field::unsigned(bits).or(Err(BAD_TYPE)),
        _ => Err(BAD_TYPE),
    }
}
