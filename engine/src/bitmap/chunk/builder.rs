//! Cuts ascending pieces into chunks, choosing each chunk's form and each page's encoding.

use std::ops::Range;

use super::{Chunk, FEW_OFFSETS, Pages, Piece, SCATTERED, TARGET_BYTES};
use crate::bitmap::page::{Page, by_page, page_of};
use crate::bitmap::sorted::gallop;

#[derive(Debug)]
pub struct Builder {
    limit: usize,
    done: Vec<Chunk>,
    /// The chunk in the making is in one of these two.
    list: Vec<u64>,
    pages: Pages,
    suffixes: Vec<u16>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::with_limit(TARGET_BYTES)
    }
}

impl Builder {
    /// Ends each chunk at the first page border past `limit` bytes.
    pub fn with_limit(limit: usize) -> Self {
        Self {
            limit,
            done: Vec::new(),
            list: Vec::new(),
            pages: Pages::default(),
            suffixes: Vec::new(),
        }
    }

    /// Makes room for a copy of `pages` with `added` more offsets.
    pub fn expect(&mut self, pages: &Pages, added: usize) {
        self.pages.headers.reserve(pages.len());
        self.pages.words.reserve(pages.words.len());
        if !pages.suffixes.is_empty() {
            self.pages.suffixes.reserve(pages.suffixes.len() + added);
        }
    }

    pub fn push(&mut self, piece: Piece<'_>) {
        match piece {
            Piece::Page(number, page) => self.push_page(number, page),
            Piece::List(list) => self.push_list(list),
        }
    }

    fn push_chunk(&mut self, chunk: &Chunk) {
        match chunk {
            Chunk::List(list) => self.push_list(list),
            Chunk::Paged(pages) => self.copy_pages(pages, 0..pages.len()),
            Chunk::Values(values) => self.push_chunk(values.members()),
            Chunk::Rows(rows) => self.push_chunk(rows.members()),
        }
    }

    /// Joins the chunks of neighbouring stretches, merging small ones with their neighbours.
    pub fn join(mut stretches: Vec<Vec<Chunk>>) -> Vec<Chunk> {
        if stretches.len() <= 1 {
            return stretches.pop().unwrap_or_default();
        }
        let mut builder = Self::default();
        for chunk in stretches.into_iter().flatten() {
            if chunk.bytes() < builder.limit / 2 {
                builder.push_chunk(&chunk);
            } else {
                builder.cut();
                builder.done.push(chunk);
            }
        }
        builder.finish()
    }

    /// Appends pages as they are encoded.
    pub fn copy_pages(&mut self, source: &Pages, indices: Range<usize>) {
        for index in indices {
            self.list_to_pages();
            self.pages.push(source.headers[index], source.page(index));
            self.cut_if_full();
        }
    }

    pub fn has_full(&self) -> bool {
        !self.done.is_empty()
    }

    /// Hands over the chunks that are complete so far.
    pub fn take_full(&mut self) -> Vec<Chunk> {
        std::mem::take(&mut self.done)
    }

    pub fn finish(mut self) -> Vec<Chunk> {
        self.cut();
        self.done
    }

    fn push_page(&mut self, number: u64, page: Page<'_>) {
        let count = page.count();
        if count == 0 {
            return;
        }
        if self.stays_list(count as usize, 1) {
            page.append_offsets(number, &mut self.list);
        } else {
            self.list_to_pages();
            if self.pages.words.capacity() == 0 && count > 2048 && self.limit == TARGET_BYTES {
                self.pages.words.reserve(TARGET_BYTES / size_of::<u64>());
            }
            self.pages.push_best(number, count, page);
        }
        self.cut_if_full();
    }

    fn push_list(&mut self, mut list: &[u64]) {
        while !list.is_empty() {
            let room = (self.limit / size_of::<u64>()).saturating_sub(self.list.len());
            let last = page_of(list[room.clamp(1, list.len()) - 1]);
            let (part, rest) = list.split_at(gallop(list, |offset| page_of(*offset) <= last));
            let borders = part
                .windows(2)
                .filter(|pair| page_of(pair[0]) != page_of(pair[1]));
            if self.stays_list(part.len(), borders.count() + 1) {
                self.list.extend_from_slice(part);
                self.cut_if_full();
            } else {
                let mut suffixes = std::mem::take(&mut self.suffixes);
                for (number, offsets) in by_page(part) {
                    self.push_page(number, low_bits(offsets, &mut suffixes));
                }
                self.suffixes = suffixes;
            }
            list = rest;
        }
    }

    /// Whether that many more offsets, in that many pages, go to the list.
    fn stays_list(&self, offsets: usize, pages: usize) -> bool {
        self.pages.len() == 0
            && ((offsets as u64) < SCATTERED * pages as u64
                || self.list.len() + offsets <= FEW_OFFSETS)
    }

    fn list_to_pages(&mut self) {
        for (number, offsets) in by_page(&self.list) {
            let page = low_bits(offsets, &mut self.suffixes);
            self.pages.push_best(number, offsets.len() as u32, page);
        }
        self.list.clear();
    }

    fn cut_if_full(&mut self) {
        if self.pages.bytes() + size_of_val(self.list.as_slice()) >= self.limit {
            self.cut();
        }
    }

    fn cut(&mut self) {
        let mut pages = std::mem::take(&mut self.pages);
        if self.stays_list(pages.count() as usize, pages.len()) {
            for index in 0..pages.len() {
                pages
                    .page(index)
                    .append_offsets(pages.number(index), &mut self.list);
            }
        } else if pages.len() > 0 {
            pages.shrink();
            self.done.push(Chunk::Paged(pages));
        }
        if !self.list.is_empty() {
            self.list.shrink_to_fit();
            self.done.push(Chunk::List(std::mem::take(&mut self.list)));
        }
    }
}

fn low_bits<'a>(offsets: &[u64], suffixes: &'a mut Vec<u16>) -> Page<'a> {
    suffixes.clear();
    suffixes.extend(offsets.iter().map(|offset| *offset as u16));
    Page::Array(suffixes)
}
