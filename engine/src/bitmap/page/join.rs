//! Finds the suffixes that any two of many arrays share, in time that follows the number of
//! suffixes and of matches. Comparing pairs would take time for each pair, match or not.
//!
//! The elements of all arrays are numbered in turn. Each is linked to the last earlier element with
//! the same suffix, so following the links from an element gives all its matches.

use fearless_simd::prelude::*;
use fearless_simd::u16x32;

use super::array::prefetch_next;
use super::simd::vectorized;

/// Elements are numbered from 1, so this number stands for no element.
const NONE: u16 = 0;
const GROUP: usize = 32;

#[derive(Default)]
pub struct Join {
    /// For each suffix, the last element so far that has it.
    latest: Vec<u16>,
    /// For each element, the input that it is in, and the last earlier element with its suffix.
    inputs: Vec<u16>,
    earlier: Vec<u16>,
    /// Each match is an input, and an element of an earlier input with which it shares a suffix.
    matches: Vec<[u16; 2]>,
}

impl Join {
    /// The most suffixes, and the most inputs.
    pub const MAX_LEN: usize = u16::MAX as usize;

    /// Gives `(a, b)`, with `a < b`, once for each suffix in both `arrays[a]` and `arrays[b]`,
    /// unless that would be more than `limit` times in all.
    pub fn run(
        &mut self,
        arrays: &[&[u16]],
        limit: usize,
    ) -> Option<impl Iterator<Item = (usize, usize)> + use<'_>> {
        self.link(arrays);
        let (mut done, mut len) = (0, self.list_linked());
        // If the element of a match has a link of its own, that gives another match. Each round
        // follows those links for the matches that the round before found.
        while done < len {
            if len > limit {
                return None;
            }
            self.matches
                .resize(self.matches.len().max(2 * len - done), [0; 2]);
            let (known, room) = self.matches.split_at_mut(len);
            let mut added = 0;
            for [input, number] in &known[done..] {
                let earlier = self.earlier[usize::from(*number)];
                room[added] = [*input, earlier];
                added += usize::from(earlier != NONE);
            }
            (done, len) = (len, len + added);
        }
        let inputs = &self.inputs[..];
        let pair =
            |[input, number]: &[u16; 2]| (inputs[usize::from(*number)].into(), (*input).into());
        Some(self.matches[..len].iter().map(pair))
    }

    /// Links each element to the last earlier one with the same suffix.
    fn link(&mut self, arrays: &[&[u16]]) {
        let total: usize = arrays.iter().map(|suffixes| suffixes.len()).sum();
        assert!(total.max(arrays.len()) <= Self::MAX_LEN);
        let highest = arrays.iter().filter_map(|suffixes| suffixes.last()).max();
        let extent = highest.map_or(0, |suffix| usize::from(*suffix) + 1);
        self.latest.resize(self.latest.len().max(extent), NONE);
        self.earlier.clear();
        self.earlier
            .resize((total + 1).next_multiple_of(GROUP), NONE);
        self.inputs.clear();
        self.inputs.push(0);

        let latest = &mut self.latest[..extent];
        for (input, suffixes) in arrays.iter().enumerate() {
            prefetch_next(suffixes);
            let first = self.inputs.len();
            self.inputs.resize(first + suffixes.len(), input as u16);
            let numbered = self.earlier[first..].iter_mut().zip(first..);
            for (suffix, (earlier, number)) in suffixes.iter().zip(numbered) {
                *earlier = std::mem::replace(&mut latest[usize::from(*suffix)], number as u16);
            }
        }
        if total * 16 > extent {
            latest.fill(NONE);
        } else {
            for suffix in arrays.iter().copied().flatten() {
                latest[usize::from(*suffix)] = NONE;
            }
        }
    }

    /// Makes a match of each element that has a link, and returns how many there are.
    fn list_linked(&mut self) -> usize {
        self.matches
            .resize(self.matches.len().max(self.inputs.len()), [0; 2]);
        let (matches, inputs, mut len) = (&mut self.matches[..], &self.inputs[..], 0);
        let groups = (0..)
            .step_by(GROUP)
            .zip(self.earlier.as_chunks::<GROUP>().0);
        vectorized!(simd => for (first, group) in groups {
            let mut linked = !(u16x32::load_array_ref(simd, group).simd_eq(NONE).to_bitmask() as u32);
            while linked != 0 {
                let at = linked.trailing_zeros() as usize;
                matches[len] = [inputs[first + at], group[at]];
                (len, linked) = (len + 1, linked & (linked - 1));
            }
        });
        len
    }
}
