//! Sends the same random pipelines to Redis and to bitshelf, and compares every reply.
//!
//! `is_comparable` and `blur` are the whole list of differences allowed; `docs/redis.md` explains
//! them. `BITSHELF_SEED` and `BITSHELF_COMMANDS` choose another or a longer run.

mod generator;
mod payloads;
#[cfg(feature = "lua")]
mod scripts;

use std::collections::VecDeque;
use std::ops::Range;

use fastrand::Rng;
use generator::Request;

use crate::support::{Frame, Redis, Shelf, encode};

/// How many requests a failure shows.
const HISTORY: usize = 60;

#[test]
#[ignore = "needs redis-server"]
fn replies_equal_those_of_redis() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (seed, wanted) = (
        setting("BITSHELF_SEED", 1),
        setting("BITSHELF_COMMANDS", 150_000),
    );
    let (redis, shelf) = (Redis::start(&[]), Shelf::start());
    let (mut theirs, mut ours) = (redis.client(), shelf.client());
    let mut rng = Rng::with_seed(seed);
    let (mut sent, mut errors, mut queued) = (0, 0, Vec::new());
    let mut history = VecDeque::new();
    while sent < wanted {
        let size = 1 << rng.u8(..8);
        let requests = std::iter::repeat_with(|| generator::request(&mut rng));
        let pipeline: Vec<Request> = requests.filter(is_comparable).take(size).collect();
        let bytes: Vec<u8> = (pipeline.iter())
            .flat_map(|words| encode(&perhaps_in_a_script(words, &mut rng)))
            .collect();
        theirs.send(&bytes);
        ours.send(&bytes);
        for request in pipeline {
            let (mut expected, mut found) = (theirs.read(), ours.read());
            errors += u64::from(matches!(expected, Frame::Line('-', _)));
            match (&*name(&request), &mut expected, &mut found) {
                (_, Frame::Line('+', status), _) if status == "QUEUED" => {
                    queued.push(request.clone())
                }
                ("MULTI", Frame::Line('+', _), _) => queued.clear(),
                ("EXEC", Frame::Many(_, expected), Frame::Many(_, found)) => {
                    for ((request, expected), found) in queued.iter().zip(expected).zip(found) {
                        blur(request, expected, found);
                    }
                }
                (_, expected, found) => blur(&request, expected, found),
            }
            sent += 1;
            history.push_back(request.clone());
            history.drain(..history.len().saturating_sub(HISTORY));
            assert!(
                expected == found,
                "seed {seed}, command {sent}: {:.400}\n   Redis: {:.900}\nbitshelf: {:.900}\n\
                 latest requests:\n{}",
                show(&request),
                expected.to_string(),
                found.to_string(),
                history.iter().map(show).collect::<Vec<_>>().join("\n"),
            );
        }
    }
    println!("{sent} replies equal, {errors} of them errors");
    assert!((sent / 20..sent / 3).contains(&errors));
}

/// Redis also counts the lookups of some requests that then fail, so those are left out.
#[test]
#[ignore = "needs redis-server"]
fn hits_and_misses_equal_those_of_redis() {
    let (redis, shelf) = (Redis::start(&[]), Shelf::start());
    let (mut clients, mut rng) = ([redis.client(), shelf.client()], Rng::with_seed(1));
    let (mut differences, mut counted) = (std::collections::BTreeSet::new(), 0);
    let requests = std::iter::repeat_with(|| generator::request(&mut rng)).filter(is_comparable);
    for (index, request) in requests
        .filter(|it| name(it) != "MULTI")
        .take(3000)
        .enumerate()
    {
        // Like requests in a row take a path of their own.
        let times = 1 + index % 2 * 2;
        let [(failed, expected), (_, found)] = clients.each_mut().map(|client| {
            client.ask("CONFIG RESETSTAT");
            client.send(encode(&request).repeat(times));
            let errors = (0..times).filter(|_| matches!(client.read(), Frame::Line('-', _)));
            let failed = errors.count() > 0;
            let info = client.ask("INFO stats");
            let lines = info
                .split("\\r\\n")
                .filter(|line| line.starts_with("keyspace_"));
            (failed, lines.collect::<Vec<_>>().join(" "))
        });
        counted += usize::from(expected != "keyspace_hits:0 keyspace_misses:0");
        if !failed && expected != found {
            differences.insert(format!("{}: {expected}, not {found}", name(&request)));
        }
    }
    assert!(differences.is_empty() && counted > 500, "{differences:#?}");
}

/// Now and then has a script send the request, and return its reply or raise its error.
fn perhaps_in_a_script(request: &Request, rng: &mut Rng) -> Request {
    const STAY_OUTSIDE: &str = "MULTI HELLO CLIENT SCRIPT FUNCTION INFO";
    if !cfg!(feature = "lua") || rng.u8(..6) > 0 || STAY_OUTSIDE.contains(&name(request)) {
        return request.clone();
    }
    let command = ["EVAL", "EVAL", "EVAL_RO"][rng.usize(..3)];
    let function = ["call", "pcall"][rng.usize(..2)];
    let script = format!("return redis.{function}(unpack(ARGV))");
    let start = [command, &script, "0"].map(Vec::from);
    [&start[..], request].concat()
}

fn name(request: &Request) -> String {
    String::from_utf8_lossy(&request[0]).to_uppercase()
}

fn show(request: &Request) -> String {
    let words = request
        .iter()
        .map(|word| format!("'{:.40}'", word.escape_ascii().to_string()));
    words.collect::<Vec<_>>().join(" ")
}

/// Leaves out requests that have no one right answer, or that Redis cannot take.
fn is_comparable(request: &Request) -> bool {
    const WIDE: Range<i128> = 1 << 24..1 << 64;
    const SOON: Range<i128> = 1..1 << 30;
    let is_in = |range: Range<i128>, at: usize| {
        let text = request.get(at).and_then(|word| str::from_utf8(word).ok());
        let number = text.and_then(|text| text.trim_start_matches(['#', ' ']).parse().ok());
        number.is_some_and(|number| range.contains(&number))
    };
    let follows = |range: Range<i128>, is_marker: fn(&[u8]) -> bool| {
        (1..request.len()).any(|at| is_marker(&request[at]) && is_in(range.clone(), at + 1))
    };
    let has = |word: &[u8]| request.iter().any(|other| other == word);
    let names_an_unwatched_key = has(b"d") || has(b"key:1") || has(b"key:2");
    let is_bad_digest = |pair: &[Vec<u8>]| pair[0].starts_with(b"IFD") && pair[1].len() != 16;
    match &*name(request) {
        "SETBIT" | "GETBIT" => !is_in(WIDE, 2),
        // Redis keeps from watchers a write that fails but lengthens the string.
        "BITFIELD" if has(b"FAIL") && !names_an_unwatched_key => false,
        "WATCH" => !names_an_unwatched_key,
        "BITFIELD" | "BITFIELD_RO" => !follows(WIDE, |word| matches!(word, [b'u' | b'i', ..])),
        "EXPIRE" | "PEXPIRE" | "SETEX" | "PSETEX" => !is_in(SOON, 2),
        // Redis answers twice when it meets a malformed digest after GET.
        "SET" if has(b"GET") && request.windows(2).any(is_bad_digest) => false,
        "SET" | "GETEX" => !follows(SOON, |word| matches!(word, b"EX" | b"PX")),
        // Redis does not answer a wrong user in the middle of a pipeline.
        "AUTH" => request.len() != 3,
        // Only a scan that ends in one step has a reply to compare.
        "SCAN" => {
            request.len() < 2 || (!is_in(1..1 << 64, 1) && request.last().unwrap() == b"1000")
        }
        "HSCAN" => {
            request.len() < 3 || (!is_in(1..1 << 64, 2) && request.last().unwrap() == b"1000")
        }
        // Only a draw of no field or of all has a reply to compare.
        "HRANDFIELD" => {
            request.len() > 2 && (!is_in(-(1 << 64)..1 << 64, 2) || has(b"0") || has(b"1000"))
        }
        _ => true,
    }
}

fn sort(reply: &mut Frame, in_pairs: bool) {
    match reply {
        Frame::Many(_, items) if in_pairs && !matches!(items[..], [Frame::Many(..), ..]) => {
            items.as_chunks_mut::<2>().0.sort();
        }
        Frame::Many(_, items) => items.sort(),
        _ => {}
    }
}

/// Removes from both replies what may differ.
fn blur(request: &Request, expected: &mut Frame, found: &mut Frame) {
    match (&*name(request), expected, found) {
        // The two servers read the clock at different moments.
        (
            "TTL" | "PTTL" | "EXPIRETIME" | "PEXPIRETIME",
            Frame::Line(':', a),
            Frame::Line(':', b),
        ) => {
            let slack = if name(request).starts_with('P') {
                20_000
            } else {
                20
            };
            let (x, y) = (a.parse::<i64>().unwrap(), b.parse::<i64>().unwrap());
            if x.min(y) > 0 && x.abs_diff(y) < slack {
                b.clone_from(a);
            }
        }
        ("MEMORY", Frame::Line(':', a), Frame::Line(':', b)) => b.clone_from(a),
        // Redis's order is that of its hash table; bitshelf's is by name.
        ("KEYS", Frame::Many(_, keys), _) => keys.sort(),
        ("SCAN", Frame::Many(_, reply), _) => {
            if let [_, Frame::Many(_, keys)] = &mut reply[..] {
                keys.sort();
            }
        }
        // Neither server promises an order of fields.
        ("HKEYS" | "HVALS" | "HGETALL" | "HRANDFIELD", a, b) => {
            let flat_pairs = name(request) == "HGETALL" || request.len() == 4;
            [a, b].into_iter().for_each(|reply| sort(reply, flat_pairs));
        }
        ("HSCAN", Frame::Many(_, a), Frame::Many(_, b)) => {
            let pairs = !request.contains(&b"NOVALUES".to_vec());
            [a, b]
                .into_iter()
                .for_each(|reply| sort(&mut reply[1], pairs));
        }
        // The client's id and the list of modules.
        ("HELLO", Frame::Many(_, a), Frame::Many(_, b)) => {
            (b[7], b[13]) = (a[7].clone(), a[13].clone())
        }
        ("INFO", Frame::Bulk(_, a), Frame::Bulk(_, b)) => {
            for text in [a, b] {
                let mut lines = text.split(|&byte| byte == b'\n');
                *text = lines
                    .find(|line| line.starts_with(b"rdb_changes"))
                    .unwrap()
                    .to_vec();
            }
        }
        // Where Redis suggests its help, bitshelf says what it lacks.
        ("SCRIPT" | "FUNCTION", Frame::Line('-', a), Frame::Line('-', b))
            if [&a, &b]
                .iter()
                .all(|error| error.starts_with("ERR unknown subcommand")) =>
        {
            b.clone_from(a);
        }
        _ => {}
    }
}
