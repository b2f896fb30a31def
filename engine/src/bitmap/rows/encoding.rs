//! A chunk of rows as bytes. docs/format.md has the layout.

use super::column::PackedColumn;
use super::schema::decode_name;
use super::{MAX_ROWS, RowChunk, RowColumn, RowMask};
use crate::base::codec::{Decoded, Decoder, Encode, ensure};
use crate::bitmap::chunk::Chunk;

impl RowChunk {
    /// `members` encodes the chunk of members.
    pub(crate) fn encode(&self, members: impl FnOnce(&Chunk, &mut Vec<u8>), out: &mut Vec<u8>) {
        let (own, mut encoded) = (&*self.0, Vec::new());
        members(&own.members, &mut encoded);
        out.reserve(self.bytes());
        out.put_bytes(&encoded);
        out.put_number(self.len() as u64);
        if own.members.count() < self.len() as u64 {
            own.starts.encode(self.len(), out);
        }
        own.times.encode(out);
        out.put_number(own.columns.len() as u64);
        for (name, column) in &own.columns {
            out.put_bytes(name.as_bytes());
            column.encode(out);
        }
    }

    /// `members` decodes the chunk of members.
    pub(crate) fn decode(
        bytes: &[u8],
        members: impl FnOnce(&[u8]) -> Decoded<Chunk>,
    ) -> Decoded<Self> {
        let mut input = Decoder(bytes);
        let members = members(input.bytes()?)?;
        let len = input.number_to(MAX_ROWS as u64)? as usize;
        let starts = match members.count() < len as u64 {
            true => RowMask::decode(&mut input, len)?,
            false => RowMask::of_range(len, 0..len),
        };
        ensure(starts.count() == members.count() && starts.contains(0))?;
        let times = PackedColumn::decode(&mut input, len)?;
        let mut columns = Vec::new();
        for _ in 0..input.count()? {
            let name = decode_name(&mut input)?;
            columns.push((name, PackedColumn::decode(&mut input, len)?));
        }
        let is_in_order = columns.is_sorted_by(|a, b| a.0 < b.0);
        ensure(is_in_order && !RowColumn(&times).is_text() && input.is_done())?;
        Ok(Self::new(members, starts, times, columns))
    }
}
