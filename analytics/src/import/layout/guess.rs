//! Tells columns by their names.

use crate::error::excerpt;
use crate::import::fault::{Failure, Setting};
use crate::import::lookalikes::simplified;
use crate::time::Zone;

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
        &["*date", "*time", "*timestamp", "*tstamp", "*edat", "paidat", "at", "when", "created", "dt"],
        // These say when a row was handled, not when its event happened.
        &["lastupdate", "updatedat", "modifiedat", "deletedat", "receivedat", "insertedat", "loadedat"],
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

/// Words that end in `time` or `date`, and are neither.
#[rustfmt::skip]
const FALSE_ENDINGS: [&str; 12] = [
    "quicktime", "lifetime", "runtime", "uptime", "downtime", "overtime", "realtime", "playtime",
    "airtime", "candidate", "mandate", "validate",
];

/// Splits a header such as `Created date (UTC)` or `time_utc` into its name and the zone it states.
pub fn without_zone(header: &str) -> (&str, Option<Zone>) {
    let bracketed = || header.strip_suffix([')', ']'])?.rsplit_once(['(', '[']);
    let last_word = || {
        header
            .rsplit_once([' ', '_', '-'])
            .filter(|(_, word)| word.eq_ignore_ascii_case("utc"))
    };
    let stated = bracketed().or_else(last_word).and_then(|(name, zone)| {
        let (zone, upper) = (zone.trim(), zone.trim().to_ascii_uppercase());
        let zone = match upper
            .strip_prefix("UTC")
            .or(upper.strip_prefix("GMT"))
            .map(str::trim)
        {
            Some("") => "UTC".to_owned(),
            Some(offset) if offset.len() == 2 => {
                format!("{}0{}", offset.get(..1)?, offset.get(1..)?)
            }
            Some(offset) => offset.to_owned(),
            // Abbreviations such as EST stand for several zones.
            None => zone.contains('/').then(|| zone.to_owned())?,
        };
        Some((name, Some(Zone::named(&zone).ok()?)))
    });
    stated.unwrap_or((header, None))
}

/// The date and the time of day among two names such as `Order Date` and `Order Time`.
pub fn date_and_clock<'a>(names: &[&'a String]) -> Option<(&'a String, &'a String)> {
    let stem = |name: &str, end| {
        Some(
            simplified(without_zone(name).0)
                .strip_suffix(end)?
                .to_owned(),
        )
    };
    let &[a, b] = names else { return None };
    [(a, b), (b, a)]
        .into_iter()
        .find(|(date, clock)| stem(date, "date").is_some_and(|it| Some(it) == stem(clock, "time")))
}

impl Role {
    /// How well a name fits, if at all; lower is better. A nested field is known by its last part.
    pub fn rank(&self, path: &str) -> Option<usize> {
        let path = match self.setting {
            Setting::Time => without_zone(path).0,
            _ => path,
        };
        let rank = |name: &str| {
            let mut words = name.rsplit(|c: char| !c.is_alphanumeric());
            let last_word = words.next().unwrap_or_default().to_lowercase();
            let name = simplified(name);
            let ends = |entry: &&str| {
                entry
                    .strip_prefix('*')
                    .is_some_and(|end| name.ends_with(end) && !FALSE_ENDINGS.contains(&&*last_word))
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
