//! Finds the values that any two of many arrays share, in time that follows the number of values
//! and of matches. Comparing pairs would take time for each pair, match or not.

use fearless_simd::prelude::*;
use fearless_simd::u16x32;

use super::array::prefetch_next;
use super::simd::vectorized;

/// Values are numbered from 1, through all inputs. This number is none.
const NONE: u16 = 0;
const BLOCK: usize = 32;

#[derive(Default)]
pub struct Join {
    /// By value: the number it last had.
    latest: Vec<u16>,
    /// By number: the input, and the number that the value had before.
    inputs: Vec<u16>,
    earlier: Vec<u16>,
    /// An input, and the number that one of its values had in an earlier input.
    matches: Vec<[u16; 2]>,
}

impl Join {
    /// The most values, and the most inputs.
    pub const MAX_LEN: usize = u16::MAX as usize;

    /// Gives `(a, b)`, with `a < b`, once for each value in both `arrays[a]` and `arrays[b]`,
    /// unless that would be more than `limit` times in all.
    pub fn run(
        &mut self,
        arrays: &[&[u16]],
        limit: usize,
    ) -> Option<impl Iterator<Item = (usize, usize)> + use<'_>> {
        self.link(arrays);
        let (mut done, mut len) = (0, self.list_linked());
        // Each round follows the last one's matches to the input before.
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

    /// Links each value to the same in the last input before that has it.
    fn link(&mut self, arrays: &[&[u16]]) {
        let total: usize = arrays.iter().map(|values| values.len()).sum();
        assert!(total.max(arrays.len()) <= Self::MAX_LEN);
        let highest = arrays.iter().filter_map(|values| values.last()).max();
        let extent = highest.map_or(0, |value| usize::from(*value) + 1);
        self.latest.resize(self.latest.len().max(extent), NONE);
        self.earlier.clear();
        self.earlier
            .resize((total + 1).next_multiple_of(BLOCK), NONE);
        self.inputs.clear();
        self.inputs.push(0);

        let latest = &mut self.latest[..extent];
        for (input, values) in arrays.iter().enumerate() {
            prefetch_next(values);
            let first = self.inputs.len();
            self.inputs.resize(first + values.len(), input as u16);
            let numbered = self.earlier[first..].iter_mut().zip(first..);
            for (value, (earlier, number)) in values.iter().zip(numbered) {
                *earlier = std::mem::replace(&mut latest[usize::from(*value)], number as u16);
            }
        }
        if total * 16 > extent {
            latest.fill(NONE);
        } else {
            for value in arrays.iter().copied().flatten() {
                latest[usize::from(*value)] = NONE;
            }
        }
    }

    /// Lists the values that have a link, and counts them.
    fn list_linked(&mut self) -> usize {
        self.matches
            .resize(self.matches.len().max(self.inputs.len()), [0; 2]);
        let (matches, inputs, mut len) = (&mut self.matches[..], &self.inputs[..], 0);
        let blocks = (0..)
            .step_by(BLOCK)
            .zip(self.earlier.as_chunks::<BLOCK>().0);
        vectorized!(simd => for (first, block) in blocks {
            let mut linked = !(u16x32::load_array_ref(simd, block).simd_eq(NONE).to_bitmask() as u32);
            while linked != 0 {
                let at = linked.trailing_zeros() as usize;
                matches[len] = [inputs[first + at], block[at]];
                (len, linked) = (len + 1, linked & (linked - 1));
            }
        });
        len
    }
}
