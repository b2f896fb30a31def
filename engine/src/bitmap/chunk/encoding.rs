//! A chunk as bytes. docs/format.md has the layout.

use std::sync::Arc;

use super::pages::{Encoding, Medium, PageHeader};
use super::{Chunk, Pages, pairs};
use crate::base::codec::{Decoded, Decoder, Encode, Malformed, ensure};
use crate::bitmap::page::{LAST_PAGE, PAGE_WORDS, Page, bits};
use crate::bitmap::rows::RowChunk;
use crate::bitmap::values::ValueChunk;

const LIST: u8 = 0;
pub(super) const PAGED: u8 = 1;
/// Like `PAGED`, with the gaps between suffixes in their place. zstd finds repeats in gaps, and
/// none in ascending numbers.
const PAGED_GAPS: u8 = 2;
const ZSTD: u8 = 3;
const VALUES: u8 = 4;
pub(super) const PAIRS: u8 = 5;
const ROWS: u8 = 6;

/// Bitsets hold few repeats, so higher levels only spend longer looking for them.
const ZSTD_LEVEL: i32 = 1;
/// Only a row of very long texts makes a larger chunk. The limit keeps a malformed one from taking
/// much memory.
const MAX_UNPACKED: u64 = 4 << 20;

impl Chunk {
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_as(PAGED, out);
    }

    /// Encodes with zstd, where that saves enough to be worth decoding.
    pub fn encode_cold(&self, out: &mut Vec<u8>) {
        let mut plain = Vec::new();
        self.encode_as(PAGED_GAPS, &mut plain);
        if plain.len() as u64 > MAX_UNPACKED {
            return self.encode(out);
        }
        match zstd::bulk::compress(&plain, ZSTD_LEVEL) {
            Ok(packed) if packed.len() < plain.len() - plain.len() / 16 => {
                out.push(ZSTD);
                out.put_number(plain.len() as u64);
                out.extend_from_slice(&packed);
            }
            _ => self.encode(out),
        }
    }

    fn encode_as(&self, paged_form: u8, out: &mut Vec<u8>) {
        let pages = match self {
            Self::List(list) if pairs::suits(list) => {
                out.push(PAIRS);
                return pairs::encode(list, out);
            }
            Self::List(list) => {
                out.push(LIST);
                return out.put_offsets(list);
            }
            Self::Paged(pages) => pages,
            Self::Values(values) => {
                out.push(VALUES);
                return values.encode(|members, out| members.encode_as(paged_form, out), out);
            }
            Self::Rows(rows) => {
                out.push(ROWS);
                return rows.encode(|members, out| members.encode_as(paged_form, out), out);
            }
        };
        let recoded = pages.recoded(Medium::Disk);
        let pages = recoded.as_ref().unwrap_or(pages);
        out.reserve(pages.bytes());
        out.push(paged_form);
        out.put_number(pages.len() as u64);
        let mut next = 0;
        for header in &pages.headers {
            out.put_number(header.number - next);
            out.put_number(u64::from(header.len) << 2 | header.encoding as u64);
            next = header.number + 1;
        }
        out.extend_from_slice(bytemuck::cast_slice(&pages.words));
        if paged_form == PAGED {
            out.extend_from_slice(bytemuck::cast_slice(&pages.suffixes));
        } else {
            let before = [0].iter().chain(&pages.suffixes);
            let gaps = pages
                .suffixes
                .iter()
                .zip(before)
                .map(|(suffix, before)| suffix.wrapping_sub(*before));
            out.extend(gaps.flat_map(u16::to_le_bytes));
        }
    }

    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        let Some(packed) = bytes.strip_prefix(&[ZSTD]) else {
            return Self::decode_plain(bytes);
        };
        let mut packed = Decoder(packed);
        let len = packed.number_to(MAX_UNPACKED)? as usize;
        Self::decode_plain(&zstd::bulk::decompress(packed.0, len).map_err(|_| Malformed)?)
    }

    fn decode_plain(bytes: &[u8]) -> Decoded<Self> {
        match bytes {
            [ROWS, bytes @ ..] => RowChunk::decode(bytes, Self::decode_bits).map(Self::Rows),
            [VALUES, bytes @ ..] => Ok(Self::Values(Arc::new(ValueChunk::decode(
                bytes,
                Self::decode_bits,
            )?))),
            // The members of values and rows are mostly listed, for which an array is quickest, so only
            // plain bitmaps are recoded.
            _ => Ok(match Self::decode_bits(bytes)? {
                Self::Paged(pages) => Self::Paged(pages.for_memory()),
                other => other,
            }),
        }
    }

    fn decode_bits(bytes: &[u8]) -> Decoded<Self> {
        let mut input = Decoder(bytes);
        let chunk = match input.byte()? {
            LIST => Self::List(input.offsets()?),
            PAIRS => Self::List(pairs::decode(&mut input)?),
            form @ (PAGED | PAGED_GAPS) => Self::Paged(decode_pages(&mut input, form)?),
            _ => return Err(Malformed),
        };
        ensure(input.is_done() && chunk.count() > 0).map(|()| chunk)
    }
}

/// The headers of pages, without their counts, and how many words and suffixes follow them.
pub(super) fn decode_headers(input: &mut Decoder<'_>) -> Decoded<(Vec<PageHeader>, u32, u32)> {
    let page_count = input.count()?;
    let mut headers = Vec::with_capacity(page_count);
    let (mut next, mut words, mut suffixes) = (0, 0u32, 0u32);
    for _ in 0..page_count {
        let number = next + input.number_to(LAST_PAGE)?;
        let shape = input.number_to(1 << 18)? as u32;
        let len = shape >> 2;
        let (encoding, used, unit, most) = match shape & 3 {
            0 => (Encoding::Array, &mut suffixes, 1, 1 << 16),
            1 => (Encoding::Runs, &mut suffixes, 2, 1 << 16),
            2 => (
                Encoding::Bits,
                &mut words,
                bits::LINE_WORDS as u32,
                PAGE_WORDS as u32,
            ),
            _ => return Err(Malformed),
        };
        ensure(number <= LAST_PAGE && len.is_multiple_of(unit) && len <= most)?;
        headers.push(PageHeader {
            number,
            count: 0,
            runs: 0,
            start: *used,
            len,
            encoding,
        });
        *used += len;
        ensure(u64::from(*used) <= MAX_UNPACKED)?;
        next = number + 1;
    }
    Ok((headers, words, suffixes))
}

fn decode_pages(input: &mut Decoder<'_>, form: u8) -> Decoded<Pages> {
    let (headers, words, suffixes) = decode_headers(input)?;
    let mut pages = Pages {
        headers,
        ..Pages::default()
    };
    let word_bytes = input.take(words as usize * size_of::<u64>())?;
    pages.words.reserve(words as usize);
    pages.words.extend(word_bytes);
    let pairs = input
        .take(suffixes as usize * size_of::<u16>())?
        .as_chunks()
        .0;
    pages.suffixes = pairs.iter().map(|pair| u16::from_le_bytes(*pair)).collect();
    if form == PAGED_GAPS {
        let mut sum = 0u16;
        for suffix in &mut pages.suffixes {
            sum = sum.wrapping_add(*suffix);
            *suffix = sum;
        }
    }
    for index in 0..pages.len() {
        ensure(is_ordered(pages.page(index)))?;
        pages.headers[index].count = pages.page(index).count();
        ensure(pages.headers[index].count > 0)?;
    }
    Ok(pages)
}

fn is_ordered(page: Page<'_>) -> bool {
    match page {
        // A fold, unlike `all`, has no early exit to keep it from being vectorized.
        Page::Array(suffixes) => {
            let pairs = suffixes.iter().zip(suffixes.get(1..).unwrap_or_default());
            pairs.fold(true, |ordered, (a, b)| ordered & (a < b))
        }
        Page::Runs(runs) => {
            runs.iter().all(|run| run.first <= run.last)
                && runs.is_sorted_by(|a, b| u32::from(a.last) + 1 < u32::from(b.first))
        }
        Page::Bits(_) => true,
    }
}
