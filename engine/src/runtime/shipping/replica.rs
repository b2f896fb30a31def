//! The copy's end: which sources it takes, and when it purges.

use bitshelf_wal::Dir;

use super::Lineage;
use super::lineage::add_stamp;
use super::message::{Greeting, Link, News, Request, garbled};
use super::store::Store;
use super::transfer::Transfer;
use crate::base::codec::ensure;
use crate::base::time::Millis;
use crate::bitmap::entry::Entry;
use crate::catalog::Root;
use crate::runtime::upkeep::PURGE_DELAY;
use crate::runtime::{Presence, directory, reader};
use crate::{Error, Options, Result, Space, View};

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
    _presence: Presence,
}

/// What holds from a greeting on.
struct Session {
    store: Store,
    source_id: u64,
    /// That of the last root received.
    source_numbering: Option<u64>,
    /// How many of the source's requests for a purge have been met in these files.
    purges_done: u64,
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
    /// and fetches no blob that has already arrived. [`Error::NotADatabase`] says that the source
    /// is another database, or lacks something that the copy has.
    ///
    /// What the source is asked to [purge](crate::Db::purge) leaves the copy's files too: at once,
    /// but no more than once in a quarter of an hour.
    pub fn update(&mut self, mut link: impl FnMut(&[u8]) -> Result<Vec<u8>>) -> Result<()> {
        let mut session = match self.session.take() {
            Some(mut session) => self
                .receive(&mut session, &mut link, None)
                .map(|()| session)?,
            None => self.begin(&mut link)?,
        };
        self.rewrite_if_due(&mut session)?;
        self.session = Some(session);
        Ok(())
    }

    /// Cuts the unused end off the page file. Dropping the replica loses nothing either.
    pub fn close(self) -> Result<()> {
        self.session.map_or(Ok(()), |session| session.store.close())
    }

    /// Checks the source before any file is changed, and makes the first update.
    fn begin(&self, link: Link<'_>) -> Result<Session> {
        let Greeting { format, lineage } =
            Greeting::decode(&Request::Hello.send(link)?).map_err(garbled)?;
        if format > directory::FORMAT_VERSION {
            let reason = format!("its source has format {format}, which needs a later bitshelf");
            return Err(directory::unusable(&self.dir, reason));
        }
        let (view, own) = load_unwritten(&self.dir, &self.options)?;
        if !own.databases.is_empty() && !lineage.continues(&own) {
            return Err(match lineage.is_related_to(&own) {
                true => self.diverged(),
                false => directory::unusable(&self.dir, "it is a copy of another database"),
            });
        }
        let store = Store::open(&self.dir)?;
        let has_had_blobs = store.root.serial > 0 || store.checkpoint()?.has_staged_blobs()?;
        let mut session = Session {
            store,
            source_id: lineage.databases[0].0,
            source_numbering: None,
            purges_done: match has_had_blobs {
                true => view.state.notes.purges_done,
                false => u64::MAX,
            },
        };
        self.receive(&mut session, link, Some(&view))?;
        if !self.is_whole()? {
            directory::finish_copy(&self.dir)?;
        }
        Ok(session)
    }

    /// `before` is the copy's state, if the source has yet to be compared with it.
    fn receive(&self, session: &mut Session, link: Link<'_>, before: Option<&View>) -> Result<()> {
        let answer = Request::News.send(link)?;
        let news = News::decode(&answer).map_err(garbled)?;
        if news.root.is_empty() {
            ensure(session.source_numbering.is_some()).map_err(garbled)?;
            return match news.commits {
                [] => Ok(()),
                commits => session.store.append(&self.stamped(session, commits)),
            };
        }
        let mut root = Root::decode(news.root).map_err(garbled)?;
        let own = &session.store.root;
        root.numbering = match session.source_numbering.replace(root.numbering) {
            Some(last) if last == root.numbering => own.numbering,
            _ => own.serial + 1,
        };
        session.purges_done = session.purges_done.min(root.notes.purges_asked);
        let commits = self.stamped(session, news.commits);
        drop(answer);
        let before = before.filter(|view| view.state.version <= root.version);
        let check = |entry: &Entry| before.map_or(Ok(()), |view| self.check_entry(view, entry));
        Transfer::new(&root, link, &check).run(&mut session.store, root, &commits)
    }

    /// A source that was put back from its files, and written to again, has the same id and may have
    /// passed the copy's version. It shows in a key that it dates to before that, and the copy does not.
    fn check_entry(&self, copy: &View, entry: &Entry) -> Result<()> {
        if entry.version > copy.state.version || entry.key.space() == Space::ENGINE {
            return Ok(());
        }
        match copy.state.entry(&entry.key)? {
            Some(own) if (own.version, own.modified) == (entry.version, entry.modified) => Ok(()),
            _ => Err(self.diverged()),
        }
    }

    fn rewrite_if_due(&mut self, session: &mut Session) -> Result<()> {
        let (now, asked) = (self.options.now(), session.store.root.notes.purges_asked);
        let is_rested = (self.rewritten_at).is_none_or(|last| now.abs_diff(last) >= PURGE_DELAY);
        if is_rested && (session.purges_done < asked || session.store.is_wasteful()) {
            self.rewritten_at = Some(now);
            session.store.rewrite()?;
            session.purges_done = asked;
            session.store.append(&self.stamped(session, &[]))?;
        }
        Ok(())
    }

    fn stamped(&self, session: &Session, commits: &[u8]) -> Vec<u8> {
        let (mut commits, now) = (commits.to_vec(), self.options.now());
        add_stamp(session.source_id, session.purges_done, now, &mut commits);
        commits
    }

    fn diverged(&self) -> Error {
        let reason = "it has writes that its source lacks, which an update would destroy";
        directory::unusable(&self.dir, reason)
    }
}

/// The state of a copy that no one has written to, and its sources. One that has yet to get its
/// first update has none.
fn load_unwritten(dir: &Dir, options: &Options) -> Result<(View, Lineage)> {
    let view = options.view(reader::load(dir, options, None)?);
    let sources = Lineage::of(&view)?.sources();
    let is_blank = sources.version == 0 && directory::is_unfinished_copy(dir)?;
    if is_blank || !sources.has_parted() {
        return Ok((view, sources));
    }
    let reason = match sources.databases[..] {
        [] => "it holds a database that is no copy of this one",
        _ => "it has been written to since it was copied, and an update would destroy that",
    };
    Err(directory::unusable(dir, reason))
}
