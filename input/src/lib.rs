//! Turns files into batches of typed columns. It knows no database, and no column's meaning.
//!
//! | Step | Call | Does |
//! |---|---|---|
//! | 1 | [`list`] | Replaces folders by their files |
//! | 2 | [`each_file`] | Opens an [`Input`], unpacks it, and tells each file's format from its content |
//! | 3 | [`open`] | Finds a file's columns, and has a [`Chooser`] select among them |
//! | 4 | [`Pieces`] | Cuts the file into pieces, which threads decode side by side into [`Batch`]es |
//!
//! ```
//! use bitshelf_input::{Chooser, Failure, Input, Options, Piece, Schema, Selection, Unreadable, Watch};
//!
//! struct Cities;
//!
//! impl Chooser for Cities {
//!     fn select(&self, schema: &Schema) -> Result<Selection, Failure> {
//!         let position = schema.names.iter().position(|name| name == "city");
//!         let position = position.ok_or_else(|| Failure::Declined("no city".into()))?;
//!         let columns = vec![(Some(position), "city".to_owned())];
//!         Ok(Selection { columns, ..Selection::default() })
//!     }
//! }
//!
//! let (watch, mut cities) = (Watch::new(|| false), Vec::new());
//! let input = Input::reader("table", &b"name;city\nada;London\nbo;Oslo\n"[..]);
//! bitshelf_input::each_file::<Unreadable>(input, &watch, &mut |_, content| {
//!     let opened = bitshelf_input::open(content, &Options::default(), &Cities, &watch);
//!     let (mut pieces, mut piece) = (opened.unwrap().unwrap(), Piece::default());
//!     while (pieces.next)(&mut piece).unwrap() {
//!         (pieces.decode)(&piece, &mut |batch| {
//!             cities.extend((0..batch.rows).map(|row| batch.cell(0, row, &mut vec![]).to_vec()));
//!             true
//!         })
//!         .unwrap();
//!     }
//!     Ok(())
//! })?;
//! assert_eq!(cities, [&b"London"[..], b"Oslo"]);
//! # Ok::<(), Unreadable>(())
//! ```

#[cfg(feature = "arrow")]
mod arrow;
mod batch;
mod cell;
mod failure;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod pieces;
mod schema;
mod source;
mod text;
#[cfg(feature = "xlsx")]
mod xlsx;

pub use batch::{Batch, Column, Dictionary, Lines, Place, Refused, Text, Values};
pub use cell::trim;
pub use failure::{Failure, Remedy, Unreadable};
pub use options::{Options, Quoting};
pub use pieces::{Emit, Piece, Pieces};
pub use schema::{Chooser, Schema, Selection};
pub use source::{Content, Input, Watch, each_file, folder_columns, list};
pub use text::json::field_of;

use source::Kind;

/// Finds the columns of a file, and prepares to read those that `chooser` selects. A blank file
/// or a manifest has none, and gives `None`.
#[allow(unused_variables, reason = "a build may have only the readers of text")]
pub fn open<'a>(
    content: Content<'a>,
    options: &Options,
    chooser: &dyn Chooser,
    watch: &'a Watch,
) -> Result<Option<Pieces<'a>>, Failure> {
    let lacking = |format: &str, feature: &str| {
        let problem =
            format!("this is {format}, and bitshelf was built without its `{feature}` feature");
        Err(Failure::unreadable(problem))
    };
    #[allow(unreachable_patterns, reason = "a build may have every reader")]
    let pieces = match content.0 {
        Kind::Text(stream) => return text::open(stream, options, chooser),
        Kind::Manifest => return Ok(None),
        #[cfg(feature = "parquet")]
        Kind::Parquet(file) => parquet::open(file, chooser, watch),
        #[cfg(feature = "arrow")]
        Kind::Arrow(batches) => arrow::open(batches, chooser, watch),
        #[cfg(feature = "arrow")]
        Kind::Feather(file) => arrow::ipc::open_file(file, chooser, watch),
        #[cfg(feature = "arrow")]
        Kind::ArrowStream(stream) => arrow::ipc::open_stream(stream, chooser),
        #[cfg(feature = "xlsx")]
        Kind::Workbook(book) => xlsx::open(book, options, chooser, watch),
        Kind::Parquet(_) => lacking("Parquet", "parquet"),
        Kind::Feather(_) | Kind::ArrowStream(_) => lacking("an Arrow file", "parquet"),
        Kind::Workbook(_) => lacking("an Excel workbook", "xlsx"),
        Kind::Zip(_) => unreachable!("`each_file` opens archives itself"),
    };
    pieces.map(Some)
}
