//! Parquet. Row groups are decoded side by side, and columns that are not wanted never are.

mod column;
mod file;
mod pairs;
mod texts;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::schema::types::SchemaDescriptor;

use self::column::{Kind, Leaf};
use self::file::SharedFile;
use self::pairs::Pairs;
use crate::batch::{Batch, Column, Lines, Text};
use crate::{Chooser, Emit, Failure, Pieces, Schema, Watch};

/// A batch has as many rows as keep it in a core's cache.
const MOST_ROWS: usize = 8192;
const BATCH_BYTES: u64 = 1 << 20;

/// Where a wanted column's values lie.
enum Wanted {
    Leaf(usize),
    /// Under this key in a map, or in a list of keys and values.
    Pair(Pairs, String),
}

#[derive(Default)]
struct Group {
    index: usize,
    first_row: u64,
}

pub fn open<'a>(
    file: File,
    chooser: &dyn Chooser,
    watch: &'a Watch,
) -> Result<Pieces<'a>, Failure> {
    let file = SharedFile::new(file)?;
    let file = guarded(|| SerializedFileReader::new(file))?;
    let schema = file.metadata().file_metadata().schema_descr();
    let lists = Pairs::among(schema);
    let names = schema.columns().iter().map(|leaf| leaf.path().string());
    let selection = chooser.select(&Schema {
        open: lists.iter().map(|list| list.prefix.clone()).collect(),
        ..Schema::closed("Parquet", names.collect())
    })?;
    let wanted = (selection.columns.iter()).map(|(at, name)| locate(schema, &lists, *at, name));
    let wanted = wanted.collect::<Result<Vec<_>, _>>()?;

    let counts = file.metadata().row_groups().iter().map(|group| {
        let sizes = group.columns().iter().map(|leaf| leaf.compressed_size());
        let bytes = sizes.fold(0u64, |sum, size| sum.saturating_add(size.unsigned_abs()));
        (group.num_rows().unsigned_abs(), bytes)
    });
    let (mut groups, mut rows_read) = (Vec::from_iter(counts).into_iter().enumerate(), 0u64);
    let next = move |group: &mut Group| {
        let Some((index, (rows, bytes))) = groups.next() else {
            return Ok(false);
        };
        (group.index, group.first_row) = (index, rows_read.saturating_add(1));
        rows_read = rows_read.saturating_add(rows);
        watch.add(bytes);
        Ok(true)
    };
    Ok(Pieces::new(next, move |group, emit| {
        let reader = guarded(|| file.get_row_group(group.index))?;
        decode(&*reader, group.first_row, &wanted, emit)
    }))
}

fn locate(
    schema: &SchemaDescriptor,
    lists: &[Pairs],
    position: Option<usize>,
    name: &str,
) -> Result<Wanted, Failure> {
    let unusable = |what| Failure::Layout(format!("the column {name:?} holds {what}"), None);
    let Some(position) = position else {
        let pair = |list: &Pairs| {
            Some(Wanted::Pair(
                list.clone(),
                name.strip_prefix(&list.prefix)?.into(),
            ))
        };
        return lists
            .iter()
            .find_map(pair)
            .ok_or_else(|| unusable("nothing"));
    };
    match schema.column(position) {
        leaf if leaf.max_rep_level() > 0 => Err(unusable("lists")),
        leaf if Kind::of(&leaf) == Kind::TimeOfDay => Err(unusable("times of day without dates")),
        _ => Ok(Wanted::Leaf(position)),
    }
}

fn decode(
    group: &dyn RowGroupReader,
    first_row: u64,
    wanted: &[Wanted],
    emit: &mut Emit,
) -> Result<(), Failure> {
    let (mut readers, mut bytes) = (Vec::new(), 0u64);
    for wanted in wanted {
        let positions = match wanted {
            Wanted::Leaf(position) => std::slice::from_ref(position),
            Wanted::Pair(list, _) => &list.leaves,
        };
        let open = |&position: &usize| {
            let size = group.metadata().column(position).uncompressed_size();
            bytes = bytes.saturating_add(size.unsigned_abs());
            Leaf::open(group, position)
        };
        readers.push(guarded(|| {
            positions.iter().map(open).collect::<Result<Vec<_>, _>>()
        })?);
    }
    let total = group.metadata().num_rows().unsigned_abs();
    let step = (BATCH_BYTES.saturating_mul(total) / bytes.max(1)).clamp(16, MOST_ROWS as u64);
    for done in (0..total).step_by(step as usize) {
        let (rows, mut text) = (step.min(total - done) as usize, Text::default());
        let read = |(wanted, leaves): (&Wanted, &mut Vec<Leaf>)| match wanted {
            Wanted::Leaf(_) => leaves[0].read(rows, &mut text),
            Wanted::Pair(_, key) => pairs::read(leaves, key, rows, &mut text),
        };
        let columns: Vec<Column> = guarded(|| wanted.iter().zip(&mut readers).map(read).collect())?;
        let batch = Batch {
            text,
            columns,
            rows,
            lines: Lines::Counted(first_row.saturating_add(done)),
            hashes: Vec::new(),
            refused: Vec::new(),
        };
        if !emit(batch) {
            return Ok(());
        }
    }
    guarded(|| readers.iter_mut().flatten().try_for_each(Leaf::finish))
}

/// The `parquet` crate panics on some damaged files.
fn guarded<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Failure> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => {
            let cause = error.to_string();
            let cause = cause.trim_start_matches("Parquet error: ");
            Err(Failure::unreadable(format!(
                "cannot read the Parquet file: {cause}"
            )))
        }
        Err(_) => Err(Failure::unreadable("the Parquet file is damaged")),
    }
}
