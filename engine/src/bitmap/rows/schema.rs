//! Which columns of a key are texts. Its entry keeps this, so that a write can be checked against
//! all of the key's chunks without reading any.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::RowChunk;
use crate::base::codec::{Decoded, Decoder, Encode, Malformed};
use crate::base::error::check_limit;
use crate::{Error, Result};

pub const MAX_COLUMNS: u64 = 1024;
const MAX_NAME_BYTES: u64 = 1024;

/// Whether each column is text. An entry of another kind has none, at the cost of one word.
#[derive(Clone, Debug, Default)]
pub struct Schema(Option<Arc<BTreeMap<Box<str>, bool>>>);

impl Schema {
    /// Takes in the columns of a chunk, or refuses one that has changed its type.
    pub fn admit(&mut self, chunk: &RowChunk) -> Result<()> {
        for (name, column) in chunk.columns() {
            let known = self.0.get_or_insert_default();
            if let Some(is_text) = known.get(name) {
                check_same(name, *is_text, column.is_text())?;
                continue;
            }
            check_limit("a column's name in bytes", name.len(), MAX_NAME_BYTES)?;
            check_limit("the number of columns", known.len() + 1, MAX_COLUMNS)?;
            Arc::make_mut(known).insert(name.into(), column.is_text());
        }
        Ok(())
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_number(self.0.as_ref().map_or(0, |known| known.len() as u64));
        for (name, is_text) in self.0.iter().flat_map(|known| known.iter()) {
            out.put_bytes(name.as_bytes());
            out.push((*is_text).into());
        }
    }

    pub fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        let columns = (0..input.count()?).map(|_| Ok((decode_name(input)?, input.byte()? != 0)));
        Ok(Self(Some(Arc::new(columns.collect::<Decoded<_>>()?))))
    }
}

pub fn decode_name(input: &mut Decoder<'_>) -> Decoded<Box<str>> {
    (str::from_utf8(input.bytes()?).map(Box::from)).map_err(|_| Malformed)
}

pub fn check_same(name: &str, was_text: bool, is_text: bool) -> Result<()> {
    if was_text == is_text {
        return Ok(());
    }
    let kind = |is_text| if is_text { "texts" } else { "integers" };
    let (old, new) = (kind(was_text), kind(is_text));
    Err(Error::invalid(format!(
        "the column {name:?} holds {old}, so it cannot take {new}"
    )))
}
