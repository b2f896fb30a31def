//! bitshelf beside Redis 8, over loopback, through one client: `cargo bench -p bitshelf-server`.
//!
//! Needs `redis-server` on the `PATH`. Both servers get the same bytes and must give the same
//! replies. An argument picks the jobs whose name contains it.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/server/support/mod.rs"]
mod support;

use std::io::Read;
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use support::{Client, Frame, Redis, Shelf, encode};

const USERS: usize = 100_000_000;
const DAYS: usize = 7;
const DENSITY: f32 = 0.2;
const ROUNDS: usize = 5;

fn main() {
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let wanted = |name: &str| filter.as_ref().is_none_or(|part| name.contains(part));
    let (days, shelf) = (dense_days(), Shelf::start());
    // Reads meet Redis at its fastest, with no log; writes meet it with the same guarantee.
    let volatile = Redis::start(&[]);
    let durable = Redis::start(&[
        "--appendonly",
        "yes",
        "--appendfsync",
        "always",
        "--auto-aof-rewrite-percentage",
        "0",
    ]);
    for address in [shelf.address, volatile.address, durable.address] {
        let mut client = Client::connect(address);
        for (day, bytes) in days.iter().enumerate() {
            client.call(&[b"SET", format!("day:{day}").as_bytes(), bytes]);
        }
    }
    shelf.db.checkpoint().unwrap();

    println!("| Job | Redis | bitshelf | Ratio |\n|---|---|---|---|");
    for operation in ["OR", "AND"] {
        let name = format!("`BITOP {operation}` of {DAYS} days, then `BITCOUNT`");
        if wanted(&name) {
            let times = race(&volatile, &shelf, |address, _| bitop(address, operation));
            report(&name, times, |time| {
                format!("{:.1} ms", time.as_secs_f64() * 1e3)
            });
        }
    }
    let loads = [
        ("GETBIT", 1, 1, 10_000),
        ("GETBIT", 1, 1_000, 500_000),
        ("SETBIT", 1, 1, 1_000),
        ("SETBIT", 16, 1, 8_000),
        ("SETBIT", 1, 100, 50_000),
        ("SETBIT", 1, 1_000, 200_000),
        ("SETBIT", 1, 10_000, 500_000),
        ("SETBIT", 1, 100_000, 1_000_000),
        ("SETBIT", 16, 1_000, 640_000),
    ];
    for (seed, (command, clients, depth, total)) in loads.into_iter().enumerate() {
        let name = format!("`{command}`, {clients} × {depth} in flight");
        if wanted(&name) {
            let redis = if command == "SETBIT" {
                &durable
            } else {
                &volatile
            };
            let times = race(redis, &shelf, |address, round| {
                let seed = (seed * ROUNDS + round) as u64;
                random_bits(address, command, clients, depth, total, seed)
            });
            let rate =
                |time: Duration| format!("{:.0} k/s", total as f64 / time.as_secs_f64() / 1e3);
            report(&name, times, rate);
        }
    }
}

/// User u is active on a day with chance 5 r⁴ × density, where r is uniform for each user.
fn dense_days() -> Vec<Vec<u8>> {
    let mut rng = Rng::with_seed(1);
    let mut days = vec![vec![0u8; USERS / 8]; DAYS];
    for user in 0..USERS {
        let threshold = (5.0 * rng.f32().powi(4) * DENSITY * 512.0).round() as u64;
        let draws = rng.u64(..);
        for (day, bytes) in days.iter_mut().enumerate() {
            bytes[user / 8] |= u8::from(draws >> (9 * day) & 511 < threshold) << (user % 8);
        }
    }
    days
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

fn report(name: &str, [redis, shelf]: [Duration; 2], show: impl Fn(Duration) -> String) {
    let ratio = redis.div_duration_f64(shelf);
    println!(
        "| {name} | {} | {} | {ratio:.1}× |",
        show(redis),
        show(shelf)
    );
}

/// The mean of several runs, so that background work which they cause is paid for.
fn bitop(address: SocketAddr, operation: &str) -> (Duration, Vec<Frame>) {
    const REPEATS: u32 = 20;
    let mut client = Client::connect(address);
    let mut request = ["BITOP", operation, "result"].map(String::from).to_vec();
    request.extend((0..DAYS).map(|day| format!("day:{day}")));
    let (start, mut replies) = (Instant::now(), Vec::new());
    for _ in 0..REPEATS {
        replies.extend([client.call(&request), client.call(&["BITCOUNT", "result"])]);
    }
    (start.elapsed() / REPEATS, replies)
}

/// Each client sends `depth` requests, reads their replies, and repeats. Clients have offsets of
/// their own, all over one dense day, so that their replies do not depend on timing.
fn random_bits(
    address: SocketAddr,
    command: &str,
    clients: usize,
    depth: usize,
    total: usize,
    seed: u64,
) -> (Duration, Vec<Vec<u8>>) {
    const REPLY_BYTES: usize = b":0\r\n".len();
    let mut rng = Rng::with_seed(seed);
    let mut request = |client: usize| {
        let offset = (rng.usize(..USERS / clients) * clients + client).to_string();
        encode(&[command, "day:0", &offset, "1"][..if command == "SETBIT" { 4 } else { 3 }])
    };
    let mut scripts = Vec::new();
    for client in 0..clients {
        let pipeline = |_| (0..depth).flat_map(|_| request(client)).collect();
        let pipelines: Vec<Vec<u8>> = (0..total / clients / depth).map(pipeline).collect();
        scripts.push((Client::connect(address), pipelines));
    }
    let play = |(client, pipelines): &mut (Client, Vec<Vec<u8>>)| {
        let mut replies = vec![0; pipelines.len() * depth * REPLY_BYTES];
        for (pipeline, replies) in pipelines
            .iter()
            .zip(replies.chunks_mut(depth * REPLY_BYTES))
        {
            client.send(pipeline);
            client.0.read_exact(replies).unwrap();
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
