//! The copy's end: which sources it takes, and when it purges.

use bitshelf_wal::Dir;

use super::Lineage;
use super::lineage::add_label;
use super::message::{Greeting, Link, News, Request, garbled};
use super::store::Store;
use super::transfer::Transfer;
use crate::base::codec::ensure;
use crate::base::time::Millis;
use crate::catalog::{Notes, Root};
use crate::runtime::upkeep::PURGE_DELAY;
use crate::runtime::{Presence, directory, reader};
use crate::{Options, Result};

/// The copy is only written, so a small cache will do.
const CACHE_BYTES: u64 = 8 << 20;

/// A directory that is kept a copy of another database. See [`Options::open_replica`].
///
/// No writer can open the directory meanwhile. Read-only handles can, from the end of the first
/// update on, and always see a state that the source has had.
pub struct Replica {
    dir: Dir,
    options: Options,
    /// Given up at any error, so that the next update starts from the files.
    session: Option<Session>,
    rewritten_at: Option<Millis>,
    /// Whether a first update reads all the blobs that it keeps, and replaces those that are damaged.
    pub(crate) checks_every_byte: bool,
    _presence: Presence,
}

/// What holds from a greeting on.
struct Session {
    store: Store,
    source_id: u64,
    /// That of the last root received.
    source_numbering: Option<u64>,
    /// The last requests for a purge that are known here, and how many have been met in these files.
    /// It is missing while they have held nothing.
    purges: Option<Notes>,
}

impl Replica {
    /// A new directory takes the owner and permissions of `model`.
    pub(crate) fn open(mut dir: Dir, options: &Options, model: Option<&Dir>) -> Result<Self> {
        let options = (options.clone()).cache_size(options.cache_size.min(CACHE_BYTES));
        if !directory::is_unfinished_copy(&dir)? {
            if directory::inspect(&dir)?.is_some() {
                // This comes before the lock, which a database in use would refuse for another reason.
                load_unwritten(&dir, &options)?;
                dir = directory::with_permissions(&dir)?;
            } else {
                dir.create()?;
                model.map_or(Ok(()), |model| dir.make_like(model))?;
            }
        }
        let presence = Presence::alone(&dir, &options)?;
        directory::ensure_copy(&dir, &options)?;
        Ok(Self {
            dir,
            options,
            session: None,
            rewritten_at: None,
            checks_every_byte: false,
            _presence: presence,
        })
    }

    /// Whether an update has ever finished, so that the directory can be opened.
    pub fn is_whole(&self) -> Result<bool> {
        Ok(!directory::is_unfinished_copy(&self.dir)?)
    }

    /// Brings the copy up to the source's present state, atomically and durably. `link` carries each
    /// request to the source's [`Feed`](crate::Feed), and returns the answer.
    ///
    /// Successive updates must reach the same feed, until one fails. The next may then reach any,
    /// and keeps what has arrived, unless a writer has had the copy open since its last update. [`Error::NotADatabase`](crate::Error::NotADatabase) says that the source
    /// is another database, or lacks something that the copy has.
    ///
    /// What the source is asked to [purge](crate::Db::purge) leaves the copy's files too: at once,
    /// but no more than once in a quarter of an hour.
    pub fn update(&mut self, mut link: impl FnMut(&[u8]) -> Result<Vec<u8>>) -> Result<()> {
        let mut session = match self.session.take() {
            Some(mut session) => self.receive(&mut session, &mut link).map(|()| session)?,
            None => self.begin(&mut link)?,
        };
        self.rewrite_if_due(&mut session)?;
        self.session = Some(session);
        Ok(())
    }

    /// Does a purge that is owed, however recent the last, and cuts the unused end off the page file.
    /// Dropping the replica is quicker and loses nothing: the purge is then still owed, by the next
    /// replica or writer.
    pub fn close(mut self) -> Result<()> {
        let session = self.session.take();
        let Some(mut session) =
            session.map_or_else(|| self.resume_for_purge(), |it| Ok(Some(it)))?
        else {
            return Ok(());
        };
        if session.owes_purge() {
            self.rewrite(&mut session)?;
        }
        session.store.close()
    }

    /// A session from the files alone, if they owe a purge. The source may be out of reach.
    fn resume_for_purge(&self) -> Result<Option<Session>> {
        let (notes, own) = load_unwritten(&self.dir, &self.options)?;
        let source = own.databases.iter().find(|(_, last)| *last == own.version);
        let Some(&(source_id, _)) = source.filter(|_| notes.owes_purge()) else {
            return Ok(None);
        };
        // Until a checkpoint from after the request has arrived, the copy still needs the old bytes.
        let store = Store::open(&self.dir)?;
        let has_arrived = store.root.notes.purges_asked == notes.purges_asked;
        Ok(has_arrived.then_some(Session {
            store,
            source_id,
            source_numbering: None,
            purges: Some(notes),
        }))
    }

    /// Checks the source before any file is changed, and makes the first update.
    fn begin(&self, link: Link<'_>) -> Result<Session> {
        let (notes, own) = load_unwritten(&self.dir, &self.options)?;
        let is_blank = own.databases.is_empty();
        let greeting = Greeting::decode(&Request::Hello(own).send(link)?).map_err(garbled)?;
        let refusal = match greeting {
            Greeting { format, .. } if format > directory::FORMAT_VERSION => {
                Some("its source has a later format than this version of bitshelf reads")
            }
            _ if is_blank || greeting.continues => None,
            _ if greeting.is_related => {
                Some("it has writes that its source lacks, which an update would destroy")
            }
            _ => Some("it is a copy of another database"),
        };
        refusal.map_or(Ok(()), |reason| Err(directory::unusable(&self.dir, reason)))?;

        let store = Store::open(&self.dir)?;
        let has_had_blobs = store.root.serial > 0 || store.checkpoint()?.has_staged_blobs()?;
        let mut session = Session {
            store,
            source_id: greeting.database_id,
            source_numbering: None,
            purges: has_had_blobs.then_some(notes),
        };
        self.receive(&mut session, link)?;
        if !self.is_whole()? {
            directory::finish_copy(&self.dir)?;
        }
        Ok(session)
    }

    fn receive(&self, session: &mut Session, link: Link<'_>) -> Result<()> {
        let answer = Request::News.send(link)?;
        let news = News::decode(&answer).map_err(garbled)?;
        if news.root.is_empty() {
            ensure(session.source_numbering.is_some()).map_err(garbled)?;
            return match news.commits {
                [] => Ok(()),
                commits => session.store.append(&self.labelled(session, commits)),
            };
        }
        let mut root = Root::decode(news.root).map_err(garbled)?;
        let own = &session.store.root;
        root.numbering = match session.source_numbering.replace(root.numbering) {
            Some(last) if last == root.numbering => own.numbering,
            _ => own.serial + 1,
        };
        session.learn_of_purges(root.notes);
        let commits = self.labelled(session, news.commits);
        drop(answer);
        let transfer = Transfer::new(&root, link, self.checks_every_byte);
        transfer.run(&mut session.store, root, &commits)
    }

    fn rewrite_if_due(&mut self, session: &mut Session) -> Result<()> {
        let now = self.options.now();
        let is_rested = (self.rewritten_at).is_none_or(|last| now.abs_diff(last) >= PURGE_DELAY);
        if is_rested && (session.owes_purge() || session.store.is_wasteful()) {
            self.rewrite(session)?;
        }
        Ok(())
    }

    fn rewrite(&mut self, session: &mut Session) -> Result<()> {
        self.rewritten_at = Some(self.options.now());
        session.store.rewrite()?;
        if let Some(purges) = &mut session.purges {
            purges.purges_done = purges.purges_asked;
        }
        session.store.append(&self.labelled(session, &[]))
    }

    fn labelled(&self, session: &Session, commits: &[u8]) -> Vec<u8> {
        let (mut commits, now) = (commits.to_vec(), self.options.now());
        let purges_done = session.purges.map_or(0, |purges| purges.purges_done);
        add_label(session.source_id, purges_done, now, &mut commits);
        commits
    }
}

impl Session {
    fn owes_purge(&self) -> bool {
        self.purges.is_some_and(|purges| purges.owes_purge())
    }

    /// A request is known by its number and its time. The number alone may be that of one which was
    /// made of the copy itself, or of another source.
    fn learn_of_purges(&mut self, source: Notes) {
        let last_request = |notes: Notes| (notes.purges_asked, notes.purge_asked_at);
        let purges_done = match self.purges {
            None => source.purges_asked,
            Some(own) if last_request(own) == last_request(source) => own.purges_done,
            Some(_) => source.purges_asked.saturating_sub(1),
        };
        self.purges = Some(Notes {
            purges_done,
            ..source
        });
    }
}

/// The notes and the sources of a copy that no one has written to. One that has yet to get its first
/// update has no sources.
fn load_unwritten(dir: &Dir, options: &Options) -> Result<(Notes, Lineage)> {
    let view = options.view(reader::load(dir, options, None)?);
    let sources = Lineage::of(&view)?.sources();
    let is_blank = sources.version == 0 && directory::is_unfinished_copy(dir)?;
    if is_blank || !sources.has_parted() {
        return Ok((view.state.notes, sources));
    }
    let reason = match sources.databases[..] {
        [] => "it holds a database that is no copy of this one",
        _ => "it has been written to since it was copied, and an update would destroy that",
    };
    Err(directory::unusable(dir, reason))
}
