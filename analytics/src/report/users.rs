//! The users behind a number.

use bitshelf::{Block, Expr, Key, Transaction, View};
use roaring::RoaringTreemap;

use super::id_map::IdMap;
use super::part::{Part, positions};
use super::selection::Selection;
use super::{Reports, Shards};
use crate::store::keys;
use crate::{Error, Result};

const BATCH: usize = 1 << 16;
/// A scan for users covers this many candidates at a time, which bounds its memory.
const STRIPE: u64 = 1 << 20;

/// The users behind one number of a report. Use it with the view that the report read.
///
/// ```
/// use bitshelf_analytics::{Error, Reports, Time, track};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let mut tx = db.begin()?;
/// track(&mut tx, "login", "ada", Time::Now)?;
/// let users = Reports::new(&tx)?.active_users("login", None)?;
///
/// let mut ids = Vec::new();
/// users.for_each_id(&tx, |id| Ok::<_, Error>(ids.push(id.to_vec())))?;
/// assert_eq!(ids, [b"ada"]);
/// assert_eq!(users.store(&mut tx, "audience")?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Users {
    parts: Vec<(Part, Set)>,
    mapped: bool,
    shards: Option<Shards>,
    id_map: Option<IdMap>,
}

/// Marks the positions of a block that belong to a set, in words that are all zero at first.
type Pick = Box<dyn Fn(&Block, &mut [u64]) + Send + Sync>;

/// Some users of one part, before they are narrowed to the audience.
pub(super) struct Set {
    inputs: Vec<Expr>,
    /// Without one, the set is its one input.
    pick: Option<Pick>,
}

impl From<Expr> for Set {
    fn from(users: Expr) -> Set {
        Set {
            inputs: vec![users],
            pick: None,
        }
    }
}

impl Set {
    /// Users whom a scan finds, where no expression of reasonable size says who they are.
    pub fn picked(
        inputs: Vec<Expr>,
        pick: impl Fn(&Block, &mut [u64]) + Send + Sync + 'static,
    ) -> Set {
        let pick = Some(Box::new(pick) as Pick);
        Set { inputs, pick }
    }

    fn as_expr(&self, part: &Part) -> Option<Expr> {
        match self.pick {
            None => Some(part.narrow(self.inputs[0].clone())),
            Some(_) => None,
        }
    }

    /// The users of a block who are in the audience.
    fn mark(&self, block: &Block, counted: &[u64], found: &mut Vec<u64>) {
        found.clear();
        found.resize(block.words(), 0);
        match &self.pick {
            Some(pick) => pick(block, found),
            None => found.copy_from_slice(block.input(0)),
        }
        found.iter_mut().zip(counted).for_each(|(a, b)| *a &= b);
    }

    /// The bits of the stripe that starts at `from`, in order, and where the next one starts.
    fn stripe(&self, view: &View, part: &Part, from: u64) -> Result<(Vec<u64>, Option<u64>)> {
        let next = view.select(Expr::any(&self.inputs) & Expr::range(from..), STRIPE)?;
        let within = Some(from..=next.map_or(u64::MAX, |next| next - 1));
        let init = || (Vec::new(), Vec::new());
        let threads = part.scan(
            view,
            self.inputs.clone(),
            within,
            init,
            |(bits, found), block, counted| {
                self.mark(block, counted, found);
                bits.extend(positions(found).map(|position| block.offset(position)));
            },
        )?;
        let mut bits: Vec<u64> = threads.into_iter().flat_map(|(bits, _)| bits).collect();
        bits.sort_unstable();
        Ok((bits, next))
    }
}

impl Reports<'_> {
    /// The users that `find` gives in each part.
    pub(super) fn users<S: Into<Set>>(
        &self,
        of: &[&Selection],
        find: impl Fn(&Part) -> Result<S>,
    ) -> Result<Users> {
        let with_set = |part| find(&part).map(|set| (part, set.into()));
        let parts = self.parts(of)?.into_iter().map(with_set);
        Ok(Users {
            parts: parts.collect::<Result<_>>()?,
            mapped: of.iter().any(|events| events.is_mapped()),
            shards: self.shards,
            id_map: self.id_map_for(of)?.cloned(),
        })
    }
}

/// A place among [`Users`]. It borrows no view, so a transaction can write between its steps.
#[derive(Default)]
struct Cursor {
    part: usize,
    from: u64,
}

impl Users {
    /// How many they are.
    pub fn count(&self, view: &View) -> Result<u64> {
        let count = |(part, set): &(Part, Set)| match set.as_expr(part) {
            Some(users) => Ok(view.count(users)?),
            None => {
                let counts = part.tally(
                    view,
                    set.inputs.clone(),
                    1,
                    |counts, found, block, counted| {
                        set.mark(block, counted, found);
                        counts[0] += bitshelf::words::count(found);
                    },
                )?;
                Ok(counts[0])
            }
        };
        self.parts.iter().map(count).sum()
    }

    /// Calls `visit` with each user's own id, in the order of their offsets, shard by shard.
    /// With an [`id_map`](Reports::id_map) they come in its order.
    pub fn for_each_id<E: From<Error>>(
        &self,
        view: &View,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(map) = &self.id_map {
            let mut all = RoaringTreemap::new();
            self.for_each_batch(view, |offsets| {
                all.extend(offsets);
                Ok::<_, Error>(())
            })?;
            return map.for_each_id(view, all, |_, id| visit(id));
        }
        self.for_each_batch(view, |offsets| {
            if !self.mapped {
                let mut digits = itoa::Buffer::new();
                let mut offsets = offsets.iter();
                return offsets.try_for_each(|&offset| visit(digits.format(offset).as_bytes()));
            }
            let ids = view.ids_of(offsets).map_err(Error::from)?;
            for (id, offset) in ids.into_iter().zip(offsets) {
                visit(&id.ok_or_else(|| {
                    Error::Mismatch(format!(
                        "offset {offset} has no id: it was set directly in a bitmap of mapped ids"
                    ))
                })?)?;
            }
            Ok(())
        })
    }

    /// Replaces `key` with these users, and returns their number.
    pub fn store(&self, tx: &mut Transaction, key: impl Into<Key>) -> Result<u64> {
        if let Some(users) = self.as_expr() {
            return Ok(tx.store(key, users)?);
        }
        // They gather elsewhere, since `key` may be one of the inputs. Storing none of the inputs'
        // users gives the new key their kind of offsets.
        let scratch = keys::hidden("report:", "users");
        let inputs = self.parts.iter().take(1).flat_map(|(_, set)| &set.inputs);
        tx.store(&scratch, Expr::any(inputs) & Expr::empty())?;
        let (mut cursor, mut stored) = (Cursor::default(), 0);
        while let Some(offsets) = self.next_stripe(tx, &mut cursor)? {
            for batch in offsets.chunks(BATCH) {
                stored += tx.set_many(&scratch, batch)?;
            }
        }
        tx.rename(scratch, key)?;
        Ok(stored)
    }

    fn as_expr(&self) -> Option<Expr> {
        match &self.parts[..] {
            [(part, set)] if part.shard().is_none() => set.as_expr(part),
            _ => None,
        }
    }

    fn for_each_batch<E: From<Error>>(
        &self,
        view: &View,
        mut visit: impl FnMut(&[u64]) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(users) = self.as_expr() {
            let mut offsets = view.iter(users).map_err(Error::from)?;
            while let Some(batch) = offsets.next_batch().map_err(Error::from)? {
                visit(batch)?;
            }
            return Ok(());
        }
        let mut cursor = Cursor::default();
        while let Some(offsets) = self.next_stripe(view, &mut cursor)? {
            offsets.chunks(BATCH).try_for_each(&mut visit)?;
        }
        Ok(())
    }

    /// The next offsets, as the application numbers its users.
    fn next_stripe(&self, view: &View, cursor: &mut Cursor) -> Result<Option<Vec<u64>>> {
        let Some((part, set)) = self.parts.get(cursor.part) else {
            return Ok(None);
        };
        let (mut offsets, next) = set.stripe(view, part, cursor.from)?;
        cursor.part += usize::from(next.is_none());
        cursor.from = next.unwrap_or(0);
        if let Some(shard) = part.shard() {
            let rule = self.shards.ok_or(Error::NoShardRule)?;
            let shard = rule.number(shard)?;
            for offset in &mut offsets {
                *offset = rule.join(shard, *offset)?;
            }
        }
        Ok(Some(offsets))
    }
}
