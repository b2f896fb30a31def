//! Reads and maps the pieces of one file on all cores, and hands their rows on in order.

use std::sync::LazyLock;
use std::thread;

use bitshelf_input::{Piece, Pieces};

use super::Import;
use super::fault::Failure;
use super::layout::{Chooser, Layout};
use super::map::{Mapped, Mapper, Rules};
use super::read::Watch;
use super::relay;
use super::write::Tally;
use crate::Result;

/// More threads would only wait for the one writer.
const MOST_WORKERS: usize = 8;
/// About the memory of a worker's chunk, columns and look-up tables.
const WORKER_BYTES: usize = 8 << 20;

/// The reading of one file.
pub(super) struct Job<'a> {
    pub file: &'a str,
    pub chooser: Chooser<'a>,
    pub rules: &'a Rules<'a>,
    pub watch: &'a Watch,
    /// Where workers leave the rows of users it knows. Without it, `accept` gets every row.
    pub tally: Option<&'a Tally<'a>>,
    pub accept: &'a mut dyn FnMut(&Layout, Mapped) -> Result<()>,
}

impl Import {
    /// How many threads read and map.
    pub(super) fn workers(&self) -> usize {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
        CORES.min((self.memory / WORKER_BYTES).clamp(2, MOST_WORKERS))
    }
}

impl Job<'_> {
    /// Workers take turns to call `next`, which fills a piece or returns false at the end. Then
    /// they `decode` their pieces side by side, into batches of the columns that `layout` wants.
    pub fn run(self, layout: &Layout, Pieces { mut next, decode }: Pieces) -> Result<()> {
        let (file, rules, tally) = (self.file, self.rules, self.tally);
        let failed = |failure| Failure::from(failure).in_file(file);
        relay::run_workers(
            || (Mapper::new(file, layout, rules), Piece::default()),
            |(_, piece)| next(piece).map_err(failed),
            (rules.import.workers(), rules.import.memory / 8),
            |(mapper, piece), deliver| {
                let mut delivered = Ok(());
                let decoded = decode(piece, &mut |batch| {
                    let mapped = mapper.map(batch).and_then(|it| hand_over(it, tally));
                    delivered = mapped
                        .map_err(|it| it.in_file(file))
                        .and_then(|(it, bytes)| deliver(it, bytes));
                    delivered.is_ok()
                });
                delivered.and(decoded.map_err(failed))
            },
            |mapped| {
                self.watch.check()?;
                (self.accept)(layout, mapped)
            },
        )
    }
}

/// Leaves the rows of known users in the tally. Returns the rest, and the memory that the writer
/// must free.
fn hand_over(mut mapped: Mapped, tally: Option<&Tally>) -> Result<(Mapped, usize), Failure> {
    // Gathered bits count too, since only the writer can empty them.
    let gathered = mapped.rows.targets.len() * size_of::<u64>();
    if let Some(tally) = tally {
        tally.place_guests(&std::mem::take(&mut mapped.guests), mapped.rows.kept_words)?;
        mapped.rows = tally.place(&mapped.rows)?;
    }
    let bytes = gathered.max(mapped.rows.bytes()) + mapped.links.bytes() + mapped.notes.bytes();
    Ok((mapped, bytes))
}
