//! A choice among some items, which filters and comparisons narrow.

use std::ops::RangeInclusive;

use super::Items;
use super::column::{BLOCK_ITEMS, Line};
use super::ranks::{self, ItemWriter};
use crate::bitmap::chunk::Piece;
use crate::bitmap::page::bits::{self, LINE_WORDS};
use crate::bitmap::page::{Change, PAGE_WORDS, Page, Run, Words};
use crate::bitmap::sorted::gallop;

/// Up to this many members are looked up in a filter as it is, without making it a bitset.
const FEW_MEMBERS: usize = 16;

/// A bit for each item. Every method takes the items that [`choose`](Self::choose) was last given.
#[derive(Debug, Default)]
pub struct Choice {
    /// From the start of the first item's block, and a line longer than it needs to be.
    mask: Words,
    // The rest is room that is reused from page to page.
    members: Words,
    words: Words,
    positions: Vec<u16>,
    offsets: Vec<u64>,
}

impl Items<'_> {
    fn first_block(&self) -> usize {
        self.range.start / BLOCK_ITEMS
    }

    /// The bit of the first item in a mask.
    fn first_bit(&self) -> usize {
        self.range.start % BLOCK_ITEMS
    }

    fn blocks(&self) -> usize {
        (self.first_bit() + self.range.len()).div_ceil(BLOCK_ITEMS)
    }

    /// Whether the bits of a mask are those of a page, as with dense values.
    fn is_whole_page(&self) -> bool {
        self.first_bit() == 0 && matches!(self.members, Piece::Page(_, Page::Runs([Run::FULL])))
    }
}

impl Choice {
    /// Chooses the items whose members are in `filter`, a piece of the same kind, or else all.
    pub fn choose(&mut self, items: &Items<'_>, filter: Option<Piece<'_>>) {
        let mut writer = ItemWriter {
            words: self.mask.reset((items.blocks() + 1) * LINE_WORDS, 0),
            item: items.first_bit(),
        };
        match (items.members, filter) {
            (_, None) => {
                let (start, end) = (items.first_bit(), items.first_bit() + items.range.len());
                writer.words[start / 64..end / 64].fill(u64::MAX);
                writer.words[end / 64] = !(u64::MAX << (end % 64));
                writer.words[start / 64] &= u64::MAX << (start % 64);
            }
            (_, Some(Piece::Page(_, filter))) if items.is_whole_page() => {
                filter.paint(&mut writer.words[..PAGE_WORDS], Change::Set);
            }
            (Piece::Page(_, members), Some(Piece::Page(_, filter))) => match members {
                Page::Array(members) if members.len() <= FEW_MEMBERS => {
                    writer.push_each(members, |member| filter.contains(member));
                }
                Page::Array(members) => {
                    let filter = as_bits(filter, &mut self.words);
                    writer.push_each(members, |member| bits::contains(filter, member));
                }
                _ => {
                    let members = as_bits(members, &mut self.members);
                    ranks::gather(members, as_bits(filter, &mut self.words), writer);
                }
            },
            (Piece::List(members), Some(Piece::List(mut filter))) => {
                writer.push_each(members, |member| {
                    filter = &filter[gallop(filter, |held| *held < member)..];
                    filter.first() == Some(&member)
                });
            }
            _ => unreachable!("the pieces of one frame are all pages or all lists"),
        }
    }

    /// Leaves out the items whose values are outside `range`.
    pub fn keep_within(&mut self, items: &Items<'_>, range: &RangeInclusive<i128>) {
        let mask: &mut [Line] = &mut self.mask.as_chunks_mut().0[..items.blocks()];
        items.column.keep_within(items.first_block(), range, mask);
    }

    pub fn contains(&self, items: &Items<'_>, item: usize) -> bool {
        let bit = item - items.first_block() * BLOCK_ITEMS;
        self.mask[bit / 64] >> (bit % 64) & 1 == 1
    }

    pub fn put(&mut self, items: &Items<'_>, item: usize, chosen: bool) {
        let bit = item - items.first_block() * BLOCK_ITEMS;
        let change = if chosen { Change::Set } else { Change::Clear };
        bits::paint_word(&mut self.mask[bit / 64], 1 << (bit % 64), change);
    }

    pub fn count(&self) -> u64 {
        bits::count(&self.mask)
    }

    pub fn sum(&self, items: &Items<'_>) -> i128 {
        let mask = &self.mask.as_chunks().0[..items.blocks()];
        items.column.sum(items.first_block(), mask)
    }

    /// Appends the values of the chosen items, in the order of their members.
    pub fn append_values(&self, items: &Items<'_>, out: &mut Vec<i64>) {
        items
            .column
            .append_chosen(items.first_block(), &self.mask, out);
    }

    /// The members of the chosen items.
    pub fn members(&mut self, items: &Items<'_>) -> Piece<'_> {
        let (mask, first) = (&*self.mask, items.first_bit());
        match items.members {
            Piece::List(members) => {
                self.offsets.clear();
                ranks::append_chosen(members, mask, first, &mut self.offsets);
                Piece::List(&self.offsets)
            }
            Piece::Page(number, _) if items.is_whole_page() => {
                Piece::Page(number, Page::Bits(&mask[..PAGE_WORDS]))
            }
            Piece::Page(number, Page::Array(members)) => {
                self.positions.clear();
                ranks::append_chosen(members, mask, first, &mut self.positions);
                Piece::Page(number, Page::Array(&self.positions))
            }
            Piece::Page(number, members) => {
                let members = as_bits(members, &mut self.members);
                ranks::scatter(members, mask, first, self.words.reset(members.len(), 0));
                Piece::Page(number, Page::Bits(&self.words))
            }
        }
    }
}

fn as_bits<'a>(page: Page<'a>, room: &'a mut Words) -> &'a [u64] {
    if let Page::Bits(words) = page {
        return words;
    }
    page.paint(room.reset(page.extent(), 0), Change::Set);
    room
}
