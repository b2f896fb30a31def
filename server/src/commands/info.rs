//! `INFO`: Redis's field names where bitshelf has the same figure, and no field that it lacks.

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::Relaxed;

use bitshelf::{Space, View};

use super::expiry::unix_millis;
use super::{Outcome, REDIS_VERSION, ReadView, parse};
use crate::limits::DATABASES;
use crate::migrate::{HIDDEN_STATE_FIELD, has_hidden_state};
use crate::protocol::Args;
use crate::session::Session;
use crate::shared::Shared;
use crate::stats::Tally;
use crate::usage;

type Section = fn(&mut Text, &Shared, &View) -> Outcome;

const SECTIONS: [(&str, Section); 12] = [
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", replication),
    ("CPU", processor),
    ("Commandstats", commands),
    ("Errorstats", errors),
    ("Unsupported", unsupported),
    ("Cluster", cluster),
    ("Keyspace", keyspace),
];

pub fn info(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let mut text = Text::default();
    for (title, write) in SECTIONS {
        let is_default = title != "Commandstats";
        let asks_for_it = |word: &[u8]| match &*parse::keyword(word) {
            b"all" | b"everything" => true,
            b"default" => is_default,
            name => name.eq_ignore_ascii_case(title.as_bytes()),
        };
        if (args.len() == 1 && is_default) || args.iter_from(1).any(asks_for_it) {
            text.heading(title);
            write(&mut text, session.server, &view)?;
        }
    }
    session.reply.text(&text.0);
    Ok(())
}

#[derive(Default)]
struct Text(String);

impl Text {
    fn heading(&mut self, title: &str) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        self.0 += &format!("{gap}# {title}\r\n");
    }

    fn field(&mut self, name: impl Display, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("a string takes any text");
    }

    fn size(&mut self, name: &str, bytes: u64) {
        let mebibytes = bytes as f64 / f64::from(1 << 20);
        self.field(name, bytes);
        self.field(format!("{name}_human"), format!("{mebibytes:.2}M"));
    }

    fn tally(&mut self, prefix: &str, tally: &Tally) {
        for (name, count) in tally.counts() {
            self.field(format!("{prefix}_{name}"), format!("count={count}"));
        }
    }
}

fn server(text: &mut Text, server: &Shared, view: &View) -> Outcome {
    let uptime = server.started.elapsed().as_secs();
    text.field("redis_version", REDIS_VERSION);
    text.field("bitshelf_version", env!("CARGO_PKG_VERSION"));
    text.field("redis_mode", "standalone");
    text.field("os", std::env::consts::OS);
    text.field("arch_bits", usize::BITS);
    text.field("process_id", std::process::id());
    text.field("run_id", &server.run_id);
    text.field("tcp_port", server.config.port());
    text.field("uptime_in_seconds", uptime);
    text.field("uptime_in_days", uptime / 86_400);
    text.field(HIDDEN_STATE_FIELD, u8::from(has_hidden_state(view)?));
    Ok(())
}

fn clients(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    text.field("connected_clients", server.clients.count());
    text.field("maxclients", server.config.max_clients);
    text.field("blocked_clients", server.waiters.count());
    Ok(())
}

fn memory(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    let stats = server.db().stats()?;
    let used = stats.cache_bytes + stats.unwritten_bytes + server.pool.used() as u64;
    text.size("used_memory", used);
    if let Some(resident) = usage::resident_bytes() {
        text.size("used_memory_rss", resident);
    }
    text.field("maxmemory", 0);
    text.field("maxmemory_policy", "noeviction");
    text.field("bitshelf_cache_budget", stats.cache_budget);
    text.field("bitshelf_cache_hits", stats.cache_hits);
    text.field("bitshelf_cache_misses", stats.cache_misses);
    text.field("bitshelf_client_memory", server.pool.used());
    text.field("bitshelf_client_memory_budget", server.pool.capacity());
    Ok(())
}

fn persistence(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    let stats = server.db().stats()?;
    text.field("loading", 0);
    text.field("rdb_changes_since_last_save", server.changes.get());
    text.field("rdb_bgsave_in_progress", 0);
    text.field(
        "rdb_last_save_time",
        unix_millis(*server.last_save.lock()) / 1000,
    );
    text.field("aof_enabled", 1);
    text.field("aof_rewrite_in_progress", 0);
    let refusal = server.write_refusal();
    let is_sound = refusal.is_none() && stats.last_error.is_none();
    text.field("aof_last_write_status", if is_sound { "ok" } else { "err" });
    text.field("bitshelf_writes_refused", u8::from(refusal.is_some()));
    text.field("bitshelf_page_file_bytes", stats.page_file_bytes);
    text.field("bitshelf_log_bytes", stats.log_bytes);
    text.field("bitshelf_checkpoints", stats.checkpoints);
    Ok(())
}

fn stats(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    text.field("total_commands_processed", server.stats.calls());
    text.field("instantaneous_ops_per_sec", server.stats.calls_per_second());
    for (name, counter) in server.stats.named_totals() {
        text.field(name, counter.get());
    }
    let expired = server.db().stats()?.expired_keys;
    let before = server.stats.expired_before.load(Relaxed);
    text.field("expired_keys", expired.saturating_sub(before));
    text.field("evicted_keys", 0);
    Ok(())
}

fn processor(text: &mut Text, _: &Shared, _: &View) -> Outcome {
    if let Some([user, system]) = usage::processor_seconds() {
        text.field("used_cpu_sys", format!("{system:.6}"));
        text.field("used_cpu_user", format!("{user:.6}"));
    }
    Ok(())
}

fn commands(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    for command in super::all() {
        let stats = server.stats.of(command);
        let (calls, micros) = (stats.calls.get(), stats.nanos.get() / 1000);
        let (rejected, failed) = (stats.rejected.get(), stats.failed.get());
        if calls + rejected > 0 {
            let mean = micros as f64 / calls.max(1) as f64;
            text.field(
                format_args!("cmdstat_{}", command.name),
                format_args!(
                    "calls={calls},usec={micros},usec_per_call={mean:.2},\
                     rejected_calls={rejected},failed_calls={failed}"
                ),
            );
        }
    }
    Ok(())
}

fn errors(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    text.tally("errorstat", &server.stats.errors);
    Ok(())
}

fn unsupported(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    text.tally("unsupported", &server.stats.unsupported);
    Ok(())
}

fn replication(text: &mut Text, server: &Shared, view: &View) -> Outcome {
    text.field("role", server.following().map_or("master", |_| "slave"));
    if let Some(following) = server.following() {
        let (status, (host, port)) = (
            following.status.lock().clone(),
            following.primary.host_and_port(),
        );
        let lag = status.current_at.map(|time| time.elapsed());
        text.field("master_host", host);
        text.field("master_port", port);
        text.field(
            "master_link_status",
            status.problem.as_ref().map_or("up", |_| "down"),
        );
        text.field(
            "master_last_io_seconds_ago",
            lag.map_or(-1, |lag| lag.as_secs() as i64),
        );
        text.field("slave_repl_offset", view.version());
        text.field("slave_read_only", 1);
        text.field(
            "bitshelf_lag_ms",
            lag.map_or(-1, |lag| lag.as_millis() as i64),
        );
        if let Some(problem) = &status.problem {
            text.field(
                "bitshelf_follow_error",
                problem.replace(char::is_control, " "),
            );
        }
    }
    let followers = server.followers.list();
    text.field("connected_slaves", followers.len());
    for (index, (host, progress)) in followers.into_iter().enumerate() {
        let (port, offset) = (progress.port, progress.version);
        let (state, lag) = match progress.current_at {
            Some(time) => ("online", time.elapsed().as_secs()),
            None => ("send_bulk", 0),
        };
        text.field(
            format!("slave{index}"),
            format!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
        );
    }
    text.field("master_repl_offset", view.version());
    Ok(())
}

fn cluster(text: &mut Text, _: &Shared, _: &View) -> Outcome {
    text.field("cluster_enabled", 0);
    Ok(())
}

fn keyspace(text: &mut Text, _: &Shared, view: &View) -> Outcome {
    for number in 0..DATABASES {
        let census = view.census(Space(number))?;
        let (keys, expires) = (census.keys, census.expiring);
        if keys > 0 {
            let mean = census.mean_time_left.as_millis();
            text.field(
                format!("db{number}"),
                format!("keys={keys},expires={expires},avg_ttl={mean}"),
            );
        }
    }
    Ok(())
}
