//! The unit of a segment: a 16-byte header, a payload, and padding to a multiple of 8 bytes.
//!
//! | Bytes  | Holds |
//! |--------|-------|
//! | 0..4   | kind in the top two bits, payload length in the rest |
//! | 4..8   | how far the segment had been synced when the frame was written |
//! | 8..12  | CRC-32 of the payload |
//! | 12..16 | CRC-32 of the segment's salt, the frame's offset and bytes 0..12 |

pub const HEADER_LEN: usize = 16;
pub const ALIGNMENT: usize = 8;
const KIND_SHIFT: u32 = 30;
pub const MAX_PAYLOAD: usize = (1 << KIND_SHIFT) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Record = 1,
    /// The end of the log so far, written again after each sync as evidence of it. The next frame
    /// overwrites it.
    Mark = 2,
    /// The log goes on in the next segment, which exists.
    Next = 3,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub kind: Kind,
    pub payload_len: usize,
    pub synced: u32,
    pub payload_crc: u32,
}

impl Header {
    pub fn new(kind: Kind, payload: &[u8], synced: u32) -> Self {
        Self {
            kind,
            payload_len: payload.len(),
            synced,
            payload_crc: crc32fast::hash(payload),
        }
    }

    pub fn encode(&self, salt: u32, offset: u32) -> [u8; HEADER_LEN] {
        let kind_and_len = (self.kind as u32) << KIND_SHIFT | self.payload_len as u32;
        let mut bytes = [0; HEADER_LEN];
        bytes[0..4].copy_from_slice(&kind_and_len.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.synced.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.payload_crc.to_le_bytes());
        let crc = header_crc(&bytes, salt, offset);
        bytes[12..].copy_from_slice(&crc.to_le_bytes());
        bytes
    }

    /// The header at the start of `bytes`, if this segment's writer put one at this offset.
    #[inline]
    pub fn decode(bytes: &[u8], salt: u32, offset: u32) -> Option<Self> {
        let bytes: &[u8; HEADER_LEN] = bytes.first_chunk()?;
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        // Recovery tries every place in a segment's unused rest. This turns down nearly all at once.
        let synced = Some(word(1)).filter(|synced| *synced <= offset)?;
        let kind = match word(0) >> KIND_SHIFT {
            1 => Kind::Record,
            2 => Kind::Mark,
            3 => Kind::Next,
            _ => return None,
        };
        (word(3) == header_crc(bytes, salt, offset)).then(|| Self {
            kind,
            payload_len: word(0) as usize & MAX_PAYLOAD,
            synced,
            payload_crc: word(2),
        })
    }

    /// The payload of the frame at the start of `bytes`, if it is whole.
    pub fn payload<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let frame = bytes.get(..frame_len(self.payload_len))?;
        let payload = &frame[HEADER_LEN..][..self.payload_len];
        (crc32fast::hash(payload) == self.payload_crc).then_some(payload)
    }
}

pub fn frame_len(payload_len: usize) -> usize {
    HEADER_LEN + payload_len.next_multiple_of(ALIGNMENT)
}

fn header_crc(header: &[u8; HEADER_LEN], salt: u32, offset: u32) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(&offset.to_le_bytes());
    hasher.update(&header[..12]);
    hasher.finalize()
}
