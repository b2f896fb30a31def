//! What a replica asks, and what a feed answers. docs/format.md has the layout.

use super::Lineage;
use crate::base::BlobId;
use crate::base::codec::{Decoded, Decoder, Encode, Malformed};
use crate::blobs::Fingerprint;
use crate::{Error, Result};

/// The first byte of every request.
const PROTOCOL: u8 = 1;

/// Carries a request to a feed, and returns its answer.
pub type Link<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Vec<u8>>;

pub enum Request {
    /// Starts afresh, for a copy with these sources. The answer is a [`Greeting`].
    Hello(Lineage),
    /// The answer is the [`News`] since the last.
    News,
    /// Lists some blobs of the last root sent, from this id on. An empty list is the end.
    List(BlobId),
    /// Asks for blobs, by ascending id. The answer holds at least the first.
    Fetch(Vec<BlobId>),
}

pub struct Greeting {
    pub format: u32,
    pub database_id: u64,
    pub is_related: bool,
    /// Whether the source has had the copy's state.
    pub continues: bool,
}

pub struct News<'a> {
    /// An encoded root that replaces all that was sent before. It is empty if there is none.
    pub root: &'a [u8],
    /// The commits since that root, or else since the last news.
    pub commits: &'a [u8],
}

/// Reports a message that cannot be decoded.
pub fn garbled(_: Malformed) -> Error {
    Error::invalid("the other side's message is garbled, or of another version of bitshelf")
}

impl Request {
    pub fn send(&self, link: Link<'_>) -> Result<Vec<u8>> {
        let mut out = vec![PROTOCOL];
        match self {
            Self::Hello(Lineage {
                version,
                databases,
                epochs: (count, number),
            }) => {
                out.push(0);
                for number in [*version, *count, (*number).into()] {
                    out.put_number(number);
                }
                out.extend(encode_pairs(databases.iter().copied()));
            }
            Self::News => out.push(1),
            Self::List(first) => {
                out.push(2);
                out.put_number(*first);
            }
            Self::Fetch(ids) => {
                out.push(3);
                out.put_offsets(ids);
            }
        }
        link(&out)
    }

    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut input = Decoder(bytes);
        Ok(match input.take(2)? {
            [PROTOCOL, 0] => Self::Hello(Lineage {
                version: input.number()?,
                epochs: (input.number()?, input.number()? as u32),
                databases: decode_pairs(input.0)?,
            }),
            [PROTOCOL, 1] => Self::News,
            [PROTOCOL, 2] => Self::List(input.number()?),
            [PROTOCOL, 3] => Self::Fetch(input.offsets()?),
            _ => return Err(Malformed),
        })
    }
}

impl Greeting {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_number(self.format.into());
        out.put_number(self.database_id);
        out.extend([self.is_related, self.continues].map(u8::from));
        out
    }

    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut input = Decoder(bytes);
        Ok(Self {
            format: input.number_to(u32::MAX.into())? as u32,
            database_id: input.number()?,
            is_related: input.byte()? != 0,
            continues: input.byte()? != 0,
        })
    }
}

impl<'a> News<'a> {
    /// The commits are to be added to this.
    pub fn start(root: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_bytes(root);
        out
    }

    pub fn decode(bytes: &'a [u8]) -> Decoded<Self> {
        let mut input = Decoder(bytes);
        let root = input.bytes()?;
        let commits = input.0;
        while !input.is_done() {
            input.bytes()?;
        }
        Ok(Self { root, commits })
    }
}

pub fn encode_list(blobs: &[Fingerprint]) -> Vec<u8> {
    encode_pairs(blobs.iter().map(|blob| (blob.id, blob.digest)))
}

pub fn decode_list(bytes: &[u8]) -> Decoded<impl Iterator<Item = Fingerprint> + use<>> {
    let pairs = decode_pairs(bytes)?.into_iter();
    Ok(pairs.map(|(id, digest)| Fingerprint { id, digest }))
}

fn encode_pairs(pairs: impl Iterator<Item = (u64, u64)>) -> Vec<u8> {
    let mut out = Vec::new();
    for number in pairs.flat_map(<[_; 2]>::from) {
        out.put_number(number);
    }
    out
}

fn decode_pairs(bytes: &[u8]) -> Decoded<Vec<(u64, u64)>> {
    let (mut input, mut pairs) = (Decoder(bytes), Vec::new());
    while !input.is_done() {
        pairs.push((input.number()?, input.number()?));
    }
    Ok(pairs)
}
