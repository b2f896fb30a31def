//! An open file, as pieces that several threads can decode at once.

use std::any::Any;

use crate::{Batch, Failure};

/// Takes a batch from a reader, and returns whether more are wanted.
pub type Emit<'a> = dyn FnMut(Batch) -> bool + 'a;

type Next<'a> = dyn FnMut(&mut Piece) -> Result<bool, Failure> + Send + 'a;
type Decode<'a> = dyn Fn(&Piece, &mut Emit) -> Result<(), Failure> + Send + Sync + 'a;

/// The two halves of reading a file. Threads take turns at the first, which does little, and run
/// the second side by side.
pub struct Pieces<'a> {
    /// Fills a piece with the next part of the file, or returns false at the end.
    pub next: Box<Next<'a>>,
    /// Decodes a filled piece into batches of the selected columns.
    pub decode: Box<Decode<'a>>,
}

/// A part of a file, such as some whole lines or a row group. Filling one again reuses its memory.
#[derive(Default)]
pub struct Piece(Option<Box<dyn Any>>);

impl<'a> Pieces<'a> {
    /// Hides the type `P` that a format has for its pieces.
    pub(crate) fn new<P: Default + 'static>(
        mut next: impl FnMut(&mut P) -> Result<bool, Failure> + Send + 'a,
        decode: impl Fn(&P, &mut Emit) -> Result<(), Failure> + Send + Sync + 'a,
    ) -> Pieces<'a> {
        Pieces {
            next: Box::new(move |Piece(piece)| {
                let earlier = piece.take().and_then(|it| it.downcast().ok());
                let mut own: Box<P> = earlier.unwrap_or_default();
                let is_filled = next(&mut own)?;
                *piece = is_filled.then_some(own);
                Ok(is_filled)
            }),
            decode: Box::new(move |Piece(piece), emit| {
                let own = piece.as_ref().and_then(|it| it.downcast_ref());
                own.map_or(Ok(()), |own| decode(own, emit))
            }),
        }
    }
}
