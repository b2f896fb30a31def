//! Gathers which ids belong to which users, and joins them when all rows are in.
//!
//! A device goes to its first user by the rows' times, so no link is sure before the end.

use std::path::Path;

use bitshelf::Transaction;
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::spill::Spill;
use super::table::Table;
use crate::Result;
use crate::identity::ANONYMOUS;
use crate::import::ids::Fingerprint;
use crate::import::map::{Link, LinkKind};
use crate::import::records::Records;

/// About what a link costs while it is being joined, apart from its ids.
const JOINING_BYTES: usize = 160;

pub struct Links {
    /// The earliest second of the links met lately. Most rows only repeat one of them.
    recent: Table,
    joins: Spill,
    unions: Spill,
    numbers: Spill,
    /// How many links have been set aside. Each is stored with its place among them.
    count: u64,
    memory: usize,
    seed: u64,
}

/// A link that was set aside.
struct Held(Box<[u8]>);

/// Links with the same first id. Nearly all groups have one.
type Group = SmallVec<[Held; 1]>;

impl Held {
    fn link(&self) -> Link<'_> {
        Link::read(&self.0[8..])
    }

    fn place(&self) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[0])
    }
}

impl Links {
    pub fn new(folder: &Path, memory: usize, seed: u64) -> Links {
        Links {
            recent: Table::new(),
            joins: Spill::new(folder, memory / 32),
            unions: Spill::new(folder, memory / 64),
            numbers: Spill::new(folder, memory / 64),
            count: 0,
            memory,
            seed,
        }
    }

    pub fn add(&mut self, links: &Records) -> Result<()> {
        for record in links.iter() {
            let link = Link::read(record);
            let (claim, [second, other]) =
                (Fingerprint::of_text(link.claim, self.seed), link.seconds);
            if second == other {
                if self
                    .recent
                    .get(claim)
                    .is_some_and(|earliest| earliest <= second)
                {
                    continue;
                }
                if !self.recent.put(claim, second, self.memory / 16) {
                    self.recent = Table::new();
                }
            }
            let spill = match link.kind() {
                LinkKind::Joins => &mut self.joins,
                LinkKind::Unites => &mut self.unions,
                LinkKind::NumbersUser | LinkKind::NumbersVisitor => &mut self.numbers,
            };
            self.count += 1;
            spill.add(
                Fingerprint::of_text(link.ids().0, self.seed).hash(),
                |out| {
                    out.extend(self.count.to_le_bytes());
                    out.extend_from_slice(record);
                },
            )?;
        }
        Ok(())
    }

    /// Joins as many ids in one pass over the keys as memory holds, and returns how many it joined.
    /// `order` is that of dates.
    pub fn join(mut self, tx: &mut Transaction, order: usize) -> Result<u64> {
        self.recent = Table::new();
        let limits = (self.memory.max(64 << 10), self.seed);
        let when = |held: &Held| (held.link().seconds[order], held.place());
        let mut joined = 0;
        while let Some(groups) = next_groups(&mut self.joins, limits, |group, link| {
            // Only the earliest link of an id can join it.
            if when(&link) < when(&group[0]) {
                group[0] = link;
            }
        })? {
            // If an id goes to one that later goes to a third, the order decides.
            let mut links = Vec::from_iter(groups.into_iter().flatten());
            links.sort_by_cached_key(when);
            joined += tx.join_ids(&pairs(&links))?.joined;
        }
        while let Some(groups) = next_groups(&mut self.unions, limits, add_if_new)? {
            let mut links = Vec::from_iter(groups.into_iter().flatten());
            links.sort_by_cached_key(Held::place);
            joined += tx.unite_ids(&pairs(&links))?.joined;
        }
        while let Some(persons) = next_groups(&mut self.numbers, limits, add_if_new)? {
            joined += join_persons(tx, persons)?;
        }
        Ok(joined)
    }
}

fn pairs(links: &[Held]) -> Vec<(&[u8], &[u8])> {
    links.iter().map(|held| held.link().ids()).collect()
}

/// Repeats are usually close together, and one that is missed does no harm.
fn add_if_new(group: &mut Group, link: Held) {
    if group
        .iter()
        .rev()
        .take(8)
        .all(|held| held.link().claim != link.link().claim)
    {
        group.push(link);
    }
}

/// Takes links out of `spill`, about `budget` bytes of them, in groups with the same first id. `add`
/// puts each further link into its group.
fn next_groups(
    spill: &mut Spill,
    (budget, seed): (usize, u64),
    add: impl Fn(&mut Group, Held),
) -> Result<Option<Vec<Group>>> {
    let (mut groups, mut bytes) = (HashMap::<[u8; 16], Group>::default(), 0);
    while bytes <= budget
        && let Some(part) = spill.next_part()
    {
        for block in part {
            for record in spill.read(block)?.iter() {
                let held = Held(record.into());
                let first = Fingerprint::of_text(held.link().ids().0, seed);
                let added = if let Some(group) = groups.get_mut(&first.0) {
                    let before = group.len();
                    add(group, held);
                    group.len() - before
                } else if bytes > budget {
                    spill.add(first.hash(), |out| out.extend_from_slice(record))?;
                    0
                } else {
                    groups.insert(first.0, smallvec![held]);
                    1
                };
                bytes += added * (record.len() + JOINING_BYTES);
            }
        }
    }
    Ok((!groups.is_empty()).then(|| groups.into_values().collect()))
}

/// Makes one user of the ids that a vendor has given one number, and returns how many it joined.
///
/// The number becomes an alias of that user, for later imports to find. A lone visitor does not get
/// it, since an id that has an alias could no longer be joined to its user at a login.
fn join_persons(tx: &mut Transaction, mut persons: Vec<Group>) -> Result<u64> {
    let is_user = |held: &Held| held.link().kind() == LinkKind::NumbersUser;
    for links in &mut persons {
        // The first id names the person. The ids that trackers make up are the long ones.
        links
            .sort_unstable_by_key(|held| (!is_user(held), held.link().ids().1.len(), held.place()));
    }
    persons.sort_by_cached_key(|links| links[0].place());
    let known = tx.offsets_of(&Vec::from_iter(
        persons.iter().map(|links| links[0].link().ids().0),
    ))?;
    let (mut new_numbers, mut devices, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for (links, offset) in persons.iter().zip(known) {
        let (all, is_new) = (pairs(links), offset.is_none());
        if is_new && !is_user(&links[0]) && all.iter().all(|pair| *pair == all[0]) {
            continue;
        }
        new_numbers.extend(is_new.then_some(all[0]));
        for &(number, id) in &all[usize::from(is_new)..] {
            // A shared device stays with its first user, and never merges two.
            match id.starts_with(ANONYMOUS) {
                true => devices.push((id, number)),
                false => others.push((id, number)),
            }
        }
    }
    tx.join_ids(&new_numbers)?;
    Ok(tx.unite_ids(&others)?.joined + tx.join_ids(&devices)?.joined)
}
