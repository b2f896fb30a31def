//! What a database remembers apart from its keys.

use crate::base::clock::Clock;
use crate::base::codec::{Decoded, Decoder, Encode};
use crate::base::time::Millis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    pub clock: Clock,
    /// How many times a purge has been asked for, and how many of those requests have been met.
    pub purges_asked: u64,
    pub purges_done: u64,
    /// When the oldest request that has not been met was made.
    pub purge_asked_at: Millis,
}

impl Notes {
    pub fn owes_purge(&self) -> bool {
        self.purges_done < self.purges_asked
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        self.clock.encode(out);
        for number in [self.purges_asked, self.purges_done, self.purge_asked_at] {
            out.put_number(number);
        }
    }

    pub fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        Ok(Self {
            clock: Clock::decode(input)?,
            purges_asked: input.number_to(u64::MAX / 2)?,
            purges_done: input.number()?,
            purge_asked_at: input.number()?,
        })
    }
}
