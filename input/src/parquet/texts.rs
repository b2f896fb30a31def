//! Reads a column of text without a counted reference for each row, which is what the `parquet`
//! crate would hand over.
//!
//! The crate is shown a column of integers in its place, the *codes*. It still decodes the levels and
//! the positions in a dictionary. A code from 0 up is such a position, and one below 0 is the inverted
//! number of a text among those that the pages spell out.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescriptor, Type};

use crate::batch::{Dictionary, Place, Text};

/// A text that is spelled out follows its length.
const LENGTH_BYTES: usize = 4;

fn is_coded(encoding: Encoding) -> bool {
    matches!(
        encoding,
        Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
    )
}

/// Whether a column chunk has its texts in a dictionary or spelled out, and not as differences.
pub fn are_simple(chunk: &ColumnChunkMetaData) -> bool {
    #[expect(
        deprecated,
        reason = "old writers list it for levels that they do not have"
    )]
    let is_simple =
        |it| is_coded(it) || matches!(it, Encoding::PLAIN | Encoding::RLE | Encoding::BIT_PACKED);
    chunk.num_values() > 0 && chunk.encodings().all(is_simple)
}

/// The texts that one page spells out. Where a writer pads its pages, the last few are never used.
struct Spelled {
    /// The number of the first one.
    first: usize,
    places: Vec<Place>,
    bytes: Bytes,
}

/// The texts of one column chunk.
pub struct Texts {
    dictionary: Arc<Dictionary>,
    /// Whether every page uses the dictionary. Writers give up on one that grows.
    is_all_coded: bool,
    /// The pages that have yet to be read to their end.
    spelled: Arc<Mutex<VecDeque<Spelled>>>,
}

impl Texts {
    /// Also returns the reader of its codes.
    pub fn open(
        chunk: &ColumnChunkMetaData,
        mut rest: Box<dyn PageReader>,
    ) -> Result<(Texts, ColumnReader)> {
        let (leaf, mut dictionary) = (chunk.column_descr(), Dictionary::default());
        let mut first = rest.get_next_page()?;
        if let Some(Page::DictionaryPage {
            buf, num_values, ..
        }) = &mut first
        {
            dictionary.text.add(buf);
            dictionary.entries = places_in(buf).take(*num_values as usize).collect();
            if dictionary.entries.len() != *num_values as usize {
                return Err(damaged());
            }
            *buf = Vec::from_iter((0..*num_values).map(u32::to_le_bytes))
                .into_flattened()
                .into();
        }
        let of_pages = chunk.page_encoding_stats_mask();
        let mut encodings = of_pages.unwrap_or(chunk.encodings_mask()).encodings();
        let texts = Texts {
            is_all_coded: !dictionary.entries.is_empty()
                && encodings.all(|it| it != Encoding::PLAIN),
            dictionary: Arc::new(dictionary),
            spelled: Arc::default(),
        };
        let pages = Codes {
            first,
            rest,
            has_levels: [leaf.max_rep_level() > 0, leaf.max_def_level() > 0],
            spelled: (!texts.is_all_coded).then(|| texts.spelled.clone()),
            spelled_count: 0,
        };
        let integers = ColumnDescriptor::new(
            Arc::new(Type::primitive_type_builder("code", Physical::INT32).build()?),
            leaf.max_def_level(),
            leaf.max_rep_level(),
            leaf.path().clone(),
        );
        Ok((
            texts,
            get_column_reader(Arc::new(integers), Box::new(pages)),
        ))
    }

    /// The dictionary, if every code is a position in it.
    pub fn whole_dictionary(&self) -> Option<Arc<Dictionary>> {
        self.is_all_coded.then(|| self.dictionary.clone())
    }

    /// Adds the texts of the next codes to `text`.
    pub fn places(&mut self, mut codes: &[i32], text: &mut Text) -> Result<Vec<Place>> {
        let (mut places, mut spelled) = (Vec::with_capacity(codes.len()), self.spelled.lock());
        while let Some(&code) = codes.first() {
            if let Ok(position) = usize::try_from(code) {
                let entry = self.dictionary.entries.get(position).ok_or_else(damaged)?;
                places.push(text.add(self.dictionary.text.get(*entry)));
                codes = &codes[1..];
                continue;
            }
            let number = !code as usize;
            while spelled
                .pop_front_if(|page| page.first + page.places.len() <= number)
                .is_some()
            {}
            let page = spelled.front().ok_or_else(damaged)?;
            let rest = &page.places[number.checked_sub(page.first).ok_or_else(damaged)?..];
            // Neighbours in one page are copied together, lengths and all.
            let neighbours = codes.iter().take(rest.len()).zip(number..);
            let count = neighbours
                .take_while(|(code, number)| !**code as usize == *number)
                .count();
            let (first, last) = (rest[0], rest[count - 1]);
            let copy = text.add(&page.bytes[first.start as usize..last.end as usize]);
            let moved = |at: u32| at - first.start + copy.start;
            places.extend(rest[..count].iter().map(|place| Place {
                start: moved(place.start),
                end: moved(place.end),
            }));
            codes = &codes[count..];
        }
        Ok(places)
    }
}

fn damaged() -> ParquetError {
    ParquetError::General("a column of text is damaged".into())
}

/// The place of each text that is spelled out, up to one that is cut off.
fn places_in(bytes: &[u8]) -> impl Iterator<Item = Place> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?);
        let start = at + LENGTH_BYTES;
        at = start.saturating_add(length as usize);
        (at <= bytes.len()).then(|| (start..at).into())
    })
}

/// The pages of a column of text, with codes in place of their texts.
struct Codes {
    first: Option<Page>,
    rest: Box<dyn PageReader>,
    /// Whether there are repetition levels, and definition levels.
    has_levels: [bool; 2],
    /// Absent if no page should spell its texts out.
    spelled: Option<Arc<Mutex<VecDeque<Spelled>>>>,
    spelled_count: usize,
}

impl Codes {
    /// Replaces the texts that a page spells out with their codes, and queues them.
    fn encode(&mut self, page: &mut Page) -> Option<()> {
        let (buf, levels) = match page {
            Page::DataPage {
                buf,
                rep_level_encoding,
                def_level_encoding,
                ..
            } => {
                // Each kind of levels follows its length, just as a text does.
                let encodings = [rep_level_encoding, def_level_encoding]
                    .into_iter()
                    .zip(self.has_levels);
                let (mut sections, mut end) = (places_in(buf), 0);
                for (encoding, _) in encodings.filter(|(_, is_there)| *is_there) {
                    end = sections.next().filter(|_| *encoding == Encoding::RLE)?.end;
                }
                drop(sections);
                (buf, end as usize)
            }
            Page::DataPageV2 {
                buf,
                rep_levels_byte_len,
                def_levels_byte_len,
                ..
            } => (
                buf,
                rep_levels_byte_len.checked_add(*def_levels_byte_len)? as usize,
            ),
            Page::DictionaryPage { .. } => return None,
        };
        let mut coded = buf.get(..levels)?.to_vec();
        let (first, bytes) = (self.spelled_count, buf.slice(levels..));
        let places = Vec::from_iter(places_in(&bytes));
        self.spelled_count += places.len();
        let numbers = first as i32..i32::try_from(self.spelled_count).ok()?;
        coded.extend(Vec::from_iter(numbers.map(|number| (!number).to_le_bytes())).as_flattened());
        self.spelled.as_ref()?.lock().push_back(Spelled {
            first,
            places,
            bytes,
        });
        *buf = coded.into();
        Some(())
    }
}

impl PageReader for Codes {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let page = match self.first.take() {
            Some(first @ Page::DictionaryPage { .. }) => return Ok(Some(first)),
            Some(first) => Some(first),
            None => self.rest.get_next_page()?,
        };
        let Some(mut page) = page else {
            return Ok(None);
        };
        match page.encoding() {
            encoding if page.is_data_page() && is_coded(encoding) => {}
            Encoding::PLAIN => self.encode(&mut page).ok_or_else(damaged)?,
            // Any other page would be misread as integers.
            _ => return Err(damaged()),
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.rest.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.rest.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.rest.at_record_boundary()
    }
}

impl Iterator for Codes {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
