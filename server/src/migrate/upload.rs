//! Writes keys to Redis, each atomically, with no request that keeps Redis busy for long.
//!
//! Small keys share a `MULTI`. A large one is built piece by piece under another name, and renamed.

use bitshelf::{Key, KeyInfo, KeyKind, View};
use redis::{Cmd, Pipeline};

use crate::Error;
use crate::commands::unix_millis;
use crate::remote::Link;

const PIECE_BYTES: usize = 1024 * 1024;
/// What a field or a key counts for besides its bytes.
const OVERHEAD_BYTES: usize = 256;
/// A draft that a broken run has left disappears after this time.
const DRAFT_SECONDS: u64 = 3600;

pub struct Upload<'a> {
    view: &'a View,
    /// The writes of the next `MULTI`, and their size.
    batch: Pipeline,
    bytes: usize,
}

impl<'a> Upload<'a> {
    pub fn new(view: &'a View) -> Self {
        let (batch, bytes) = (redis::pipe(), 0);
        Self { view, batch, bytes }
    }

    pub fn add(&mut self, link: &mut Link, key: &Key, info: &KeyInfo) -> Result<(), Error> {
        let suffix = format!(":bitshelf-draft-{:016x}", fastrand::u64(..));
        let draft = Draft([key.name(), suffix.as_bytes()].concat());
        match info.kind {
            KeyKind::Hash => self.add_hash(link, key, &draft)?,
            _ => self.add_string(link, key, info.byte_len, &draft)?,
        }
        match info.expires_at {
            Some(time) => (self.batch.cmd("PEXPIREAT").arg(key.name())).arg(unix_millis(time)),
            None => self.batch.cmd("PERSIST").arg(key.name()),
        };
        self.bytes += key.name().len() + OVERHEAD_BYTES;
        match self.bytes >= PIECE_BYTES {
            true => self.flush(link),
            false => Ok(()),
        }
    }

    pub fn flush(&mut self, link: &mut Link) -> Result<(), Error> {
        if !self.batch.is_empty() {
            self.batch.atomic().exec(link)?;
        }
        *self = Self::new(self.view);
        Ok(())
    }

    fn add_string(
        &mut self,
        link: &mut Link,
        key: &Key,
        len: u64,
        draft: &Draft,
    ) -> Result<(), Error> {
        let mut piece = vec![0; len.min(PIECE_BYTES as u64) as usize];
        if len == piece.len() as u64 {
            self.view.read_bytes(key, 0, &mut piece)?;
            self.bytes += piece.len();
            self.batch.cmd("SET").arg(key.name()).arg(piece);
            return Ok(());
        }
        // With its last byte written first, Redis allocates the string once, and fills it with zeros.
        draft.write(link, draft.command("SETRANGE").arg(len - 1).arg(b"\0"))?;
        for start in (0..len).step_by(PIECE_BYTES) {
            piece.truncate((len - start).min(PIECE_BYTES as u64) as usize);
            self.view.read_bytes(key, start, &mut piece)?;
            if piece.iter().any(|byte| *byte != 0) {
                draft.write(link, draft.command("SETRANGE").arg(start).arg(&piece))?;
            }
        }
        self.publish(draft, key);
        Ok(())
    }

    fn add_hash(&mut self, link: &mut Link, key: &Key, draft: &Draft) -> Result<(), Error> {
        let (mut words, mut bytes, mut is_drafted) = (Vec::new(), 0, false);
        self.view.hash(key)?.scan(0, usize::MAX, |field, value| {
            if bytes >= PIECE_BYTES {
                draft.write(link, draft.command("HSET").arg(std::mem::take(&mut words)))?;
                (bytes, is_drafted) = (0, true);
            }
            bytes += field.len() + value.len() + OVERHEAD_BYTES;
            words.extend([field.to_vec(), value.to_vec()]);
            Ok::<_, Error>(())
        })?;
        if is_drafted {
            draft.write(link, draft.command("HSET").arg(words))?;
            self.publish(draft, key);
        } else {
            self.bytes += bytes;
            self.batch.cmd("DEL").arg(key.name());
            self.batch.cmd("HSET").arg(key.name()).arg(words);
        }
        Ok(())
    }

    /// The batch counts as full, so that the draft does not wait.
    fn publish(&mut self, draft: &Draft, key: &Key) {
        self.batch.cmd("RENAME").arg(&draft.0).arg(key.name());
        self.bytes += PIECE_BYTES;
    }
}

/// The name under which a large key is built.
struct Draft(Vec<u8>);

impl Draft {
    fn command(&self, name: &str) -> Cmd {
        let mut command = redis::cmd(name);
        command.arg(&self.0);
        command
    }

    fn write(&self, link: &mut Link, command: &mut Cmd) -> Result<(), Error> {
        let mut both = redis::pipe();
        both.atomic().add_command(std::mem::take(command));
        Ok(both
            .cmd("EXPIRE")
            .arg(&self.0)
            .arg(DRAFT_SECONDS)
            .exec(link)?)
    }
}
