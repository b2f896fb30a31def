//! The operations. Each makes sense after any others, so that any may be left out.

use std::ops::Range;

use fastrand::Rng;

use super::happenings::{DAY, DAYS, EVENTS, PERSONS};

/// Two tills are merged into a region and an office, and so is the region into the office.
pub const SITES: usize = 4;
const REGION: usize = 2;
pub const OFFICE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mix {
    Everything,
    /// What jobs do day after day, always with the same flags.
    Ordinary,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub site: usize,
    pub action: Action,
    /// At which access to the disk a copy of it loses power.
    pub crash_at: Option<u64>,
    /// Seeds the questions that follow.
    pub luck: u64,
}

#[derive(Clone, Debug)]
pub enum Action {
    Import(Load),
    /// Some of the site's happenings that it does not have yet.
    Track {
        seconds: Range<i64>,
    },
    /// An event that is in no log, and has no values.
    TrackPlain {
        event: &'static str,
        person: u64,
        day: i64,
    },
    Alias(u64),
    ImportUsers {
        person: u64,
        is_pro: bool,
    },
    Forget(u64),
    Keep {
        event: &'static str,
        days: Option<u32>,
        totals: bool,
    },
    Delete {
        event: &'static str,
        day: i64,
    },
    /// Sets a bit in a day's key, past the writer.
    SetBit {
        event: &'static str,
        person: u64,
        day: i64,
    },
    Merge(usize),
    Backup,
    Restore,
    PowerLoss,
    Compact,
}

#[derive(Clone, Debug)]
pub struct Load {
    /// The site whose log it is.
    pub of: usize,
    /// The seconds that each file covers.
    pub files: Vec<Range<i64>>,
    pub flags: Vec<Flag>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    BareDates,
    Country,
    Amount,
    Count,
    DaysOnly,
    /// The files also have some rows twice.
    EventId,
    Guests,
    Append,
    /// The files also lack some rows.
    Replace,
    Force,
    LacksCountry,
    LittleMemory,
}

fn seconds(rng: &mut Rng) -> Range<i64> {
    let unit = [DAY, DAY / 4][rng.usize(..2)];
    // Few distinct ranges make exact repeats likely.
    let first = rng.i64(0..DAYS / 2) * 2 * DAY + rng.i64(0..2) * unit;
    first..first + unit * [1, 3, 12][rng.usize(..3)]
}

impl Load {
    fn random(rng: &mut Rng, site: usize, mix: Mix) -> Load {
        use Flag::*;
        let mut flags = Vec::from_iter(
            [EventId, Guests, LittleMemory]
                .into_iter()
                .filter(|_| rng.u8(..4) == 0),
        );
        if mix == Mix::Ordinary {
            flags.extend([Country, Amount]);
        } else if rng.u8(..10) == 0 {
            flags = vec![DaysOnly];
        } else {
            flags.extend(
                [Country, Amount, Count]
                    .into_iter()
                    .filter(|_| rng.u8(..4) > 0),
            );
            flags.extend((!flags.contains(&Country) && rng.bool()).then_some(LacksCountry));
        }
        if mix == Mix::Everything {
            flags.extend(
                [&[Append][..], &[Replace], &[Replace, Force], &[], &[], &[]][rng.usize(..6)],
            );
            if rng.u8(..4) == 0 {
                // Only their amounts tell such rows apart.
                flags.extend((!flags.contains(&DaysOnly)).then_some(Amount));
                flags.push(BareDates);
            }
        }
        let is_foreign = site == OFFICE && !flags.contains(&BareDates) && rng.u8(..3) == 0;
        let files = if flags.contains(&Append) {
            1
        } else {
            rng.usize(1..=3)
        };
        Load {
            of: if is_foreign { 0 } else { site },
            files: (0..files).map(|_| seconds(rng)).collect(),
            flags,
        }
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }
}

impl Step {
    pub fn random(seed: u64, mix: Mix, count: usize) -> Vec<Step> {
        let rng = &mut Rng::with_seed(!seed);
        // Each run leaves out some operations, so that the others meet more often.
        let kinds = Vec::from_iter((0..20).filter(|kind| match mix {
            Mix::Everything => *kind < 3 || rng.u8(..4) > 0,
            Mix::Ordinary => *kind < 15,
        }));
        let step = |_| {
            let (mut site, person) = (
                [0, 0, 0, 1, REGION, OFFICE, OFFICE][rng.usize(..7)],
                rng.u64(1..=PERSONS),
            );
            let (event, day) = (EVENTS[rng.usize(..3)], rng.i64(0..DAYS));
            let action = match rng.choice(&kinds).unwrap() {
                0..=4 => Action::Import(Load::random(rng, site, mix)),
                5..=8 => {
                    site = [REGION, OFFICE, OFFICE][rng.usize(..3)];
                    Action::Merge([0, 0, 1, REGION][rng.usize(..=site)])
                }
                9 => Action::Track {
                    seconds: seconds(rng),
                },
                10 => Action::Alias(person),
                11 => Action::ImportUsers {
                    person,
                    is_pro: rng.bool(),
                },
                12 => Action::Forget(person),
                13 => [Action::PowerLoss, Action::Compact, Action::Backup][rng.usize(..3)].clone(),
                14 | 15 => Action::Keep {
                    days: [None, Some(6), Some(9)][rng.usize(..3)],
                    totals: rng.bool(),
                    event,
                },
                16 => Action::Delete { event, day },
                17 => Action::TrackPlain { event, person, day },
                18 => Action::SetBit { event, person, day },
                _ => {
                    site = 0;
                    [Action::Backup, Action::Restore][rng.usize(..2)].clone()
                }
            };
            Step {
                crash_at: (rng.u8(..10) == 0).then(|| rng.u64(..4)),
                luck: rng.u64(..1000),
                site,
                action,
            }
        };
        (0..count).map(step).collect()
    }
}
