//! What has been seen of the wall clock, and how far it can be trusted.
//!
//! Hiding expired data can follow the clock at once, since that is undone when the clock is put
//! right. Destroying data cannot be undone. So a jump forward is doubted until it has held for a
//! day of further readings, and is forgotten if it is taken back. A machine that was switched off
//! looks the same as a jump, and so destroys its old data a day or two late.

use super::codec::{Decoded, Decoder, Encode};
use super::time::Millis;

/// Two readings this close are the ordinary passing of time.
const LONGEST_STEP: Millis = 10 * 60 * 1000;
/// How long a jump has to hold.
const PROBATION: Millis = 24 * 60 * 60 * 1000;
/// A smaller change is not worth a write.
const SLACK: Millis = 60 * 1000;

/// The default has seen no reading, so it doubts the whole of the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    last_reading: Millis,
    /// The sum of the jumps that are on probation, and the reading at which that began.
    on_probation: Millis,
    probation_start: Millis,
    /// The sum of the jumps since then, whose probation comes next.
    queued: Millis,
    /// The reading that showed the latest jump.
    last_jump: Millis,
}

impl Clock {
    /// A clock that trusts its first reading.
    pub fn starting_at(now: Millis) -> Self {
        Self {
            last_reading: now,
            ..Self::default()
        }
    }

    #[inline]
    pub fn read(&mut self, now: Millis) {
        let last = std::mem::replace(&mut self.last_reading, now);
        if now < last {
            let from_queued = self.queued.min(last - now);
            self.queued -= from_queued;
            self.on_probation = self.on_probation.saturating_sub(last - now - from_queued);
            self.probation_start = self.probation_start.min(now);
            self.last_jump = self.last_jump.min(now);
        } else if now - last > LONGEST_STEP {
            (self.queued, self.last_jump) = (self.queued.saturating_add(now - last), now);
        }
        if self.has_doubt()
            && (self.on_probation == 0 || now.saturating_sub(self.probation_start) >= PROBATION)
        {
            (self.on_probation, self.probation_start) = (std::mem::take(&mut self.queued), now);
        }
    }

    /// Takes the time from the reading `from` until `to` as having really passed, on the word of a
    /// clock that cannot jump. That says nothing if this clock has not come as far as `from`.
    pub fn vouch_for(&mut self, from: Millis, to: Millis) {
        if from.saturating_sub(self.last_reading) <= LONGEST_STEP {
            self.last_reading = self.last_reading.max(to);
        }
    }

    /// The time by which data may be destroyed: the last reading, less the doubted jumps.
    pub fn trusted(&self) -> Millis {
        self.last_reading.saturating_sub(self.doubt())
    }

    #[inline]
    pub fn has_doubt(&self) -> bool {
        self.doubt() > 0
    }

    /// Whether something that was last written at `written` is past `expiry` whatever becomes of
    /// the doubted jumps. It is if it lived out its time after the latest of them.
    pub fn has_surely_passed(&self, written: Millis, expiry: Millis) -> bool {
        expiry <= self.trusted()
            || (self.last_jump <= written && written < expiry && expiry <= self.last_reading)
    }

    /// Whether a jump has been seen, taken back or believed since `stored`. The next process must
    /// know that even if this one writes nothing else.
    #[inline]
    pub fn has_news_for(&self, stored: &Self) -> bool {
        self.on_probation.abs_diff(stored.on_probation) > SLACK
            || self.queued.abs_diff(stored.queued) > SLACK
    }

    /// Whether enough time has passed since `stored` to say so along with another write.
    #[inline]
    pub fn has_moved_from(&self, stored: &Self) -> bool {
        self.last_reading.abs_diff(stored.last_reading) > SLACK
    }

    fn doubt(&self) -> Millis {
        self.on_probation.saturating_add(self.queued)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        for number in [
            self.last_reading,
            self.on_probation,
            self.probation_start,
            self.queued,
            self.last_jump,
        ] {
            out.put_number(number);
        }
    }

    pub fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        Ok(Self {
            last_reading: input.number()?,
            on_probation: input.number()?,
            probation_start: input.number()?,
            queued: input.number()?,
            last_jump: input.number()?,
        })
    }
}
