//! Many requests in three flat vectors, so that a long pipeline costs no allocation for each.

use std::ops::{Index, Range};

/// Where an argument lies in [`Requests::bytes`]. The limits keep that buffer below 4 GiB.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    pub fn new(range: Range<usize>) -> Self {
        Self {
            start: range.start as u32,
            len: range.len() as u32,
        }
    }

    pub fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..][..self.len as usize]
    }
}

/// A sequence of requests, none of them empty.
#[derive(Default)]
pub struct Requests {
    pub(super) bytes: Vec<u8>,
    pub(super) spans: Vec<Span>,
    /// For each request, the index in `spans` after its last argument.
    pub(super) ends: Vec<usize>,
}

impl Requests {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, index: usize) -> Args<'_> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Args {
            bytes: &self.bytes,
            spans: &self.spans[start..self.ends[index]],
        }
    }

    pub fn iter_from(&self, first: usize) -> impl Iterator<Item = Args<'_>> {
        (first..self.len()).map(|index| self.get(index))
    }

    pub fn push(&mut self, request: Args<'_>) {
        request.iter().for_each(|word| self.push_word(word));
        self.end_request();
    }

    /// Adds to a request that is complete only with [`Requests::end_request`].
    pub fn push_word(&mut self, word: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(word);
        self.spans.push(Span::new(start..self.bytes.len()));
    }

    pub fn end_request(&mut self) {
        self.ends.push(self.spans.len());
    }

    #[cfg(feature = "lua")]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
        self.ends.clear();
    }

    /// What [`Requests::push`] adds to [`Requests::memory_bytes`].
    pub fn cost_of(request: Args<'_>) -> usize {
        let bytes: usize = request.iter().map(<[u8]>::len).sum();
        bytes + size_of_val(request.spans) + size_of::<usize>()
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.spans) + size_of_val(&*self.ends)
    }
}

/// The arguments of one request. The first is the command's name.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Args<'a> {
    pub fn len(self) -> usize {
        self.spans.len()
    }

    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| span.of(self.bytes))
    }

    /// The request that follows the first `words`.
    pub fn skip(self, words: usize) -> Self {
        let spans = &self.spans[words..];
        Self { spans, ..self }
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        self.iter_from(0)
    }

    pub fn iter_from(self, first: usize) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        (self.spans[first..].iter()).map(move |span| span.of(self.bytes))
    }
}

impl Index<usize> for Args<'_> {
    type Output = [u8];

    fn index(&self, index: usize) -> &[u8] {
        self.spans[index].of(self.bytes)
    }
}
