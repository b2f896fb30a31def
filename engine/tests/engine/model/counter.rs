//! Packed counters, one bit at a time and in 128-bit arithmetic.

use std::collections::BTreeSet;

use bitshelf::{Field, Overflow};

use super::Terrain;

#[derive(Clone, Copy, Debug)]
pub struct Counter {
    pub bits: u8,
    signed: bool,
    pub overflow: Overflow,
}

impl Counter {
    pub fn random(terrain: &mut Terrain) -> Self {
        let signed = terrain.rng.bool();
        let widest = 63 + u8::from(signed);
        let bits = [1, 6, 8, widest, terrain.rng.u8(1..=widest)][terrain.rng.usize(..5)];
        let overflow = [Overflow::Wrap, Overflow::Saturate, Overflow::Fail][terrain.rng.usize(..3)];
        Self {
            bits,
            signed,
            overflow,
        }
    }

    pub fn field(self) -> Field {
        match self.signed {
            true => Field::signed(self.bits.into()).unwrap(),
            false => Field::unsigned(self.bits.into()).unwrap(),
        }
    }

    /// A bit offset at which the counter fits.
    pub fn place(self, terrain: &mut Terrain) -> u64 {
        terrain
            .offset()
            .saturating_sub(terrain.rng.u64(..8))
            .min(u64::MAX - self.last_bit())
    }

    pub fn last_bit(self) -> u64 {
        u64::from(self.bits) - 1
    }

    pub fn amount(self, terrain: &mut Terrain) -> i64 {
        match terrain.rng.u8(..4) {
            0 => terrain.rng.i64(-2..=2),
            1 => [i64::MIN, i64::MAX, self.max() as i64, self.min() as i64][terrain.rng.usize(..4)],
            _ => terrain.rng.i64(..) >> (64 - self.bits),
        }
    }

    pub fn read(self, set: &BTreeSet<u64>, at: u64) -> i64 {
        let ones = set.range(at..=at + self.last_bit());
        let raw: i128 = ones
            .map(|offset| 1 << (at + self.last_bit() - offset))
            .sum();
        self.wrap(raw) as i64
    }

    /// What the overflow rule makes of `value`.
    pub fn fit(self, value: i128) -> Option<i64> {
        match self.overflow {
            _ if (self.min()..=self.max()).contains(&value) => Some(value as i64),
            Overflow::Wrap => Some(self.wrap(value) as i64),
            Overflow::Saturate => Some(value.clamp(self.min(), self.max()) as i64),
            Overflow::Fail => None,
        }
    }

    pub fn write(self, set: &mut BTreeSet<u64>, at: u64, value: i64) {
        for bit in 0..=self.last_bit() {
            match value >> (self.last_bit() - bit) & 1 {
                1 => set.insert(at + bit),
                _ => set.remove(&(at + bit)),
            };
        }
    }

    fn min(self) -> i128 {
        if self.signed {
            -(1 << (self.bits - 1))
        } else {
            0
        }
    }

    fn max(self) -> i128 {
        self.min() + (1 << self.bits) - 1
    }

    fn wrap(self, value: i128) -> i128 {
        (value - self.min()).rem_euclid(1 << self.bits) + self.min()
    }
}
