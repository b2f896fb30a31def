//! Tells columns by their names.

use crate::error::excerpt;
use crate::import::fault::{Failure, Setting};
use crate::import::lookalikes::simplified;

/// What a column is for, and the names it goes by: without case, spaces or punctuation.
pub struct Role {
    pub noun: &'static str,
    pub setting: Setting,
    /// A column with a name of an earlier rank wins. A leading `*` stands for any start, and
    /// counts only for names that are not listed.
    ranks: &'static [&'static [&'static str]],
}

#[rustfmt::skip]
pub const USER: Role = Role {
    noun: "user",
    setting: Setting::User,
    ranks: &[
        &[
            "user", "userid", "uid", "useruuid", "distinctid", "customer", "customerid",
            "visitorid", "memberid", "playerid", "personid", "actorid",
        ],
        // An account or a client may be a company or a program, and an address may change.
        &[
            "accountid", "clientid", "username", "email", "useremail", "client", "account",
            "visitor", "member", "player", "actor", "who",
        ],
        &["userpseudoid", "anonymousid", "anonid", "deviceid"],
    ],
};
pub const ANONYMOUS: Role = Role {
    noun: "anonymous id",
    setting: Setting::Anonymous,
    ranks: &[&["anonymousid", "anonid", "userpseudoid"]],
};
#[rustfmt::skip]
pub const TIME: Role = Role {
    noun: "time",
    setting: Setting::Time,
    ranks: &[
        &[
            "time", "timestamp", "ts", "date", "datetime", "day", "eventtime", "eventtimestamp",
            "eventdate", "eventts", "occurredat",
        ],
        &["*date", "*time", "*timestamp", "*edat", "paidat", "at", "when", "created", "dt"],
        // These say when a row was handled, not when its event happened.
        &["updatedat", "modifiedat", "deletedat", "receivedat", "insertedat", "loadedat"],
    ],
};
pub const EVENT: Role = Role {
    noun: "event",
    setting: Setting::Event,
    ranks: &[
        &["event", "eventname", "eventtype", "action", "activity"],
        &["type", "actiontype", "activitytype", "what"],
    ],
};

impl Role {
    /// How well a name fits, if at all; lower is better. A nested field is known by its last part.
    pub fn rank(&self, path: &str) -> Option<usize> {
        let rank = |name: &str| {
            let name = simplified(name);
            let ends = |entry: &&str| {
                entry
                    .strip_prefix('*')
                    .is_some_and(|end| name.ends_with(end))
            };
            let listed = self.ranks.iter().position(|rank| rank.contains(&&*name));
            listed.or_else(|| self.ranks.iter().position(|rank| rank.iter().any(ends)))
        };
        let nested = || Some(rank(path.rsplit_once('.')?.1)? * 2 + 1);
        let whole = rank(path).map(|rank| rank * 2);
        // Among the doubtful names, a nested one is as likely as any other.
        let best = whole.into_iter().chain(nested()).min()?;
        Some(if best < 2 { best } else { best & !1 })
    }

    /// Whether a name is one that counts only for want of any other.
    pub fn is_last_resort(&self, name: &str) -> bool {
        self.rank(name) == Some((self.ranks.len() - 1) * 2)
    }

    /// The names that fit best.
    pub fn candidates<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Vec<&'a String> {
        let ranked = names
            .into_iter()
            .filter_map(|name| Some((self.rank(name)?, name)));
        let ranked: Vec<_> = ranked.collect();
        let best = ranked.iter().map(|(rank, _)| *rank).min();
        let best = ranked.iter().filter(|(rank, _)| Some(*rank) == best);
        best.map(|(_, name)| *name).collect()
    }
}

/// The positions of the columns that a name given by the user means.
pub fn named(names: &[String], given: &str) -> Vec<usize> {
    let simple = simplified(given);
    let tests: [&dyn Fn(&str) -> bool; 3] = [
        &|name| name == given,
        &|name| name.to_lowercase() == given.to_lowercase(),
        &|name| !simple.is_empty() && simplified(name) == simple,
    ];
    let mut passing =
        (tests.iter()).map(|test| Vec::from_iter((0..names.len()).filter(|&i| test(&names[i]))));
    passing.find(|found| !found.is_empty()).unwrap_or_default()
}

pub fn missing(wanted: &str, names: &[String], setting: Setting) -> Failure {
    let problem = format!("no column {wanted} among {}", list(names));
    Failure::Layout(problem, Some(setting))
}

pub fn several<'a>(
    wanted: &str,
    names: impl IntoIterator<Item = &'a String>,
    setting: Setting,
) -> Failure {
    let problem = format!("more than one column {wanted}: {}", list(names));
    Failure::Layout(problem, Some(setting))
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let quoted = names.into_iter().take(50);
    let quoted = quoted.map(|name| format!("{:?}", excerpt(name.as_bytes())));
    quoted.collect::<Vec<_>>().join(", ")
}
