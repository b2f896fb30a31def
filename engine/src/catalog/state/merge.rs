//! What a layer of changes says of a key, and several layers read as one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use crate::Key;
use crate::base::time::Millis;
use crate::bitmap::entry::{Due, Entry};

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub key: &'a [u8],
    pub body: Body<'a>,
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    /// It hides the key's entry in the layers below.
    Removed,
    Decoded(&'a Arc<Entry>),
    /// Encoded by this process, so never malformed.
    Encoded(&'a [u8]),
}

impl<'a> Body<'a> {
    pub fn encoded<'b>(self, room: &'b mut Vec<u8>) -> Option<&'b [u8]>
    where
        'a: 'b,
    {
        match self {
            Self::Removed => None,
            Self::Encoded(bytes) => Some(bytes),
            Self::Decoded(entry) => {
                room.clear();
                entry.encode(room);
                Some(room)
            }
        }
    }

    /// When the entry expires. `Millis::MAX` is never.
    pub fn expiry(self) -> Option<Millis> {
        match self {
            Self::Removed => None,
            Self::Decoded(entry) => Some(entry.expires_at.unwrap_or(Millis::MAX)),
            Self::Encoded(bytes) => Some(Due::of(bytes).expect(OWN_ENCODING).expiry),
        }
    }
}

const OWN_ENCODING: &str = "an entry decodes as it was encoded";

impl Row<'_> {
    #[inline]
    pub fn entry(self) -> Option<Arc<Entry>> {
        match self.body {
            Body::Removed => None,
            Body::Decoded(entry) => Some(entry.clone()),
            Body::Encoded(bytes) => {
                let entry = Key::decode(self.key).and_then(|key| Entry::decode(key, bytes));
                Some(Arc::new(entry.expect(OWN_ENCODING)))
            }
        }
    }
}

/// Rows in the order of their keys, one for each.
pub type Layer<'a> = Box<dyn Iterator<Item = Row<'a>> + 'a>;

/// Each key of `layers` in order, as the first layer that has it says.
pub fn merge<'a>(layers: impl IntoIterator<Item = Layer<'a>>) -> impl Iterator<Item = Row<'a>> {
    let (mut rests, mut heads) = (Vec::new(), BinaryHeap::new());
    for mut layer in layers {
        if let Some(Row { key, body }) = layer.next() {
            heads.push(Reverse((key, rests.len())));
            rests.push((body, layer));
        }
    }
    let mut last = None;
    std::iter::from_fn(move || {
        loop {
            let mut head = heads.peek_mut()?;
            let Reverse((key, index)) = *head;
            let (body, layer) = &mut rests[index];
            let row = Row { key, body: *body };
            match layer.next() {
                Some(next) => (head.0.0, *body) = (next.key, next.body),
                None => drop(PeekMut::pop(head)),
            }
            if last.replace(key) != Some(key) {
                return Some(row);
            }
        }
    })
}
