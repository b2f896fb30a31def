//! Parses the chunks of one input on all cores, and hands their batches on in order.

use std::io;
use std::sync::mpsc::sync_channel;
use std::thread;

use parking_lot::Mutex;

use super::backlog::{Backlog, Drain};
use super::columns::Columns;
use super::rows::{Batch, Context, Rows};
use super::tally::Tally;
use super::{FileSummary, Import};
use crate::store::Settings;
use crate::{Error, Result};

/// More threads would only wait for the one writer.
const MOST_WORKERS: usize = 8;
const MOST_QUEUED: usize = 512;

/// The reading of one input.
pub(super) struct Job<'a> {
    pub file: String,
    pub import: &'a Import,
    pub settings: &'a Settings,
    pub tally: &'a Tally,
    pub accept: &'a mut dyn FnMut(Batch) -> Result<()>,
}

impl Job<'_> {
    pub fn unreadable(&self, cause: io::Error) -> Error {
        Error::Read {
            file: self.file.clone(),
            cause,
        }
    }

    pub fn bad_columns(&self, problem: String) -> Error {
        Error::Columns {
            file: self.file.clone(),
            problem,
        }
    }

    /// Workers take turns to call `next`, which fills a chunk or returns false at the end, and
    /// then `parse` it side by side.
    pub fn run<C: Default>(
        self,
        format: &'static str,
        columns: &Columns,
        next: impl FnMut(&mut C) -> io::Result<bool> + Send,
        parse: impl Fn(&C, &mut Rows) + Sync,
    ) -> Result<FileSummary> {
        let Job {
            file,
            import,
            settings,
            tally,
            accept,
        } = self;
        let context = Context {
            file: &file,
            import,
            settings,
            tally,
            columns,
        };
        let workers = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MOST_WORKERS);
        // Each chunk takes its place in the queue when it is read, as a promise of its batch.
        let (queue, promises) = sync_channel(MOST_QUEUED);
        let backlog = Backlog::new(import.memory / 6);
        // Rows of known users have gone into the gathered bits, which only the writer can empty.
        let weight = |batch: &Batch| {
            let gathered = batch.rows as usize * tally.targets.per_row * size_of::<u64>();
            batch.unknown.bytes().max(gathered)
        };
        let source = Mutex::new(Some((next, queue)));

        let work = || {
            let (mut rows, mut chunk) = (Rows::new(context), C::default());
            loop {
                backlog.wait_for_room();
                let mut source = source.lock();
                // Unless it is put back, the source is dropped, which ends the queue.
                let Some((mut next, queue)) = source.take() else {
                    return;
                };
                let (answer, promise) = sync_channel(1);
                match next(&mut chunk) {
                    Ok(true) if queue.send(Ok(promise)).is_ok() => *source = Some((next, queue)),
                    Ok(_) => return,
                    Err(cause) => return drop(queue.send(Err(cause))),
                }
                drop(source);
                parse(&chunk, &mut rows);
                let batch = rows.take();
                backlog.add(weight(&batch));
                drop(answer.send(batch));
            }
        };
        thread::scope(|scope| {
            for _ in 0..workers {
                scope.spawn(work);
            }
            let drain = Drain(&backlog);
            promises.into_iter().try_for_each(|promise| {
                let batch = promise.and_then(|promise| promise.recv().map_err(io::Error::other));
                let batch: Batch = batch.map_err(|cause| Error::Read {
                    file: file.clone(),
                    cause,
                })?;
                drain.remove(weight(&batch));
                accept(batch)
            })
        })?;

        let name = |column: usize| columns.names[column].clone();
        Ok(FileSummary {
            name: file,
            format,
            user: name(columns.user),
            time: name(columns.time),
            event: columns.event.map(name),
        })
    }
}
