//! Finds what a batch's rows say about who is who.

use super::sieve::Sieve;
use super::times::Moment;
use super::users::Users;
use crate::calendar::Day;
use crate::id;
use crate::identity::ANONYMOUS;
use crate::import::layout::{Person, Rule};
use crate::import::records::Records;

/// An id of at least this length, with a hyphen, may have been made up by a vendor for a device.
const LEAST_GENERATED_BYTES: usize = 32;

/// That two ids are one person's, as of some time.
pub struct Link<'a> {
    /// The second since 1970 under each order of day and month. It is 0 in a call without a time.
    pub seconds: [u32; 2],
    /// The kind, the length of the first id, and both ids: what makes two links the same.
    pub claim: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkKind {
    /// The first id becomes an alias of the second, unless it is taken.
    Joins,
    /// The two ids' users become one.
    Unites,
    /// The first id is a vendor's number for a person, and the second that person's user id.
    NumbersUser,
    /// The same, but the second id may be anonymous.
    NumbersVisitor,
}

/// An id, and the prefix with which it goes into the dictionary.
type Prefixed<'a> = [&'a [u8]; 2];

impl<'a> Link<'a> {
    pub fn read(record: &'a [u8]) -> Link<'a> {
        let (seconds, claim) = record.split_at(8);
        let seconds = [0, 1].map(|order| u32::from_le_bytes(seconds.as_chunks().0[order]));
        Link { seconds, claim }
    }

    pub fn kind(&self) -> LinkKind {
        use LinkKind::*;
        [Joins, Unites, NumbersUser, NumbersVisitor][usize::from(self.claim[0])]
    }

    pub fn ids(&self) -> (&'a [u8], &'a [u8]) {
        let length = u16::from_le_bytes([self.claim[1], self.claim[2]]);
        self.claim[3..].split_at(length.into())
    }
}

/// Adds the links of one row.
struct Linker<'a> {
    links: &'a mut Records,
    seconds: [u32; 2],
}

impl<'a> Linker<'a> {
    fn at(links: &'a mut Records, moment: &Moment) -> Linker<'a> {
        let second = |day: Day| day.first_second() + i64::from(moment.second);
        let seconds = moment
            .days
            .map(|day| second(day).clamp(0, i64::from(u32::MAX - 1)) as u32);
        Linker { links, seconds }
    }

    fn push(&mut self, kind: LinkKind, first: Prefixed, second: Prefixed) {
        self.links.push(|out| {
            out.extend(self.seconds.map(u32::to_le_bytes).as_flattened());
            out.push(kind as u8);
            out.extend(((first[0].len() + first[1].len()) as u16).to_le_bytes());
            first
                .iter()
                .chain(&second)
                .for_each(|part| out.extend_from_slice(part));
        });
    }

    fn join_device(&mut self, device: &[u8], user: &[u8]) {
        self.push(LinkKind::Joins, [ANONYMOUS, device], [b"", user]);
    }

    fn push_plain(&mut self, kind: LinkKind, first: &[u8], second: &[u8]) {
        if first != second {
            self.push(kind, [b"", first], [b"", second]);
        }
    }
}

impl Users<'_> {
    /// The links of the calls that unite any two ids. Such a row may have no time and no user of its
    /// own, so it is taken out before those are read. Also returns how many there were.
    pub fn take_unions(&self, sieve: &mut Sieve) -> (Records, u64) {
        let (mut links, mut rows) = (Records::default(), Vec::new());
        let mut linker = Linker {
            links: &mut links,
            seconds: [0; 2],
        };
        self.each_merge(
            sieve,
            |rule| rule == Rule::Any,
            |row, _, one, other| {
                // Of two new ids the second names the user, which a device should not.
                match self.device(other) == other {
                    true => linker.push_plain(LinkKind::Unites, one, other),
                    false => linker.push_plain(LinkKind::Unites, other, one),
                }
                // The call does not say whether an id is anonymous, so it is that one too.
                for id in [one, other]
                    .into_iter()
                    .filter(|_| self.layout.anonymous.is_some())
                {
                    linker.push(LinkKind::Unites, [ANONYMOUS, self.device(id)], [b"", id]);
                }
                rows.push(row);
            },
        );
        rows.iter().for_each(|row| _ = sieve.remove(*row));
        (links, rows.len() as u64)
    }

    /// Adds the links of all other rows. Of two links in one second, the one added first counts first.
    pub fn add_links(&self, moments: &[Moment], sieve: &Sieve, links: &mut Records) {
        let (has_anonymous, mut scratch) = (self.layout.anonymous.is_some(), Default::default());
        self.each_merge(
            sieve,
            |rule| rule != Rule::Any,
            |row, rule, earlier, user| {
                let (mut linker, device) = (Linker::at(links, &moments[row]), self.device(earlier));
                let is_own_device =
                    matches!(self.who(row, &mut scratch), Ok([_, Some(own)]) if own == earlier);
                // The call does not say whether the earlier id was anonymous, so it is linked as both.
                match rule {
                    _ if has_anonymous && device != earlier => {}
                    Rule::Users if is_own_device => {}
                    Rule::Users | Rule::Any => linker.push_plain(LinkKind::Unites, earlier, user),
                    Rule::FreeEarlier => linker.push_plain(LinkKind::Joins, earlier, user),
                    Rule::FreeEither => {
                        linker.push_plain(LinkKind::Joins, earlier, user);
                        linker.push_plain(LinkKind::Joins, user, earlier);
                    }
                }
                if has_anonymous {
                    linker.join_device(device, user);
                }
            },
        );
        for row in sieve
            .rows()
            .take_while(|_| has_anonymous || self.layout.person.is_some())
        {
            let (Ok(who), mut linker) = (
                self.who(row, &mut scratch),
                Linker::at(links, &moments[row]),
            ) else {
                continue;
            };
            if let [Some(user), Some(anonymous)] = who {
                linker.join_device(anonymous, user);
            }
            if self.layout.person.is_some() {
                self.link_person(row, who, &mut linker);
            }
        }
    }

    /// Links a row's own id to the person whom the vendor has found it to be.
    fn link_person(&self, row: usize, [user, anonymous]: [Option<&[u8]>; 2], linker: &mut Linker) {
        let (preset, [mut a, mut b]) = (self.layout.preset, <[Vec<u8>; 2]>::default());
        let Ok(Some(person)) = self.id(self.layout.person, row, &mut a) else {
            return;
        };
        if preset.refuses_to_merge(person) || user.is_some_and(|user| preset.refuses_to_merge(user))
        {
            return;
        }
        let mut is_among = |column: Option<usize>, words: &[&str]| {
            let cell = column.map(|column| id::trim(self.batch.cell(column, row, &mut b)));
            words.iter().any(|word| Some(word.as_bytes()) == cell)
        };
        match (&preset.person, user, anonymous) {
            // A call that the vendor has refused names one person, and is exported under another.
            (Some(Person::OneOfTheIds(_)), Some(user), _)
                if !is_among(self.layout.call, preset.silent_calls) =>
            {
                let device = self.device(person);
                if device == person || self.layout.anonymous.is_none() {
                    linker.push_plain(LinkKind::Unites, person, user);
                }
                let is_generated = person.len() >= LEAST_GENERATED_BYTES && person.contains(&b'-');
                let may_be_device = person != user || (is_generated && anonymous.is_some());
                if may_be_device && self.layout.anonymous.is_some() && anonymous != Some(device) {
                    linker.join_device(device, user);
                }
            }
            (
                Some(Person::Numbered {
                    prefix, is_user, ..
                }),
                Some(user),
                _,
            ) => {
                let is_user = is_user.is_empty() || is_among(self.layout.is_user, &["true"]);
                let kind = if is_user {
                    LinkKind::NumbersUser
                } else {
                    LinkKind::NumbersVisitor
                };
                linker.push(kind, [prefix.as_bytes(), person], [b"", user]);
            }
            (Some(Person::Numbered { prefix, .. }), None, Some(device)) => {
                linker.push(
                    LinkKind::NumbersVisitor,
                    [prefix.as_bytes(), person],
                    [ANONYMOUS, device],
                );
            }
            _ => {}
        }
    }

    /// Shows `visit` each row that is a call with a rule that `picks` chooses, with that rule, its
    /// earlier id and its user.
    fn each_merge(
        &self,
        sieve: &Sieve,
        picks: impl Fn(Rule) -> bool,
        mut visit: impl FnMut(usize, Rule, &[u8], &[u8]),
    ) {
        let merges = || (self.layout.merges.iter()).filter(|(merge, ..)| picks(merge.rule));
        let Some(calls) = self.layout.call.filter(|_| merges().next().is_some()) else {
            return;
        };
        let [mut call, mut a, mut b] = Default::default();
        for row in sieve.rows() {
            let call = id::trim(self.batch.cell(calls, row, &mut call));
            for &(merge, earlier, user) in
                merges().filter(|(merge, ..)| merge.call.as_bytes() == call)
            {
                if let (Ok(Some(earlier)), Ok(Some(user))) = (
                    self.id(Some(earlier), row, &mut a),
                    self.id(Some(user), row, &mut b),
                ) && ![earlier, user]
                    .iter()
                    .any(|id| self.layout.preset.refuses_to_merge(id))
                {
                    visit(row, merge.rule, earlier, user);
                }
            }
        }
    }

    /// An id without the mark that the vendor gives a device.
    fn device<'a>(&self, id: &'a [u8]) -> &'a [u8] {
        let prefix = self.layout.preset.device_prefix.unwrap_or_default();
        id.strip_prefix(prefix.as_bytes()).unwrap_or(id)
    }
}
