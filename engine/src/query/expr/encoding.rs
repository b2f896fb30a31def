//! An expression in the log. Replay meets the same keys, so its globs match the same ones.

use super::{Expr, Kind, MAX_DEPTH};
use crate::base::codec::{Decoded, Decoder, Encode, Malformed, ensure};
use crate::bitmap::page::Operator;
use crate::query::values::Comparison;
use crate::{Glob, Key};

const KEY: u8 = 0;
const RANGE: u8 = 1;
const ANY: u8 = 2;
const ALL: u8 = 3;
const ODD: u8 = 4;
const MINUS: u8 = 5;
const BETWEEN: u8 = 6;
const GLOB: u8 = 7;
const COMPARE: u8 = 8;

impl Expr {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match &self.kind {
            Kind::Key(key) => {
                out.push(KEY);
                out.put_bytes(key.bytes());
            }
            Kind::Range(first, last) => {
                out.push(RANGE);
                out.put_number(*first);
                out.put_number(*last);
            }
            Kind::Combine(operator, inputs) => {
                match operator {
                    Operator::Any => out.push(ANY),
                    Operator::All => out.push(ALL),
                    Operator::Odd => out.push(ODD),
                    Operator::Minus => out.push(MINUS),
                    Operator::Between { min, max } => {
                        out.push(BETWEEN);
                        out.put_number((*min).into());
                        out.put_number((*max).into());
                    }
                }
                out.put_number(inputs.len() as u64);
                inputs.iter().for_each(|input| input.encode(out));
            }
            Kind::Compare(comparison) => {
                out.push(COMPARE);
                out.extend(comparison.range.start().to_le_bytes());
                out.extend(comparison.range.end().to_le_bytes());
                comparison.keys.encode(out);
            }
            Kind::Glob(space, glob) => {
                out.push(GLOB);
                out.put_bytes(Key::in_space(*space, glob.pattern()).bytes());
            }
            Kind::Computed(_) => unreachable!("storing a computed input bypasses the log"),
            Kind::TooDeep => {
                unreachable!("an expression is logged only once it has been evaluated")
            }
        }
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        decode_at(input, 0)
    }
}

fn decode_at(input: &mut Decoder<'_>, depth: u32) -> Decoded<Expr> {
    ensure(depth <= MAX_DEPTH)?;
    let operator = match input.byte()? {
        KEY => return Ok(Expr::key(Key::decode(input.bytes()?)?)),
        GLOB => {
            let pattern = Key::decode(input.bytes()?)?;
            return Ok(Expr::leaf(Kind::Glob(
                pattern.space(),
                Glob::new(pattern.name()),
            )));
        }
        RANGE => return Ok(Expr::range(input.number()?..=input.number()?)),
        COMPARE => {
            let mut bound = || Ok(bytemuck::pod_read_unaligned(input.take(size_of::<i128>())?));
            let (range, keys) = (bound()?..=bound()?, decode_at(input, depth + 1)?);
            return Ok(Expr::compare(Comparison { keys, range }));
        }
        ANY => Operator::Any,
        ALL => Operator::All,
        ODD => Operator::Odd,
        MINUS => Operator::Minus,
        BETWEEN => Operator::Between {
            min: input.number_to(u32::MAX.into())? as u32,
            max: input.number_to(u32::MAX.into())? as u32,
        },
        _ => return Err(Malformed),
    };
    let inputs = (0..input.count()?).map(|_| decode_at(input, depth + 1));
    Ok(Expr::combine(
        operator,
        inputs.collect::<Decoded<Vec<_>>>()?,
    ))
}
