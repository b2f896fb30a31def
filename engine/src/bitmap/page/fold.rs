//! Kernels that read many bitsets side by side.

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use super::Change;
use super::bits::LINE_WORDS;
use super::simd::{prefetch, vectorized};
use super::words::zeros;

/// How many inputs one pass reads side by side. Reading one input at a time reaches only half of
/// the memory bandwidth.
pub const STREAMS: usize = 8;
/// How far ahead of a stream to ask for memory.
pub const LINES_AHEAD: usize = 16;

/// Applies `change` to the bits of each input in `out`.
pub fn paint(inputs: &[&[u64]], out: &mut [u64], change: Change) {
    vectorized!(simd => match change {
        Change::Set => fold(simd, inputs, out, zeros(), #[inline(always)] |out, input| out | input),
        Change::Clear => fold(simd, inputs, out, zeros(), #[inline(always)] |out, input| out & !input),
        Change::Flip => fold(simd, inputs, out, zeros(), #[inline(always)] |out, input| out ^ input),
    });
}

/// Keeps the bits of `out` that every input has. No input may be shorter than `out`.
pub fn keep(inputs: &[&[u64]], out: &mut [u64]) {
    let Some(again) = inputs.first() else { return };
    vectorized!(simd => fold(simd, inputs, out, again, #[inline(always)] |out, input| out & input));
}

/// The count of the union or the intersection of up to [`STREAMS`] inputs of one length.
pub fn count_combined(inputs: &[&[u64]], union: bool) -> u64 {
    vectorized!(simd => match union {
        true => count_folded(simd, inputs, #[inline(always)] |a, b| a | b),
        false => count_folded(simd, inputs, #[inline(always)] |a, b| a & b),
    })
}

/// A group that is not full repeats one of its inputs, so `step` must be an operation on which that
/// has no effect, such as AND or OR.
#[inline(always)]
fn count_folded<S: Simd>(
    simd: S,
    inputs: &[&[u64]],
    step: impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
) -> u64 {
    match inputs.len() {
        1 | 2 => count_streams::<S, 2>(simd, inputs, step),
        3 | 4 => count_streams::<S, 4>(simd, inputs, step),
        _ => count_streams::<S, STREAMS>(simd, inputs, step),
    }
}

#[inline(always)]
fn count_streams<S: Simd, const N: usize>(
    simd: S,
    inputs: &[&[u64]],
    step: impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
) -> u64 {
    let lines = inputs[0].len() / LINE_WORDS;
    let streams = streams::<N>(inputs, inputs[0], lines);
    let mut sums = u64x8::splat(simd, 0);
    for index in 0..lines {
        let mut folded = load::<S, N>(simd, streams[0], index);
        for stream in &streams[1..] {
            folded = step(folded, load::<S, N>(simd, stream, index));
        }
        sums += folded.count_ones();
    }
    sums.reduce_sum()
}

/// `neutral` is an input that makes no difference, to fill up a group with.
#[inline(always)]
fn fold<S: Simd>(
    simd: S,
    inputs: &[&[u64]],
    out: &mut [u64],
    neutral: &[u64],
    step: impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
) {
    for group in inputs.chunks(STREAMS) {
        let shared = group
            .iter()
            .map(|input| input.len())
            .fold(out.len(), usize::min);
        let (head, tail) = out.split_at_mut(shared);
        match group.len() {
            1 | 2 => fold_streams::<S, 2>(simd, group, head, neutral, &step),
            3 | 4 => fold_streams::<S, 4>(simd, group, head, neutral, &step),
            _ => fold_streams::<S, STREAMS>(simd, group, head, neutral, &step),
        }
        for input in group {
            let len = tail.len().min(input.len() - shared);
            fold_streams::<S, 1>(simd, &[&input[shared..]], &mut tail[..len], neutral, &step);
        }
    }
}

/// With a constant number of streams, each has a load instruction of its own, whose stride the
/// prefetcher learns. That is half again as fast as a loop over the inputs.
#[inline(always)]
fn fold_streams<S: Simd, const N: usize>(
    simd: S,
    inputs: &[&[u64]],
    out: &mut [u64],
    neutral: &[u64],
    step: &impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
) {
    let out = out.as_chunks_mut::<LINE_WORDS>().0;
    let streams = streams::<N>(inputs, neutral, out.len());
    for (index, line) in out.iter_mut().enumerate() {
        let mut folded = u64x8::load_array_ref(simd, line);
        for stream in streams {
            folded = step(folded, load::<S, N>(simd, stream, index));
        }
        folded.store_array(line);
    }
}

/// The first `lines` of each input, and of `neutral` in the places left over.
#[inline(always)]
fn streams<'a, const N: usize>(
    inputs: &[&'a [u64]],
    neutral: &'a [u64],
    lines: usize,
) -> [&'a [[u64; LINE_WORDS]]; N] {
    let mut streams = [&[][..]; N];
    for (index, stream) in streams.iter_mut().enumerate() {
        *stream = &inputs.get(index).unwrap_or(&neutral).as_chunks().0[..lines];
    }
    streams
}

#[inline(always)]
fn load<S: Simd, const N: usize>(simd: S, stream: &[[u64; LINE_WORDS]], index: usize) -> u64x8<S> {
    // Near the end of the page, this asks for the start of the chunk's next page. That is wanted:
    // it arrives while the walker gets ready for that page.
    // Few streams have to look further ahead to keep as much memory on its way.
    let ahead = LINES_AHEAD * STREAMS / N.max(2);
    prefetch(stream.as_ptr().wrapping_add(index + ahead));
    u64x8::load_array_ref(simd, &stream[index])
}
