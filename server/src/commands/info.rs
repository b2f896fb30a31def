//! `INFO`: Redis's field names where bitshelf has the same figure, and no field that it lacks.

use std::fmt::{Display, Write};

use bitshelf::{Space, View};

use super::expiry::unix_millis;
use super::{Outcome, REDIS_VERSION, Source, parse};
use crate::limits::DATABASES;
use crate::protocol::Args;
use crate::session::Session;
use crate::shared::Shared;

type Section = fn(&mut Text, &Shared, &View) -> Outcome;

const SECTIONS: [(&str, Section); 8] = [
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", replication),
    ("Cluster", cluster),
    ("Keyspace", keyspace),
];

pub fn info(session: &mut Session, args: Args, view: Source) -> Outcome {
    let mut text = Text::default();
    for (title, write) in SECTIONS {
        let asks_for_it = |word: &[u8]| {
            word.eq_ignore_ascii_case(title.as_bytes())
                || matches!(&*parse::keyword(word), b"all" | b"default" | b"everything")
        };
        if args.len() == 1 || args.iter_from(1).any(asks_for_it) {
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
}

fn server(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    let uptime = server.started.elapsed().as_secs();
    text.field("redis_version", REDIS_VERSION);
    text.field("bitshelf_version", env!("CARGO_PKG_VERSION"));
    text.field("redis_mode", "standalone");
    text.field("os", std::env::consts::OS);
    text.field("arch_bits", usize::BITS);
    text.field("process_id", std::process::id());
    text.field("tcp_port", server.config.address.port());
    text.field("uptime_in_seconds", uptime);
    text.field("uptime_in_days", uptime / 86_400);
    Ok(())
}

fn clients(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    text.field("connected_clients", server.clients.count());
    text.field("maxclients", server.config.max_clients);
    text.field("blocked_clients", 0);
    Ok(())
}

fn memory(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    let stats = server.db.stats()?;
    let used = stats.cache_bytes + stats.unwritten_bytes;
    text.field("used_memory", used);
    text.field(
        "used_memory_human",
        format!("{:.2}M", used as f64 / f64::from(1 << 20)),
    );
    text.field("maxmemory", 0);
    text.field("maxmemory_policy", "noeviction");
    text.field("bitshelf_cache_budget", stats.cache_budget);
    text.field("bitshelf_cache_hits", stats.cache_hits);
    text.field("bitshelf_cache_misses", stats.cache_misses);
    Ok(())
}

fn persistence(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    let stats = server.db.stats()?;
    text.field("loading", 0);
    text.field("rdb_changes_since_last_save", server.changes.get());
    text.field("rdb_bgsave_in_progress", 0);
    text.field(
        "rdb_last_save_time",
        unix_millis(*server.last_save.lock()) / 1000,
    );
    text.field("aof_enabled", 1);
    text.field("aof_rewrite_in_progress", 0);
    text.field(
        "aof_last_write_status",
        stats.last_error.map_or("ok", |_| "err"),
    );
    text.field("bitshelf_page_file_bytes", stats.page_file_bytes);
    text.field("bitshelf_log_bytes", stats.log_bytes);
    text.field("bitshelf_checkpoints", stats.checkpoints);
    Ok(())
}

fn stats(text: &mut Text, server: &Shared, _: &View) -> Outcome {
    for (name, counter) in server.totals.named() {
        text.field(name, counter.get());
    }
    text.field("evicted_keys", 0);
    Ok(())
}

fn replication(text: &mut Text, _: &Shared, _: &View) -> Outcome {
    text.field("role", "master");
    text.field("connected_slaves", 0);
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
