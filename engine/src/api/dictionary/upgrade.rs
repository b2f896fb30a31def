//! Creating the dictionary, and bringing that of an older format up to date.
//!
//! In formats 1 and 2 all cells are loose, and all ids are in the first level of the index of
//! hashes. That can be read as it is, so only a transaction that allots has to rearrange it.

use super::cells::{self, LOOSE};
use super::{Cells, Dictionary, IDS_PER_STEP, Index, SEED, key};
use crate::apply::Op;
use crate::bitmap::entry::Entry;
use crate::{Result, Transaction};

const SEED_BYTES: u64 = 8;

/// In a dictionary of today's layout, a byte follows the seed.
pub fn is_old(seed: &Entry) -> bool {
    seed.byte_len == SEED_BYTES
}

pub fn open_for_adding(tx: &mut Transaction) -> Result<Dictionary> {
    let dictionary = Dictionary::open(tx)?;
    if dictionary.exists && !dictionary.is_old {
        return Ok(dictionary);
    }
    if !dictionary.exists {
        tx.dictionary = None;
        tx.run(&key(SEED), Op::Bytes(0, &fastrand::u64(..).to_le_bytes()))?;
    }
    tx.run(&key(SEED), Op::Bytes(SEED_BYTES, &[1]))?;
    if dictionary.is_old {
        add_again(tx)?;
    }
    Dictionary::open(tx)
}

/// Empties the cells and the index, and adds each id again at the offset that it had.
fn add_again(tx: &mut Transaction) -> Result<()> {
    const STEP: usize = IDS_PER_STEP / 4;
    let (dictionary, mut old) = (Dictionary::open(tx)?, Cells::open(tx)?);
    tx.run(&key(LOOSE), Op::Delete)?;
    tx.run(&Index::Hashes.level(0), Op::Delete)?;
    for first in (0..dictionary.allotted).step_by(STEP) {
        let offsets = Vec::from_iter((first..dictionary.allotted).take(STEP));
        let step = offsets.iter().map(|offset| old.cell(*offset));
        cells::append(
            tx,
            step.collect::<Result<Vec<_>>>()?.into_iter(),
            offsets.len(),
        )?;
        let bits = dictionary.index_bits(&mut old, &offsets)?;
        for (index, bits) in Index::BOTH.into_iter().zip(bits) {
            index.add(tx, &bits)?;
        }
    }
    Ok(())
}
