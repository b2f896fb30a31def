//! `bitshelf serve` beside Redis 8, over loopback, through one client:
//! `cargo build --release && cargo bench -p bitshelf-server`.
//!
//! Needs `redis-server` on the `PATH`; `$BITSHELF_BINARY` names another build of bitshelf. Both
//! servers get the same bytes and must give the same replies. Arguments pick the jobs whose names
//! contain one of them.

#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/server/support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use support::{Client, Frame, Redis, encode};
use tempfile::TempDir;

const USERS: usize = 100_000_000;
const DAYS: usize = 7;
/// The share of users on a day of each kind.
const DENSITIES: [(&str, f32); 2] = [("day", 0.2), ("quiet", 0.005)];
const ROUNDS: usize = 5;

const LOADS: &[Load] = &[
    load("SETBIT day:0 N 1", 1, 100_000, 500_000),
    load("SETBIT day:0 N 1", 1, 10_000, 300_000),
    load("SETBIT day:0 N 1", 1, 1_000, 200_000),
    load("SETBIT day:0 N 1", 1, 100, 50_000),
    load("SETBIT day:0 N 1", 1, 1, 1_000),
    load("SETBIT day:0 N 1", 16, 1_000, 320_000),
    load("SETBIT day:0 N 1", 16, 1, 8_000),
    load("SETBIT K 30 1", 1, 1_000, 100_000),
    load("BITFIELD day:6 INCRBY u6 N 1", 1, 1_000, 50_000),
    load("INCR counter", 1, 1_000, 100_000),
    load("INCR C", 16, 1, 8_000),
    load("SET K value", 1, 1_000, 100_000),
    load("EXPIRE K 100000", 1, 1_000, 100_000),
    load("APPEND note x", 1, 1_000, 50_000),
    load("SETRANGE day:5 B text", 1, 1_000, 50_000),
    load("GETBIT K 30", 1, 1_000, 100_000),
    load("GET K", 1, 1_000, 100_000),
    load("EXISTS K", 1, 1_000, 100_000),
    load("DBSIZE", 1, 1, 50),
    load("DEL K", 1, 1_000, 100_000),
    load("BITCOUNT day:1", 1, 10, 500),
    load("BITCOUNT day:1 B -1", 1, 10, 500),
    load("BITPOS day:1 1 B", 1, 1_000, 100_000),
    load("BITFIELD_RO day:1 GET u6 N", 1, 1_000, 100_000),
    load("PING", 1, 1_000, 300_000),
    load("GETBIT day:1 N", 1, 1_000, 300_000),
    load("GETBIT day:1 N", 1, 1, 5_000),
];

/// The fields that the hash `ids` starts with.
const FIELDS: usize = 10_000_000;
/// What `SHELF.TRACK` does, and the request that calls it by its digest.
const TRACK: &str = "local n = redis.call('HGET', KEYS[1], ARGV[1]) \
    if not n then n = redis.call('INCR', KEYS[2]) redis.call('HSET', KEYS[1], ARGV[1], n) end \
    return 1 - redis.call('SETBIT', KEYS[3], n, 1)";
const TRACK_BY_SCRIPT: &str =
    "EVALSHA de57c4def4032091afcde57667317336b540d8e7 3 offsets next login F";
const TRACKED: usize = 100_000;
const SETBITS: &str = "for i = 1, #ARGV do redis.call('SETBIT', KEYS[1], ARGV[i], 1) end";

/// A process that serves a new database, until it is dropped.
struct Shelf {
    address: SocketAddr,
    process: Child,
    _dir: TempDir,
}

impl Shelf {
    fn start() -> Self {
        let built = concat!(env!("CARGO_TARGET_TMPDIR"), "/../release/bitshelf");
        let dir = tempfile::tempdir().unwrap();
        let mut process = Command::new(std::env::var_os("BITSHELF_BINARY").unwrap_or(built.into()))
            .args(["--db", "db", "serve", "--port", "0"])
            .current_dir(&dir)
            .stderr(Stdio::piped())
            .spawn()
            .expect("`cargo build --release` should have built bitshelf");
        let mut lines = BufReader::new(process.stderr.as_mut().unwrap()).lines();
        let line = lines.next().unwrap().unwrap();
        Self {
            address: line.rsplit_once(' ').unwrap().1.parse().unwrap(),
            process,
            _dir: dir,
        }
    }
}

impl Drop for Shelf {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn main() {
    let filters = Vec::from_iter(
        std::env::args()
            .skip(1)
            .filter(|word| !word.starts_with('-')),
    );
    let wanted = |name: &str| filters.is_empty() || filters.iter().any(|part| name.contains(part));
    println!("| Job | Redis | bitshelf | Ratio |\n|---|---|---|---|");
    if wanted("hash") {
        hashes();
    }
    if filters == ["hash"] {
        return;
    }
    let (days, shelf) = (days(), Shelf::start());
    // Reads meet Redis at its fastest, with no log; writes meet it with the same guarantee.
    let volatile = Redis::start(&[]);
    let durable = durable_redis();
    for address in [shelf.address, volatile.address, durable.address] {
        let mut client = Client::connect(address);
        for (key, bytes) in &days {
            client.call(&[b"SET", key.as_bytes(), bytes]);
        }
    }
    Client::connect(shelf.address).call(&["SAVE"]);

    for (kind, density) in DENSITIES {
        for operation in ["OR", "AND"] {
            let percent = density * 100.0;
            let name = format!("`BITOP {operation}` of {DAYS} days at {percent}%, then `BITCOUNT`");
            if wanted(&name) {
                let times = race(&volatile, &shelf, |address, _| {
                    bitop(address, operation, kind)
                });
                report(&name, times, milliseconds);
            }
        }
    }
    Client::connect(shelf.address).call(&["DEL", "result"]);
    for (seed, load) in LOADS.iter().enumerate() {
        if wanted(&load.name()) {
            // Only the durable one has the million keys.
            let on_keys = load.request.contains(" K") || load.request == "DBSIZE";
            let redis = if load.writes() || on_keys {
                &durable
            } else {
                &volatile
            };
            load.compare(redis, &shelf, seed);
        }
    }
    if wanted("Lua") {
        let times = race(&durable, &shelf, lua_batches);
        report("A Lua batch of 1,000 `SETBIT`s", times, milliseconds);
    }
    if wanted("SHELF.TRACK") {
        let times = race(&durable, &shelf, |address, round| {
            let by_script = address == durable.address;
            let template = if by_script {
                TRACK_BY_SCRIPT
            } else {
                "SHELF.TRACK login F"
            };
            Client::connect(address).call(&["SCRIPT", "LOAD", TRACK]);
            load(template, 1, 1_000, TRACKED).run(address, round as u64)
        });
        report(
            "`SHELF.TRACK`, or a script that does the same, 1 × 1000",
            times,
            |time| format!("{:.0} k/s", TRACKED as f64 / time.as_secs_f64() / 1e3),
        );
    }
    let name = "`GETBIT` during another client's `BITOP`s, p99";
    if wanted(name) {
        let times = race(&volatile, &shelf, |address, _| {
            (latency_under_bitop(address), ())
        });
        report(name, times, milliseconds);
    }
}

/// The id of user `n`: a random number of 19 digits, as snowflake ids are.
fn id(n: usize) -> String {
    ((n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 2 | 1 << 62).to_string()
}

/// New servers, so that all their memory is the hash's.
fn hashes() {
    let (redis, shelf) = (durable_redis(), Shelf::start());
    for address in [redis.address, shelf.address] {
        let mut client = Client::connect(address);
        for first in (0..FIELDS).step_by(10_000) {
            let pairs = (first..first + 10_000).flat_map(|n| [id(n), n.to_string()]);
            let request = ["HSET", "ids"].map(String::from).into_iter().chain(pairs);
            client.call(&request.collect::<Vec<_>>());
        }
    }
    let loads = [
        load("HGET ids F", 1, 1_000, 200_000),
        load("HSET ids U N", 1, 1_000, 100_000),
    ];
    for (seed, load) in loads.iter().enumerate() {
        load.compare(&redis, &shelf, seed);
    }
    // Both give free memory back when they are left alone.
    thread::sleep(Duration::from_secs(3));
    let theirs = resident_mebibytes(redis.client().info("process_id").parse().unwrap());
    let ours = resident_mebibytes(shelf.process.id());
    let ratio = theirs / ours;
    println!("| Memory for that hash | {theirs:.0} MiB | {ours:.0} MiB | {ratio:.2}× |");
}

fn resident_mebibytes(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let rest = status.split_once("VmRSS:").unwrap().1;
    rest.split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

fn lua_batches(address: SocketAddr, round: usize) -> (Duration, Frame) {
    const BATCHES: u32 = 100;
    let (mut client, mut rng) = (Client::connect(address), Rng::with_seed(round as u64));
    let batch = |_| {
        let offsets = (0..1000).map(|_| rng.usize(..USERS).to_string());
        let start = ["EVAL", SETBITS, "1", "day:4"].map(String::from);
        encode(&start.into_iter().chain(offsets).collect::<Vec<_>>())
    };
    let batches: Vec<_> = (0..BATCHES).map(batch).collect();
    let start = Instant::now();
    for batch in batches {
        client.send(batch);
        assert_eq!(client.read().to_string(), "$-1");
    }
    (
        start.elapsed() / BATCHES,
        client.call(&["BITCOUNT", "day:4"]),
    )
}

fn durable_redis() -> Redis {
    let settings = "--appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0";
    Redis::start(&settings.split(' ').collect::<Vec<_>>())
}

/// User u is active on a day with chance 5 r⁴ × density, where r is uniform for each user.
fn days() -> Vec<(String, Vec<u8>)> {
    let mut rng = Rng::with_seed(1);
    let mut of_kind = |(kind, density): (&str, f32)| {
        let mut days = vec![vec![0u8; USERS / 8]; DAYS];
        for user in 0..USERS {
            let threshold = (5.0 * rng.f32().powi(4) * density * 512.0 + 0.5) as u64;
            let draws = rng.u64(..);
            for (day, bytes) in days.iter_mut().enumerate() {
                bytes[user / 8] |= u8::from(draws >> (9 * day) & 511 < threshold) << (user % 8);
            }
        }
        Vec::from_iter((0..).map(|day| format!("{kind}:{day}")).zip(days))
    };
    DENSITIES.map(&mut of_kind).concat()
}

/// The median time of each server, taking turns.
fn race<T: PartialEq>(
    redis: &Redis,
    shelf: &Shelf,
    job: impl Fn(SocketAddr, usize) -> (Duration, T),
) -> [Duration; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        let (theirs, ours) = (job(redis.address, round), job(shelf.address, round));
        assert!(theirs.1 == ours.1, "the servers' answers differ");
        times[0].push(theirs.0);
        times[1].push(ours.0);
    }
    times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1)
}

fn milliseconds(time: Duration) -> String {
    format!("{:.2} ms", time.as_secs_f64() * 1e3)
}

fn report(name: &str, [redis, shelf]: [Duration; 2], show: impl Fn(Duration) -> String) {
    let ratio = redis.div_duration_f64(shelf);
    println!(
        "| {name} | {} | {} | {ratio:.2}× |",
        show(redis),
        show(shelf)
    );
}

/// The mean of several runs, so that background work which they cause is paid for.
fn bitop(address: SocketAddr, operation: &str, kind: &str) -> (Duration, Vec<Frame>) {
    const REPEATS: u32 = 20;
    let mut client = Client::connect(address);
    let mut request = ["BITOP", operation, "result"].map(String::from).to_vec();
    request.extend((0..DAYS).map(|day| format!("{kind}:{day}")));
    let (start, mut replies) = (Instant::now(), Vec::new());
    for _ in 0..REPEATS {
        replies.extend([client.call(&request), client.call(&["BITCOUNT", "result"])]);
    }
    (start.elapsed() / REPEATS, replies)
}

fn latency_under_bitop(address: SocketAddr) -> Duration {
    let mut client = Client::connect(address);
    let mut times = Vec::new();
    thread::scope(|scope| {
        let other = scope.spawn(|| bitop(address, "OR", "day"));
        while !other.is_finished() {
            thread::sleep(Duration::from_micros(200));
            let start = Instant::now();
            client.call(&["GETBIT", "day:1", "12345"]);
            times.push(start.elapsed());
        }
    });
    times.sort_unstable();
    times[times.len() * 99 / 100]
}

/// Each of `clients` sends `depth` requests, reads their replies, and repeats.
struct Load {
    /// `N` stands for a random offset, `B` for a random byte's index and `K` for one of a million
    /// key names. `F` is the id of a known user, `U` that of a new one, and `C` a counter. Each
    /// client has its own, so that replies do not depend on timing.
    request: &'static str,
    clients: usize,
    depth: usize,
    total: usize,
}

const fn load(request: &'static str, clients: usize, depth: usize, total: usize) -> Load {
    Load {
        request,
        clients,
        depth,
        total,
    }
}

impl Load {
    fn name(&self) -> String {
        format!("`{}`, {} × {}", self.request, self.clients, self.depth)
    }

    fn compare(&self, redis: &Redis, shelf: &Shelf, seed: usize) {
        let times = race(redis, shelf, |address, round| {
            self.run(address, (seed * ROUNDS + round) as u64)
        });
        report(&self.name(), times, |time| {
            let rate = self.total as f64 / time.as_secs_f64() / 1e3;
            format!("{rate:.*} k/s", if rate < 10.0 { 2 } else { 0 })
        });
    }

    fn writes(&self) -> bool {
        let writers = [
            "SET",
            "HSET",
            "BITFIELD ",
            "INCR",
            "EXPIRE",
            "APPEND",
            "DEL",
        ];
        writers.iter().any(|name| self.request.starts_with(name))
    }

    fn pipeline(&self, client: usize, rng: &mut Rng) -> Vec<u8> {
        let mut own =
            |among| (rng.usize(..among / self.clients) * self.clients + client).to_string();
        let mut word = |word: &str| match word {
            "N" => own(USERS),
            "B" => own(USERS / 8 - 8),
            "K" => own(1_000_000),
            "C" => format!("counter:{client}"),
            "F" => id(own(FIELDS).parse().unwrap()),
            "U" => id(FIELDS + own(1 << 40).parse::<usize>().unwrap()),
            _ => word.to_owned(),
        };
        let request = |_| encode(&self.request.split(' ').map(&mut word).collect::<Vec<_>>());
        (0..self.depth).map(request).collect::<Vec<_>>().concat()
    }

    fn run(&self, address: SocketAddr, seed: u64) -> (Duration, Vec<Vec<u8>>) {
        let mut rng = Rng::with_seed(seed);
        let script = |client| {
            let count = self.total / self.clients / self.depth;
            let pipelines: Vec<_> = (0..count)
                .map(|_| self.pipeline(client, &mut rng))
                .collect();
            (Client::connect(address), pipelines)
        };
        let mut scripts: Vec<_> = (0..self.clients).map(script).collect();
        let play = |(client, pipelines): &mut (Client, Vec<Vec<u8>>)| {
            let mut replies = Vec::new();
            for pipeline in pipelines {
                client.send(pipeline);
                read_replies(client, self.depth, &mut replies);
            }
            replies
        };
        let start = Instant::now();
        let replies = thread::scope(|scope| {
            let players: Vec<_> = scripts
                .iter_mut()
                .map(|one| scope.spawn(|| play(one)))
                .collect();
            players.into_iter().map(|one| one.join().unwrap()).collect()
        });
        (start.elapsed(), replies)
    }
}

/// Takes replies by counting their lines, so that the client costs little. Values hold no line end,
/// and arrays one item.
fn read_replies(client: &mut Client, count: usize, replies: &mut Vec<u8>) {
    let (mut lines, mut start) = (count, replies.len());
    while lines > 0 {
        let bytes = client.0.fill_buf().unwrap();
        assert!(!bytes.is_empty(), "the server hung up");
        let (old, len) = (replies.len(), bytes.len());
        replies.extend_from_slice(bytes);
        client.0.consume(len);
        for end in memchr::memchr_iter(b'\n', &replies[old..]) {
            let has_sequel = matches!(replies[start..], [b'*' | b'$', b'0'..=b'9', ..]);
            (lines, start) = (lines - usize::from(!has_sequel), old + end + 1);
        }
    }
}
