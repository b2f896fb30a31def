//! Chooses the Arrow type in which each column of a Parquet file is decoded.

use std::sync::Arc;

use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::basic::{Encoding, LogicalType, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use crate::arrow::UUID;

/// The schema as it was `written`, with types that are quicker to decode or lose less.
///
/// INT96 times do not say whose clock they are on. They are in UTC, as Spark writes them, unless
/// `is_local` is set.
pub fn preferred(written: &Schema, footer: &ParquetMetaData, is_local: bool) -> Schema {
    let mut types = Types {
        footer,
        is_local,
        next_column: 0,
    };
    Schema::new(Vec::from_iter(
        written.fields().iter().map(|it| types.field(it)),
    ))
}

struct Types<'a> {
    footer: &'a ParquetMetaData,
    is_local: bool,
    /// The file has a column for each primitive field, in the same order.
    next_column: usize,
}

impl Types<'_> {
    fn field(&mut self, field: &Field) -> FieldRef {
        use DataType::*;
        let kind = match field.data_type() {
            Struct(fields) => Struct(fields.iter().map(|it| self.field(it)).collect()),
            List(item)
            | LargeList(item)
            | ListView(item)
            | LargeListView(item)
            | FixedSizeList(item, _) => List(self.field(item)),
            Map(entries, is_sorted) => Map(self.field(entries), *is_sorted),
            _ => return Arc::new(self.primitive(field.clone())),
        };
        Arc::new(field.clone().with_data_type(kind))
    }

    fn primitive(&mut self, mut field: Field) -> Field {
        use DataType::*;
        let (at, columns) = (
            self.next_column,
            self.footer.file_metadata().schema_descr().columns(),
        );
        self.next_column += 1;
        let Some(column) = columns.get(at) else {
            return field;
        };
        if column.logical_type_ref() == Some(&LogicalType::Uuid) {
            field
                .metadata_mut()
                .insert(EXTENSION_TYPE_NAME_KEY.to_owned(), UUID.to_owned());
        }
        let plain = match field.data_type() {
            Dictionary(_, entries) => entries,
            other => other,
        };
        let mut chunks = self
            .footer
            .row_groups()
            .iter()
            .map(|group| group.columns().get(at));
        let mut text =
            |kind| match column.max_rep_level() == 0 && chunks.all(|it| it.is_some_and(is_coded)) {
                true => Dictionary(Box::new(Int32), Box::new(kind)),
                false => kind,
            };
        let kind = match plain {
            Utf8 | LargeUtf8 | Utf8View => text(Utf8),
            Binary | LargeBinary | BinaryView => text(Binary),
            // In nanoseconds, a date such as 9999-12-31 would wrap around to one that looks real.
            Timestamp(_, zone) if column.physical_type() == Type::INT96 => {
                let unstated = (!self.is_local).then(|| "UTC".into());
                Timestamp(TimeUnit::Microsecond, zone.clone().or(unstated))
            }
            other => other.clone(),
        };
        field.with_data_type(kind)
    }
}

/// Whether every page of a column chunk uses its dictionary. Writers give up on one that grows.
fn is_coded(chunk: &ColumnChunkMetaData) -> bool {
    let of_pages = chunk
        .page_encoding_stats_mask()
        .unwrap_or(chunk.encodings_mask());
    let has_dictionary =
        of_pages.is_set(Encoding::RLE_DICTIONARY) || of_pages.is_set(Encoding::PLAIN_DICTIONARY);
    has_dictionary && !of_pages.is_set(Encoding::PLAIN)
}
