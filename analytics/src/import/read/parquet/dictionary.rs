//! Reads a column of text as positions in its dictionary, so that each text is looked up once.
//!
//! The `parquet` crate would hand over a copy of the text for every row. Shown a dictionary of the
//! integers 0, 1, 2 and so on in place of the real one, it hands over the positions.

use std::sync::Arc;

use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescriptor, Type};

use crate::import::batch::Dictionary;

/// Whether every page of a column chunk uses its dictionary. Writers give up on one that grows.
pub fn covers(chunk: &ColumnChunkMetaData) -> bool {
    let is_coded = |encoding| {
        matches!(
            encoding,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
        )
    };
    let of_pages = chunk.page_encoding_stats_mask();
    let encodings = || of_pages.unwrap_or(chunk.encodings_mask()).encodings();
    encodings().any(is_coded) && encodings().all(|other| is_coded(other) || other == Encoding::RLE)
}

/// The dictionary of a column chunk that it [`covers`], and a reader of positions in it.
pub fn open(
    leaf: &ColumnDescriptor,
    mut rest: Box<dyn PageReader>,
) -> Result<(Dictionary, ColumnReader)> {
    let Some(Page::DictionaryPage {
        buf,
        num_values,
        encoding,
        is_sorted,
    }) = rest.get_next_page()?
    else {
        return Err(damaged());
    };
    let (mut dictionary, mut unread) = (Dictionary::default(), &buf[..]);
    for _ in 0..num_values {
        let (length, after) = unread.split_first_chunk().ok_or_else(damaged)?;
        let entry = after.split_at_checked(u32::from_le_bytes(*length) as usize);
        let (entry, after) = entry.ok_or_else(damaged)?;
        dictionary.entries.push(dictionary.text.add(entry));
        unread = after;
    }
    let positions: Vec<u8> = (0..num_values).flat_map(u32::to_le_bytes).collect();
    let first = Some(Page::DictionaryPage {
        buf: positions.into(),
        num_values,
        encoding,
        is_sorted,
    });
    let integers = ColumnDescriptor::new(
        Arc::new(Type::primitive_type_builder("position", Physical::INT32).build()?),
        leaf.max_def_level(),
        leaf.max_rep_level(),
        leaf.path().clone(),
    );
    let pages = Box::new(Positions { first, rest });
    Ok((dictionary, get_column_reader(Arc::new(integers), pages)))
}

fn damaged() -> ParquetError {
    ParquetError::General("a column's dictionary is damaged".into())
}

struct Positions {
    first: Option<Page>,
    rest: Box<dyn PageReader>,
}

impl PageReader for Positions {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        // Any other page would be misread as integers.
        let page = self.rest.get_next_page()?;
        match page
            .as_ref()
            .map(|page| (page.is_data_page(), page.encoding()))
        {
            None | Some((true, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)) => Ok(page),
            Some(_) => Err(damaged()),
        }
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

impl Iterator for Positions {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
