//! `DUMP` on either server and `RESTORE` on the other, with values that take every encoding.

use fastrand::Rng;

use super::generator::Request;
use super::sort;
use crate::support::{Client, Frame, Redis, Shelf};

fn word(rng: &mut Rng, longest: usize) -> Vec<u8> {
    // The edges are those at which the length of a length changes.
    let len = match rng.u8(..4) {
        0 => [62, 124, 4094, 16_376, 16_382][rng.usize(..5)] + rng.usize(..4),
        _ => rng.usize(..1 << 22) >> rng.u8(..22),
    };
    let (len, rarity) = (len.min(longest), 1 << rng.u8(..12));
    match rng.u8(..3) {
        0 => (rng.i64(..) >> rng.u8(..64)).to_string().into(),
        _ => Vec::from_iter((0..len).map(|_| u8::from(rng.u32(..rarity) == 0) * rng.u8(..))),
    }
}

/// A request that makes the key `k`, and the command that reads all of it.
fn random_key(rng: &mut Rng) -> (Request, &'static str) {
    if rng.bool() {
        return (vec!["SET".into(), "k".into(), word(rng, 300_000)], "GET");
    }
    let (pairs, longest) = [(1, 20), (30, 64), (30, 20_000), (2000, 20)][rng.usize(..4)];
    let words = (0..2 * rng.usize(1..=pairs)).map(|_| word(rng, longest));
    (
        ["HSET".into(), "k".into()]
            .into_iter()
            .chain(words)
            .collect(),
        "HGETALL",
    )
}

fn dump(client: &mut Client, key: &str) -> Vec<u8> {
    match client.call(&["DUMP", key]) {
        Frame::Bulk(_, payload) => payload,
        other => panic!("{other}"),
    }
}

fn restore(client: &mut Client, payload: &[u8], words: &str) -> Frame {
    let mut request: Vec<&[u8]> = words.split(' ').map(str::as_bytes).collect();
    request.splice(2..2, [payload]);
    request.insert(0, b"RESTORE");
    client.call(&request)
}

#[test]
#[ignore = "needs redis-server"]
fn payloads_go_both_ways() {
    let settings = ["--sanitize-dump-payload", "yes"];
    let (redis, shelf) = (Redis::start(&settings), Shelf::start());
    let (theirs, ours) = (&mut redis.client(), &mut shelf.client());
    let (mut rng, mut encodings) = (Rng::with_seed(1), std::collections::BTreeSet::new());
    for round in 0..600 {
        let (longest, compresses) = (
            ["64", "30000"][rng.usize(..2)],
            ["yes", "no"][rng.usize(..2)],
        );
        theirs.check(&format!(
            "CONFIG SET hash-max-listpack-value {longest} rdbcompression {compresses} => +OK"
        ));
        let (request, read) = random_key(&mut rng);
        theirs.ask("DEL k");
        theirs.call(&request);
        let payload = dump(theirs, "k");
        encodings.insert((payload[0], (payload[1] >= 0xc0).then_some(payload[1])));
        assert_eq!(restore(ours, &payload, "k 0 REPLACE").to_string(), "+OK");
        let payload = dump(ours, "k");
        assert_eq!(
            restore(theirs, &payload, "back 0 REPLACE").to_string(),
            "+OK"
        );

        let [original, back] = ["k", "back"].map(|key| theirs.call(&[read, key]));
        let mut replies = [original, ours.call(&[read, "k"]), back];
        replies.iter_mut().for_each(|reply| sort(reply, true));
        assert!(
            replies[0] == replies[1] && replies[0] == replies[2],
            "round {round}"
        );
    }
    // A string as bytes, as three widths of integer and compressed; a hash as pairs, and as a
    // listpack that is plain or compressed.
    assert_eq!(encodings.len(), 8, "{encodings:?}");
}

#[test]
#[ignore = "needs redis-server"]
fn restore_takes_and_refuses_what_redis_does() {
    let (redis, shelf) = (Redis::start(&[]), Shelf::start());
    let (theirs, ours) = (&mut redis.client(), &mut shelf.client());
    theirs.check("HSET h f v => :1");
    let sound = dump(theirs, "h");
    let mut damaged = sound.clone();
    damaged[9] ^= 1;
    let options = "k 0|k 0|k -1 REPLACE|k x REPLACE|k 0 REPLACE IDLETIME 5|k 0 IDLETIME -1|\
        k 0 FREQ 256|k 0 REPLACE FREQ 3|k 0 FREQ 1 IDLETIME 1|k 0 FREQ|k 0 NONSENSE|\
        k 99999999999123 ABSTTL REPLACE|k 1 REPLACE ABSTTL|k 1 ABSTTL";
    for payload in [&sound[..], &damaged, &sound[1..], b""] {
        for words in options.split('|') {
            assert_eq!(
                restore(ours, payload, words),
                restore(theirs, payload, words),
                "{words}"
            );
            for question in ["PEXPIRETIME k", "HGETALL k", "DUMP missing"] {
                assert_eq!(ours.ask(question), theirs.ask(question), "{words}");
            }
        }
    }
    theirs.check("RPUSH list v => :1\nHEXPIRE h 1000 FIELDS 1 f => [:1]");
    ours.check("SET kept 1 => +OK");
    for (key, cause) in [("list", "only strings and hashes"), ("h", "single fields")] {
        let reply = restore(ours, &dump(theirs, key), "kept 0 REPLACE");
        assert!(reply.to_string().ends_with(cause), "{reply}");
    }
    ours.check("GET kept => \"1\"");
}
