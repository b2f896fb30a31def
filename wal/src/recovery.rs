//! Reads the log back, and tells a torn tail from damage.
//!
//! Unsynced writes reach the disk in any order, so a good frame after a bad one proves nothing.
//! What does is a frame saying that the bad place had been synced.
//!
//! | At the first frame that is not a whole record | Verdict |
//! |---|---|
//! | It is a `Next` frame | Go on in the next segment, which must exist |
//! | A later frame says this place was synced | Damage |
//! | The next segment holds a frame | Damage |
//! | Anything else | The end of the log; what follows was never acknowledged |

use crate::frame::{self, Header, Kind};
use crate::segment::{self, Segment};
use crate::{Access, Dir, Error, Position, Result};

/// A record read back from the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The bytes that were appended.
    pub payload: Vec<u8>,
    /// The position that [`Log::append`](crate::Log::append) returned for them.
    pub end: Position,
}

/// What the log holds from some position on. Reading it changes nothing.
#[derive(Debug)]
pub struct Contents {
    /// The whole records, in order, up to the end of the log or the fault.
    pub records: Vec<Record>,
    /// What stopped the reading, if it was not the end of the log.
    pub fault: Option<Error>,
    /// Where the reading stopped.
    pub end: Position,
    /// The log is synced at least this far.
    pub synced: Position,
    /// Whether that was the writer's last word. Otherwise the reading ended where there is no frame,
    /// and the writer may have been halfway through replacing its mark.
    pub synced_is_current: bool,
    pub(crate) start: Position,
    /// For each segment read, the bytes that no frame proves to have been synced.
    pub(crate) unproven: Vec<(u64, std::ops::Range<u32>)>,
    /// Whether pieces of unfinished records lie past `end`.
    pub(crate) torn: bool,
}

/// Reads a segment from an offset on.
type ReadFrom = fn(&Segment, u32) -> Result<Vec<u8>>;

impl Contents {
    /// Reads the log `id` from `start` to its end.
    pub fn read(dir: &Dir, id: u64, start: Position) -> Self {
        Self::read_with(dir, id, start, |segment, first| {
            segment.read(first, u32::MAX)
        })
    }

    /// Like [`read`](Self::read), for what a writer has added since the log ended at `start`. It
    /// does not look for damage behind a mark, and so reads only what is new. A log cannot be
    /// resumed from the result.
    pub fn follow(dir: &Dir, id: u64, start: Position) -> Self {
        Self::read_with(dir, id, start, read_to_mark)
    }

    fn read_with(dir: &Dir, id: u64, start: Position, read: ReadFrom) -> Self {
        let mut contents = Self {
            records: Vec::new(),
            fault: None,
            end: start,
            synced: start,
            synced_is_current: false,
            start,
            unproven: Vec::new(),
            torn: false,
        };
        contents.fault = contents.read_segments(dir, id, read).err();
        contents
    }

    /// Whether pieces of unfinished records lie past the end.
    pub fn is_torn(&self) -> bool {
        self.torn
    }

    /// Whether a writer may have added to the log since it ended at `end`. Far cheaper than
    /// reading it.
    pub fn may_continue(dir: &Dir, id: u64, end: Position) -> bool {
        !matches!(frame_at(dir, id, end), Ok(None | Some(Kind::Mark)))
    }

    fn read_segments(&mut self, dir: &Dir, id: u64, read: ReadFrom) -> Result<()> {
        loop {
            let segment = Segment::open(dir, id, self.end.segment, Access::Read)?;
            let next = Position {
                segment: segment.number + 1,
                offset: segment::HEADER_LEN,
            };
            let goes_on = self.read_frames(dir, &segment, &read(&segment, self.end.offset)?)?;
            // A live writer may have recycled the file while it was read.
            Segment::open(dir, id, segment.number, Access::Read)?;
            if goes_on {
                self.end = next;
            } else if let Ok(Some(_)) = frame_at(dir, id, next) {
                return Err(self.lost_record(dir));
            } else {
                return Ok(());
            }
        }
    }

    /// Collects one segment's records, and says whether the log goes on in the next.
    fn read_frames(&mut self, dir: &Dir, segment: &Segment, bytes: &[u8]) -> Result<bool> {
        let first = self.end.offset;
        if bytes.len() < frame::HEADER_LEN {
            return Err(self.lost_record(dir));
        }
        let from = |offset: u32| &bytes[(offset - first) as usize..];
        let header_at = |offset: u32| Header::decode(from(offset), segment.salt, offset);

        let mut proven = first;
        while let Some(header) = header_at(self.end.offset) {
            proven = proven.max(header.synced);
            self.synced = Position {
                offset: proven,
                ..self.end
            };
            match (header.kind, header.payload(from(self.end.offset))) {
                (Kind::Record, Some(payload)) => {
                    self.end.offset += frame::frame_len(payload.len()) as u32;
                    self.records.push(Record {
                        payload: payload.to_vec(),
                        end: self.end,
                    });
                }
                (Kind::Next, _) => {
                    let end = self.end.offset + frame::HEADER_LEN as u32;
                    self.unproven.push((segment.number, proven..end));
                    return Ok(true);
                }
                _ => {
                    self.synced_is_current = true;
                    break;
                }
            }
        }
        self.unproven
            .push((segment.number, proven..self.end.offset));

        let rest = (self.end.offset..first + bytes.len() as u32).step_by(frame::ALIGNMENT);
        for header in rest.filter_map(header_at) {
            if header.synced > self.end.offset {
                return Err(self.lost_record(dir));
            }
            self.torn |= header.kind != Kind::Mark;
        }
        Ok(false)
    }

    fn lost_record(&self, dir: &Dir) -> Error {
        let detail = format!("a synced record at byte {} is unreadable", self.end.offset);
        segment::damaged(dir, self.end.segment, detail)
    }
}

/// Reads up to the mark that ends the frames, or if there is none to the end of the segment.
fn read_to_mark(segment: &Segment, first: u32) -> Result<Vec<u8>> {
    for len in [4 << 10, 64 << 10, 1 << 20] {
        let (mut bytes, mut at) = (segment.read(first, len)?, 0);
        while let Some(header) = (bytes.get(at..))
            .and_then(|frame| Header::decode(frame, segment.salt, first + at as u32))
        {
            at += frame::frame_len(header.payload_len);
            if header.kind == Kind::Mark {
                bytes.truncate(at);
                return Ok(bytes);
            }
        }
    }
    segment.read(first, u32::MAX)
}

fn frame_at(dir: &Dir, id: u64, at: Position) -> Result<Option<Kind>> {
    let segment = Segment::open(dir, id, at.segment, Access::Read)?;
    let bytes = segment.read(at.offset, frame::HEADER_LEN as u32)?;
    match Header::decode(&bytes, segment.salt, at.offset) {
        Some(header) => Ok(Some(header.kind)),
        // A live writer may have recycled the file between the two reads.
        None => Segment::open(dir, id, at.segment, Access::Read).map(|_| None),
    }
}
