//! The source's end. It reads the files as a read-only handle would, so it holds up no writer and
//! asks for no checkpoint.

use std::sync::Arc;

use bitshelf_wal::{Contents, Position, Record};

use super::Lineage;
use super::message::{Greeting, News, Request, encode_list, garbled};
use crate::apply::{Payload, check_log_continues};
use crate::base::BlobId;
use crate::base::codec::Encode;
use crate::catalog::Checkpoint;
use crate::runtime::{Handle, directory, reader};
use crate::{Error, Result};

/// An answer ends with the blob that takes it past this.
const ANSWER_BYTES: usize = 2 << 20;
const BLOBS_PER_LIST: usize = 1 << 14;
/// The page file may reach twice its live size, plus this, for the sake of a slow copy.
const SPARE_BYTES: u64 = 64 << 20;

/// Answers the requests of one [`Replica`](crate::Replica). See [`Db::feed`](crate::Db::feed).
pub struct Feed {
    handle: Arc<Handle>,
    /// The database that the replica was told of.
    database_id: Option<u64>,
    sent: Option<Sent>,
    held: Option<Held>,
}

/// How far the replica has been brought.
#[derive(Clone, Copy)]
struct Sent {
    serial: u64,
    log_start: Position,
    log_end: Position,
}

/// The checkpoint whose blobs the replica is fetching. No writer reuses its pages meanwhile.
struct Held {
    checkpoint: Checkpoint,
    most_disk_bytes: u64,
}

impl Feed {
    pub(crate) fn new(handle: Arc<Handle>) -> Self {
        Self {
            handle,
            database_id: None,
            sent: None,
            held: None,
        }
    }

    /// Answers a request that [`Replica::update`](crate::Replica::update) has given to its link.
    pub fn answer(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        match Request::decode(request).map_err(garbled)? {
            Request::Hello(copy) => self.greet(&copy),
            Request::News => self.news(),
            Request::List(first) => {
                let Checkpoint { root, blobs, .. } = self.held()?;
                let ids = first.min(root.next_blob)..root.next_blob;
                Ok(encode_list(&blobs.fingerprints(ids, BLOBS_PER_LIST)?))
            }
            Request::Fetch(ids) => self.fetch(&ids),
        }
    }

    /// Lets go of the checkpoint that the replica is fetching, if that has made the page file grow
    /// past twice its live size and 64 MiB. The update then fails, and the next keeps the blobs that
    /// had arrived. Call this a few times a second for a replica that may be slow.
    pub fn limit_disk(&mut self) {
        (self.held)
            .take_if(|held| held.checkpoint.blobs.file().disk_bytes() > held.most_disk_bytes);
    }

    fn greet(&mut self, copy: &Lineage) -> Result<Vec<u8>> {
        let Handle { dir, options, .. } = &*self.handle;
        (self.sent, self.held) = (None, None);
        self.sync_deferred_commits()?;
        // A commit can be in the files, and so in the copy, a moment before snapshots see it.
        let published = self.handle.latest()?;
        let state = reader::catch_up(dir, options, &published)?.unwrap_or(published);
        let (database_id, view) = (
            state.settled.checkpoint.root.database_id,
            options.view(state),
        );
        self.database_id = Some(database_id);
        let greeting = Greeting {
            // The directory names an older format until the first write, which may come at any time.
            format: directory::read_format(dir)?.max(directory::FORMAT_VERSION),
            database_id,
            is_related: Lineage::of(&view)?.is_related_to(copy),
            continues: copy.leads_to(&view)?,
        };
        Ok(greeting.encode())
    }

    fn news(&mut self) -> Result<Vec<u8>> {
        self.held = None;
        self.sync_deferred_commits()?;
        match self.further_commits()? {
            Some(news) => Ok(news),
            None => self.whole_state(),
        }
    }

    /// The commits since the last news, unless there has been a checkpoint.
    fn further_commits(&mut self) -> Result<Option<Vec<u8>>> {
        let (Some(id), Some(sent)) = (self.database_id, &mut self.sent) else {
            return Ok(None);
        };
        let (dir, start) = (&self.handle.dir, sent.log_end);
        let log = reader::acknowledged(dir, start, || Contents::follow(dir, id, start))?;
        let is_news = |record: &Record| matches!(Payload::decode(&record.payload), Ok(Payload::Checkpoint(serial)) if serial > sent.serial);
        if log.fault.is_some() || log.records.iter().any(is_news) {
            return Ok(None);
        }
        let mut news = News::start(&[]);
        sent.log_end = log.end;
        add_commits(log.records, sent.log_start, &mut news);
        Ok(Some(news))
    }

    fn whole_state(&mut self) -> Result<Vec<u8>> {
        let Handle { dir, options, .. } = &*self.handle;
        let known = self.handle.latest()?.settled.checkpoint.clone();
        let (checkpoint, log) = reader::read_files(dir, options, Some(&known))?;
        check_log_continues(&checkpoint, &log)?;
        let root = &checkpoint.root;
        if self.database_id != Some(root.database_id) {
            return Err(Error::invalid(
                "the copy has not been told of this database",
            ));
        }
        self.sent = Some(Sent {
            serial: root.serial,
            log_start: root.log_position,
            log_end: log.end,
        });
        let mut news = News::start(&root.encode());
        add_commits(log.records, root.log_position, &mut news);
        let disk_bytes = checkpoint.blobs.file().disk_bytes();
        self.held = Some(Held {
            most_disk_bytes: disk_bytes.max(2 * root.live_bytes + SPARE_BYTES),
            checkpoint,
        });
        Ok(news)
    }

    fn fetch(&self, ids: &[BlobId]) -> Result<Vec<u8>> {
        let (blobs, mut answer) = (&self.held()?.blobs, Vec::new());
        for id in ids {
            answer.put_bytes(&blobs.get(*id)?);
            if answer.len() >= ANSWER_BYTES {
                break;
            }
        }
        Ok(answer)
    }

    fn held(&self) -> Result<&Checkpoint> {
        let held = self.held.as_ref().map(|held| &held.checkpoint);
        held.ok_or_else(|| {
            Error::invalid("the source has let go of the checkpoint that this copy was fetching")
        })
    }

    /// At the weaker levels of durability, commits that have returned may not be in the files yet.
    fn sync_deferred_commits(&self) -> Result<()> {
        match self.handle.writer() {
            Ok(writer) if writer.options.defers_syncs() => writer.try_flush().map(drop),
            _ => Ok(()),
        }
    }
}

/// Adds the commits among `records` to a list. The log is that of a checkpoint whose replay begins
/// at `log_start`.
pub(super) fn add_commits(records: Vec<Record>, log_start: Position, commits: &mut Vec<u8>) {
    for Record { payload, .. } in records {
        match Payload::decode(&payload) {
            Ok(Payload::Checkpoint(_)) => {}
            Ok(Payload::Delivery(start, _)) if start != log_start => {}
            Ok(Payload::Delivery(_, list)) => commits.extend_from_slice(list.0),
            _ => commits.put_bytes(&payload),
        }
    }
}
