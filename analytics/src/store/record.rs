//! Small hidden records, kept as the bytes of a key.

use bitshelf::{Key, Transaction, View};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// The first byte of every record.
const VERSION: u8 = 1;
pub const HEADER_BYTES: u64 = 1;

pub fn unreadable(key: &Key, problem: impl ToString) -> Error {
    Error::Record {
        key: key.to_string(),
        problem: problem.to_string(),
    }
}

pub fn read_bytes(view: &View, key: &Key) -> Result<Option<Vec<u8>>> {
    let mut record = view.bitmap(key)?;
    let Some(info) = record.info() else {
        return Ok(None);
    };
    let mut bytes = vec![0; info.byte_len as usize];
    record.read_bytes(0, &mut bytes)?;
    match bytes.split_first() {
        Some((&VERSION, body)) => Ok(Some(body.to_vec())),
        _ => Err(unreadable(key, "a newer version of bitshelf wrote it")),
    }
}

pub fn write_bytes(tx: &mut Transaction, key: &Key, body: &[u8]) -> Result<()> {
    tx.delete(key)?;
    tx.write_bytes(key, 0, &[&[VERSION], body].concat())?;
    Ok(())
}

pub fn read_json<T: DeserializeOwned>(view: &View, key: &Key) -> Result<Option<T>> {
    let parse = |body: Vec<u8>| serde_json::from_slice(&body).map_err(|e| unreadable(key, e));
    read_bytes(view, key)?.map(parse).transpose()
}

pub fn write_json(tx: &mut Transaction, key: &Key, value: &impl Serialize) -> Result<()> {
    let body = serde_json::to_vec(value).map_err(|e| unreadable(key, e))?;
    write_bytes(tx, key, &body)
}
