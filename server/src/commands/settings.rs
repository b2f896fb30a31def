//! `CONFIG`.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use bitshelf::Glob;

use super::failure::{SYNTAX, excerpt};
use super::{Outcome, refuse};
use crate::limits::DATABASES;
use crate::protocol::{self, Args};
use crate::session::Session;
use crate::shared::Shared;
use crate::slowlog::SlowLog;

/// The settings that `CONFIG SET` changes, each with its least and greatest value.
fn adjustable(server: &Shared) -> Vec<(&'static str, &AtomicI64, i64, i64)> {
    let (log, longest) = (&server.slowlog, SlowLog::LARGEST_CAPACITY);
    vec![
        #[cfg(feature = "lua")]
        (
            "script-time-limit",
            &server.scripts.watchdog.limit_millis,
            1,
            i64::MAX,
        ),
        ("slowlog-log-slower-than", &log.threshold, -1, i64::MAX),
        ("slowlog-max-len", &log.capacity, 0, longest),
    ]
}

/// The settings that tools ask about, with the values under which Redis would behave alike.
fn fixed(server: &Shared) -> Vec<(&'static str, String)> {
    let config = &server.config;
    let longest = (server.allowance.argument_bytes).min(server.allowance.request_bytes);
    vec![
        ("appendfsync", "always".to_owned()),
        ("appendonly", "yes".to_owned()),
        ("bind", config.address.ip().to_string()),
        ("cluster-enabled", "no".to_owned()),
        ("databases", DATABASES.to_string()),
        ("latency-monitor-threshold", "0".to_owned()),
        ("latency-tracking", "no".to_owned()),
        ("maxclients", config.max_clients.to_string()),
        ("maxmemory", "0".to_owned()),
        ("maxmemory-policy", "noeviction".to_owned()),
        ("notify-keyspace-events", String::new()),
        ("port", config.port().to_string()),
        ("proto-max-bulk-len", longest.to_string()),
        ("save", String::new()),
        ("timeout", "0".to_owned()),
    ]
}

pub fn get(session: &mut Session, args: Args) -> Outcome {
    let (server, mut settings) = (session.server, fixed(session.server));
    settings.extend(
        adjustable(server)
            .into_iter()
            .map(|(name, value, ..)| (name, format!("{value:?}"))),
    );
    let names =
        |word: &[u8], name: &str| Glob::new(word.to_ascii_lowercase()).matches(name.as_bytes());
    settings.retain(|(name, _)| args.iter_from(2).any(|word| names(word, name)));
    session.reply.map(settings.len());
    for (name, value) in settings {
        session.reply.bulk(name);
        session.reply.bulk(value);
    }
    Ok(())
}

pub fn set(session: &mut Session, args: Args) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(SYNTAX);
    }
    let (known, mut changes) = (adjustable(session.server), Vec::new());
    for at in (2..args.len()).step_by(2) {
        let failed = |why: &str| {
            let name = excerpt(&args[at]);
            format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {why}")
        };
        let is_named = |name: &str| args[at].eq_ignore_ascii_case(name.as_bytes());
        let has_value = |value: &str| args[at + 1].eq_ignore_ascii_case(value.as_bytes());
        if (fixed(session.server).iter()).any(|(name, value)| is_named(name) && has_value(value)) {
            continue;
        }
        let Some(&(_, setting, least, most)) = known.iter().find(|known| is_named(known.0)) else {
            session.server.stats.note_unsupported("config|set");
            return refuse(failed("bitshelf takes its settings from the command line"));
        };
        match protocol::integer(&args[at + 1]) {
            Some(value) if (least..=most).contains(&value) => changes.push((setting, value)),
            Some(_) => {
                let why = format!("argument must be between {least} and {most} inclusive");
                return refuse(failed(&why));
            }
            None => return refuse(failed("argument couldn't be parsed into an integer")),
        }
    }
    for (setting, value) in changes {
        setting.store(value, Relaxed);
    }
    session.reply.ok();
    Ok(())
}

pub fn resetstat(session: &mut Session, _: Args) -> Outcome {
    let (stats, expired) = (
        &session.server.stats,
        session.server.db().stats()?.expired_keys,
    );
    stats.reset();
    stats.expired_before.store(expired, Relaxed);
    session.reply.ok();
    Ok(())
}
