//! Chooses the columns of a log by their names.

use super::Import;
use super::lookalikes::simplified;

/// What a column is for, and the names it goes by: without case, spaces or punctuation.
struct Role {
    noun: &'static str,
    flag: &'static str,
    usual: &'static [&'static str],
    /// Tried only when no column has a usual name. A leading `*` stands for any start.
    fallback: &'static [&'static str],
}

#[rustfmt::skip]
const USER: Role = Role {
    noun: "user",
    flag: "--user COL",
    usual: &[
        "user", "userid", "uid", "useruuid", "distinctid", "customer", "customerid", "clientid",
        "accountid", "visitorid", "memberid", "playerid", "personid", "actorid",
    ],
    fallback: &[
        "username", "email", "useremail", "userpseudoid", "anonymousid", "deviceid", "client",
        "account", "visitor", "member", "player", "actor", "who",
    ],
};
#[rustfmt::skip]
const TIME: Role = Role {
    noun: "time",
    flag: "--time COL",
    usual: &[
        "time", "timestamp", "ts", "date", "datetime", "day", "eventtime", "eventtimestamp",
        "eventdate", "eventts", "createdat", "occurredat",
    ],
    fallback: &["*date", "*time", "*timestamp", "*edat", "at", "when", "created", "dt"],
};
const EVENT: Role = Role {
    noun: "event",
    flag: "--event COL, or give all rows one event with --as EVENT",
    usual: &["event", "eventname", "eventtype", "action", "activity"],
    fallback: &["type", "actiontype", "activitytype", "what"],
};

/// The columns to read, as positions in `names`.
#[derive(Clone, Debug)]
pub(super) struct Columns {
    pub names: Vec<String>,
    pub user: usize,
    pub time: usize,
    pub event: Option<usize>,
    pub segments: Vec<usize>,
}

impl Columns {
    pub fn choose(names: Vec<String>, import: &Import) -> Result<Columns, String> {
        let user = USER.choose(&names, &import.user)?;
        let time = TIME.choose(&names, &import.time)?;
        let event = import
            .as_event
            .is_none()
            .then(|| EVENT.choose(&names, &import.event));
        let segments = import.segments.iter().map(|segment| {
            only(
                &names,
                named(&names, segment),
                &format!("named {segment:?}"),
                "--segment COL",
            )
        });
        Ok(Columns {
            event: event.transpose()?,
            segments: segments.collect::<Result<_, _>>()?,
            user,
            time,
            names,
        })
    }

    /// Of the user and the time, how many have a candidate among `names`. A header has both.
    pub fn recognised(names: &[String], import: &Import) -> usize {
        let found = |role: &Role, given| usize::from(!role.candidates(names, given).is_empty());
        found(&USER, &import.user) + found(&TIME, &import.time)
    }

    /// Every position that is read.
    pub fn used(&self) -> impl Iterator<Item = usize> {
        [self.user, self.time]
            .into_iter()
            .chain(self.event)
            .chain(self.segments.iter().copied())
    }
}

impl Role {
    fn choose(&self, names: &[String], given: &Option<String>) -> Result<usize, String> {
        let wanted = match given {
            Some(name) => format!("named {name:?}"),
            None => format!("that looks like the {}", self.noun),
        };
        only(names, self.candidates(names, given), &wanted, self.flag)
    }

    fn candidates(&self, names: &[String], given: &Option<String>) -> Vec<usize> {
        if let Some(given) = given {
            return named(names, given);
        }
        let listed = |list: &[&str], name: &str| {
            let name = simplified(name);
            list.iter().any(|entry| match entry.strip_prefix('*') {
                Some(end) => name.ends_with(end),
                None => name == *entry,
            })
        };
        fn leaf(path: &str) -> &str {
            path.rsplit('.').next().unwrap_or(path)
        }
        first_matches(
            names,
            &[
                &|name| listed(self.usual, name),
                &|name| listed(self.usual, leaf(name)),
                &|name| listed(self.fallback, name) || listed(self.fallback, leaf(name)),
            ],
        )
    }
}

/// The columns that a name given by the user means.
pub(super) fn named(names: &[String], given: &str) -> Vec<usize> {
    let simple = simplified(given);
    first_matches(
        names,
        &[
            &|name| name == given,
            &|name| name.to_lowercase() == given.to_lowercase(),
            &|name| !simple.is_empty() && simplified(name) == simple,
        ],
    )
}

/// The positions that pass the first test which any name passes.
fn first_matches(names: &[String], tests: &[&dyn Fn(&str) -> bool]) -> Vec<usize> {
    let passing = tests
        .iter()
        .map(|test| (0..names.len()).filter(|&i| test(&names[i])).collect());
    passing
        .into_iter()
        .find(|found: &Vec<usize>| !found.is_empty())
        .unwrap_or_default()
}

fn only(names: &[String], found: Vec<usize>, wanted: &str, flag: &str) -> Result<usize, String> {
    let list = |positions: &mut dyn Iterator<Item = usize>| {
        let quoted = positions
            .take(50)
            .map(|i| crate::error::excerpt(names[i].as_bytes()));
        quoted
            .map(|name| format!("{name:?}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    match found[..] {
        [position] => Ok(position),
        [] => Err(format!(
            "no column {wanted} among {}; choose one with {flag}",
            list(&mut (0..names.len()))
        )),
        _ => Err(format!(
            "more than one column {wanted}: {}; choose one with {flag}",
            list(&mut found.into_iter())
        )),
    }
}
