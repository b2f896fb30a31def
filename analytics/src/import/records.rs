//! Short byte strings, end to end in one buffer.

/// Each is its length as a little-endian `u16`, then its bytes.
#[derive(Default)]
pub(super) struct Records(pub Vec<u8>);

impl Records {
    /// Adds the record that `write` appends. The limits on ids and segments keep it under 64 KiB.
    #[inline]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.0.len();
        self.0.extend([0; 2]);
        write(&mut self.0);
        let length = u16::try_from(self.0.len() - start - 2).expect("a record is short");
        self.0[start..start + 2].copy_from_slice(&length.to_le_bytes());
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            rest = after;
            rest.split_off(..usize::from(u16::from_le_bytes(*length)))
        })
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}
