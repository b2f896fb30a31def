//! The writing end: appending, and the turnover of segments.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::frame::{self, Header, Kind};
use crate::segment::{self, Segment};
use crate::tail::{self, Tail, wait_for_sync};
use crate::{Access, Contents, Dir, Position, Record, Result};

/// How many released segments wait to be recycled. The rest are removed.
const SPARE_SEGMENTS: usize = 8;
/// A segment that takes this long to fill is followed by a small one, and not by a larger.
const SLOW_FILLING: Duration = Duration::from_mins(10);

/// The log, open for appending from any number of threads.
///
/// After a write or sync has failed, nothing is known of the file, and a second sync could report
/// success for bytes that are gone. So every later call returns the first error, and the way on is
/// to [`resume`](Self::resume) from what the files hold.
///
/// Several processes can share a log if they make sure that one writes at a time. Each
/// [lets go](Self::let_go) when it is done, and [rejoins](Self::rejoin) when it goes on.
#[derive(Debug)]
pub struct Log {
    dir: Dir,
    id: u64,
    tail: Mutex<Tail>,
}

impl Log {
    /// Starts an empty log, and returns its first position. `id` ties the segments to one owner.
    pub fn create(dir: &Dir, id: u64) -> Result<Position> {
        let blank = Segment::blank_file(dir, segment::MIN_SIZE)?;
        let segment = Segment::recycle(dir, id, 1, segment::MIN_SIZE, &blank)?;
        Ok(Position {
            segment: segment.number,
            offset: segment::HEADER_LEN,
        })
    }

    /// Continues the log after `contents`, makes those durable, and removes every other segment.
    pub fn resume(dir: &Dir, id: u64, contents: &Contents) -> Result<Self> {
        if let Some(fault) = &contents.fault {
            return Err(fault.clone());
        }
        let end = contents.end;
        let mut needed = Vec::new();
        for (number, unproven) in &contents.unproven {
            let segment = Segment::open(dir, id, *number, Access::Write)?;
            segment.write_again(unproven.clone())?;
            if *number != end.segment {
                needed.push((*number, segment.size));
            } else if contents.torn {
                // A leftover record could come back to life if a new one ended where it starts.
                segment.file.write_zeros(end.offset..segment.size)?;
            }
            segment.file.sync()?;
        }
        let live = contents.start.segment..=end.segment;
        for name in dir.list()? {
            let is_live = segment::number_of(&name).is_some_and(|number| live.contains(&number));
            if crate::is_log_file(&name) && !is_live {
                dir.remove(&name)?;
            }
        }
        dir.sync()?;
        let segment = Segment::open(dir, id, end.segment, Access::Write)?;
        let mut tail = Tail::new(segment, end.offset, needed);
        tail.write_last_frame(Kind::Mark)?;
        Ok(Self {
            dir: dir.clone(),
            id,
            tail: Mutex::new(tail),
        })
    }

    /// Moves past the records that other processes have added since this one last wrote, makes them
    /// durable and returns them. If the log has not simply grown within its segment, this returns
    /// `None`, and the log has to be resumed.
    pub fn rejoin(&self) -> Result<Option<Vec<Record>>> {
        let mut tail = self.tail.lock();
        let contents = Contents::follow(&self.dir, self.id, tail.end());
        let ends_cleanly = contents.fault.is_none() && contents.synced_is_current && !contents.torn;
        if !ends_cleanly || contents.end.segment != tail.segment.number {
            return Ok(None);
        }
        // Any sooner, a sync could put its mark where the other process has put a record.
        tail.is_ours = true;
        tail.attempt(|tail| {
            // The frames prove nothing about what lies before the place where the reading began.
            if contents.synced.offset > tail.written {
                tail.synced = contents.synced.offset;
            }
            tail.written = contents.end.offset;
            if tail.synced < tail.written {
                tail.segment.write_again(tail.synced..tail.written)?;
                tail.segment.file.sync()?;
                tail.announce_sync(tail.written, Kind::Mark)?;
            }
            Ok(())
        })?;
        drop(tail);
        // The other process may have removed the spare segments, so they cannot be counted on.
        self.remove_spares().map(|()| Some(contents.records))
    }

    /// Goes on after [`let_go`](Self::let_go), if no other process has written since.
    pub fn take_back(&self) {
        self.tail.lock().is_ours = true;
    }

    /// Hands all records to the operating system, and writes nothing more until the log is taken
    /// back or rejoined. The second holds even if the first fails.
    pub fn let_go(&self) -> Result<()> {
        let mut tail = self.tail.lock();
        while wait_for_sync(&mut tail) {}
        let written = tail.attempt(Tail::write_buffer);
        tail.is_ours = false;
        written
    }

    /// Checks that the directory's path still leads to this log. If the directory has been moved or
    /// replaced, files made or removed by that path would be someone else's.
    pub fn check_in_place(&self) -> Result<()> {
        let tail = self.tail.lock();
        Segment::open(&self.dir, self.id, tail.segment.number, Access::Read).map(drop)
    }

    /// Makes all records durable. Returns `false` if that would take a write, and the log has been
    /// let go of.
    pub fn try_sync(&self) -> Result<bool> {
        let mut tail = self.tail.lock();
        let end = tail.end();
        while tail.at(tail.synced) < end && wait_for_sync(&mut tail) {}
        if tail.at(tail.synced) < end && !tail.is_ours {
            return Ok(false);
        }
        tail::sync(tail, end).map(|()| true)
    }

    /// The position up to which the operating system has the records.
    pub fn written(&self) -> Position {
        let tail = self.tail.lock();
        tail.at(tail.written)
    }

    /// Adds a record, in memory, and returns the position after it. If the disk has no room for the
    /// segment that the record needs, the log is as before and can still be used.
    ///
    /// # Panics
    ///
    /// If the record is 1 GiB or longer.
    pub fn append(&self, payload: &[u8]) -> Result<Position> {
        assert!(payload.len() <= frame::MAX_PAYLOAD);
        let header = Header::new(Kind::Record, payload, 0);
        let frame_len = frame::frame_len(payload.len());
        // A `Mark` or `Next` frame must always fit behind.
        let room = (frame_len + frame::HEADER_LEN) as u32;
        let mut tail = self.tail.lock();
        tail.check()?;
        while tail.end().offset + room > tail.segment.size {
            let grown = match tail.segment_begun.elapsed() < SLOW_FILLING {
                true => tail.segment.size.saturating_mul(4).min(segment::FULL_SIZE),
                false => 4 * segment::MIN_SIZE,
            };
            let least = (segment::HEADER_LEN + room).max(segment::MIN_SIZE);
            match self.start_segment(&mut tail, grown.max(least)) {
                Err(error) if error.is_out_of_space() && least < grown => {
                    self.start_segment(&mut tail, least)?;
                }
                other => other?,
            }
        }
        tail.push(header, payload);
        Ok(tail.end())
    }

    /// The position after the last record.
    pub fn end(&self) -> Position {
        self.tail.lock().end()
    }

    /// Hands the records before `upto` to the operating system: they survive this process.
    pub fn write(&self, upto: Position) -> Result<()> {
        let mut tail = self.tail.lock();
        if tail.at(tail.written) >= upto {
            return Ok(());
        }
        tail.attempt(Tail::write_buffer)
    }

    /// Makes the records before `upto` durable. Threads that wait together share one sync.
    pub fn sync(&self, upto: Position) -> Result<()> {
        tail::sync(self.tail.lock(), upto)
    }

    /// Declares that recovery will never again start before `position`, so that earlier segments
    /// can be recycled.
    pub fn release(&self, position: Position) -> Result<()> {
        let mut tail = self.tail.lock();
        let count = tail
            .needed
            .partition_point(|(number, _)| *number < position.segment);
        let released: Vec<_> = tail.needed.drain(..count).collect();
        let mut surplus = Vec::new();
        for (number, size) in released {
            if size == segment::FULL_SIZE && tail.spare.len() < SPARE_SEGMENTS {
                tail.spare.push(number);
            } else {
                surplus.push(number);
            }
        }
        drop(tail);
        self.remove(surplus)
    }

    /// Goes on in a fresh segment of the smallest size, so that all others can be released.
    pub fn restart_small(&self) -> Result<()> {
        let mut tail = self.tail.lock();
        let old = tail.segment.number;
        while tail.segment.number == old {
            self.start_segment(&mut tail, segment::MIN_SIZE)?;
        }
        Ok(())
    }

    /// Removes the segments that wait to be recycled.
    pub fn remove_spares(&self) -> Result<()> {
        let spare = std::mem::take(&mut self.tail.lock().spare);
        self.remove(spare)
    }

    /// Removes every segment that recovery does not need, also those that an earlier removal has
    /// failed on or that another process has left.
    pub fn remove_unneeded(&self) -> Result<()> {
        let mut tail = self.tail.lock();
        tail.check()?;
        tail.spare.clear();
        let first = tail
            .needed
            .first()
            .map_or(tail.segment.number, |(number, _)| *number);
        drop(tail);
        let names = self.dir.list()?;
        self.remove(
            names
                .iter()
                .filter_map(|name| segment::number_of(name))
                .filter(|number| *number < first)
                .collect(),
        )
    }

    /// Whether any segments wait to be recycled.
    pub fn has_spares(&self) -> bool {
        !self.tail.lock().spare.is_empty()
    }

    /// Whether the log has grown past one segment of the smallest size.
    pub fn has_grown(&self) -> bool {
        self.size() > segment::MIN_SIZE.into()
    }

    /// The bytes of all segments, spare ones included.
    pub fn size(&self) -> u64 {
        let tail = self.tail.lock();
        let needed: u64 = tail.needed.iter().map(|(_, size)| u64::from(*size)).sum();
        let spare = tail.spare.len() as u64 * u64::from(segment::FULL_SIZE);
        needed + spare + u64::from(tail.segment.size)
    }

    fn remove(&self, numbers: Vec<u64>) -> Result<()> {
        if !numbers.is_empty() {
            self.check_in_place()?;
        }
        let mut names = numbers.into_iter().map(segment::name_of);
        names.try_for_each(|name| self.dir.remove(&name))
    }

    /// Moves on to a new segment, or only waits if a sync is in the way; callers look again.
    fn start_segment(&self, tail: &mut MutexGuard<'_, Tail>, size: u32) -> Result<()> {
        if wait_for_sync(tail) {
            return Ok(());
        }
        tail.check()?;
        let current = Segment::open(&self.dir, self.id, tail.segment.number, Access::Read)?;
        let (dir, number) = (&self.dir.creating_like(&current.file), current.number + 1);
        let file = match tail.spare.pop_if(|_| size == segment::FULL_SIZE) {
            Some(old) => segment::name_of(old),
            None => Segment::blank_file(dir, size)?,
        };
        // The new segment is durable before anything points to it, so its absence is damage.
        let next = match Segment::recycle(dir, self.id, number, size, &file) {
            // XFS needs room even to rename a file. The log is still as it was.
            Err(error) if error.is_out_of_space() => {
                dir.remove(&file).ok();
                return Err(error);
            }
            next => next,
        };
        tail.attempt(|tail| {
            let next = next?;
            tail.write_buffer()?;
            // A reader that finds `Next` can then take all before it for synced.
            if tail.synced < tail.written {
                tail.segment.file.sync()?;
            }
            tail.announce_sync(tail.written, Kind::Next)?;
            tail.segment.file.sync()?;
            let old = std::mem::replace(&mut tail.segment, Arc::new(next));
            tail.needed.push((old.number, old.size));
            tail.segment_begun = Instant::now();
            (tail.written, tail.synced) = (segment::HEADER_LEN, segment::HEADER_LEN);
            tail.write_last_frame(Kind::Mark)
        })
    }
}
