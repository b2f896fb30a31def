//! Redis's commands, by example. The differential test covers their edges against Redis itself.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, UNIX_EPOCH};

use bitshelf::Options;

use crate::support::{Frame, Shelf};

#[test]
fn bits_are_in_redis_order() {
    Shelf::start().client().check(
        r#"SETBIT k 1 1 => :0
        SETBIT k 3 1 => :0
        SETBIT k 4 1 => :0
        SETBIT k 4 1 => :1
        GET k => "X"
        BITFIELD k GET u7 0 => [:44]
        SETBIT k 23 0 => :0
        GET k => "X\x00\x00"
        BITCOUNT k 2 -1 BIT => :2
        BITPOS k 1 2 -1 BIT => :3
        BITOP NOT n k => :3
        GET n => "\xa7\xff\xff"
        BITPOS n 0 1 => :24
        BITPOS n 0 1 -1 => :-1"#,
    );
}

#[test]
fn each_getbit_of_a_pipeline_has_its_own_answer() {
    Shelf::start().client().check(
        r#"SETBIT a 1 1 => :0
        SETBIT b 2 1 => :0
        HSET h field 1 => :1
        GETBIT a 1 => :1
        GETBIT a 2 => :0
        GETBIT a x => -ERR bit offset is not...
        GETBIT a 1 => :1
        GETBIT b 1 => :0
        GETBIT missing 2 => :0
        GETBIT b 2 => :1
        GETBIT h 1 => -WRONGTYPE...
        GETBIT h 2 => -WRONGTYPE...
        GETBIT a 1 => :1
        GETBIT missing -1 => -ERR bit offset is not...
        GETBIT b => -ERR wrong number...
        GETBIT h 1 => -WRONGTYPE...
        GETBIT b 2 => :1"#,
    );
}

#[test]
fn offsets_use_all_64_bits() {
    let shelf = Shelf::start();
    shelf.client().check(
        r#"SETBIT w 10204510554222024 1 => :0
        SETBIT w 33383002443812481 1 => :0
        SETBIT w 18446744073709551615 1 => :0
        SETBIT w 18446744073709551616 1 => -ERR bit offset is not...
        GETBIT w 33383002443812481 => :1
        GETBIT w 33383002443812480 => :0
        BITCOUNT w => :3
        BITCOUNT w 0 -1 => :3
        BITCOUNT w -1 -1 BIT => :1
        STRLEN w => :2305843009213693952
        BITPOS w 1 => :10204510554222024
        BITPOS w 1 -1 => "18446744073709551615"
        BITPOS w 0 18446744073709551615 -1 BIT => :-1
        SHELF.LIST w => [:10204510554222024 :33383002443812481 "18446744073709551615"]
        GETRANGE w -2 -1 => "\x00\x01"
        BITFIELD w GET u8 18446744073709551608 => [:1]
        BITFIELD w SET u8 18446744073709551609 1 => -ERR bit offset is not...
        BITOP OR copy w missing => :2305843009213693952
        BITCOUNT copy => :3
        GET w => -ERR this would spell out 2305843009213693952 bytes...
        MGET missing w => -ERR this would spell out...
        GETDEL w => -ERR this would spell out...
        BITOP NOT n w => -ERR this would spell out...
        APPEND w x => -ERR string exceeds...
        INCR w => -ERR value is not an integer...
        HELLO 3 => ["server" "redis" "version" "8.8.0" "proto" :3...
        SHELF.LIST w REV LIMIT 1 => [(18446744073709551615]"#,
    );
    assert!(shelf.db.get("w", u64::MAX).unwrap());
}

#[test]
fn a_far_bit_takes_a_few_bytes() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check("SETBIT far 4000000000 1 => :0\nSAVE => +OK");
    let bytes: u64 = client.ask("MEMORY USAGE far")[1..].parse().unwrap();
    assert!((1..1000).contains(&bytes), "{bytes}");
}

#[test]
fn bit_operations_and_fields() {
    Shelf::start().client().check(
        r#"MSET a "\xc0" b "\xa0\x01" c "\x90" => +OK
        BITOP AND r a b c => :2
        GET r => "\x80\x00"
        BITOP XOR r a b c => :2
        GET r => "\xf0\x01"
        BITOP ONE r a b c => :2
        GET r => "p\x01"
        BITOP DIFF r a b c => :2
        GET r => "@\x00"
        BITOP DIFF1 r a b c => :2
        GET r => "0\x01"
        BITOP ANDOR r a b c => :2
        GET r => "\x80\x00"
        BITOP OR a a b => :2
        GET a => "\xe0\x01"
        BITOP OR r missing => :0
        EXISTS r => :0
        BITFIELD f SET u6 65533 63 OVERFLOW SAT INCRBY u6 65533 1 GET u8 65532 => [:0 :63 :126]
        BITFIELD f OVERFLOW FAIL INCRBY u6 65533 1 OVERFLOW WRAP INCRBY u6 65533 1 => [$-1 :0]"#,
    );
}

#[test]
fn strings_and_counters() {
    Shelf::start().client().check(
        r#"SET s "" NX => +OK
        SET s x NX GET => ""
        SETRANGE s 2 ab => :4
        APPEND s c => :5
        GETRANGE s 1 -2 => "\x00ab"
        SET s 9 IFEQ other => $-1
        SET s 9 XX => +OK
        INCR s => :10
        DECRBY s 9 => :1
        GET s => "1"
        INCRBYFLOAT f 0.1 => "0.1"
        INCRBYFLOAT f 0.2 => "0.3"
        INCRBYFLOAT f 1e30 => "1000000000000000000024696061952"
        MSETNX s 1 t 2 => :0
        RENAME s t => +OK
        COPY t u DB 3 => :1
        MGET s t u => [$-1 "1" $-1]
        SELECT 3 => +OK
        KEYS * => ["u"]
        FLUSHDB => +OK
        SELECT 0 => +OK
        DBSIZE => :2"#,
    );
}

#[test]
fn keys_expire_on_the_millisecond() {
    let millis = Arc::new(AtomicU64::new(1_000_000));
    let clock = Arc::clone(&millis);
    let now = move || UNIX_EPOCH + Duration::from_millis(clock.load(SeqCst));
    let shelf = Shelf::with(Options::new().clock(now), |config| config);
    let mut client = shelf.client();
    client.check(
        "SET k 1 PX 1500 => +OK
        INCR k => :2
        SETBIT k 100 1 => :0
        TTL k => :2
        PEXPIRETIME k => :1001500
        EXPIRE k 1 GT => :0
        WATCH k => +OK",
    );
    millis.store(1_001_499, SeqCst);
    client.check("PTTL k => :1");
    millis.store(1_001_501, SeqCst);
    client.check(
        "MULTI => +OK
        EXEC => *-1
        TTL k => :-2
        DBSIZE => :0
        SETBIT k 100 1 => :0
        TTL k => :-1",
    );
}

#[test]
fn a_scan_finds_every_lasting_key_while_others_come_and_go() {
    let shelf = Shelf::start();
    let name = |number| format!("a:long:common:prefix:{number}");
    let set_all =
        |tx: &mut bitshelf::Transaction| (0..500).try_for_each(|n| tx.set(name(n), 0).map(drop));
    shelf.db.transaction(set_all).unwrap();
    let (mut cursor, mut seen) = (b"0".to_vec(), BTreeSet::new());
    loop {
        // A pool hands out any connection, so a cursor cannot belong to one.
        let mut client = shelf.client();
        let Frame::Many(_, reply) = client.call(&[&b"SCAN"[..], &cursor, b"COUNT", b"37"]) else {
            panic!("no array");
        };
        let [Frame::Bulk(_, next), Frame::Many(_, keys)] = &reply[..] else {
            panic!("{reply:?}");
        };
        assert!(keys.len() <= 37 && keys.iter().all(|key| seen.insert(key.to_string())));
        client.ask(&format!("DEL {}", keys.last().unwrap()));
        cursor.clone_from(next);
        if cursor == b"0" {
            break;
        }
    }
    assert_eq!(seen.len(), 500);
}

#[test]
fn info_counts_what_happened() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check(
        "SETBIT k 0 0 => :0
        SETBIT k 0 0 => :0
        SETBIT k 0 1 => :0
        BITFIELD k SET u1 0 1 => [:1]
        SETEX e 100 v => +OK
        NOPE => -ERR unknown command 'NOPE'",
    );
    assert_eq!(client.info("rdb_changes_since_last_save"), "3");
    assert_eq!(client.info("total_error_replies"), "1");
    assert_eq!(client.info("connected_clients"), "1");
    assert!(client.info("db0").starts_with("keys=2,expires=1,avg_ttl="));
    client.check("SAVE => +OK\nCONFIG RESETSTAT => +OK");
    assert_eq!(client.info("total_commands_processed"), "1");
    assert_eq!(client.info("rdb_changes_since_last_save"), "0");
}

#[test]
fn what_is_out_of_scope_says_so() {
    Shelf::start().client().check(
        r#"HTTL h => -ERR unknown command 'HTTL': bitshelf has no expiry of single fields...
        LPUSH l v => -ERR unknown command 'LPUSH': bitshelf has no lists...
        FCALL f 0 => -ERR unknown command 'FCALL': bitshelf has no functions...
        CLUSTER SLOTS => -ERR unknown command 'CLUSTER': bitshelf has no cluster...
        SCRIPT FLUSH => +OK
        FUNCTION FLUSH ASYNC => +OK
        "a\r\n+OK\x1b" => -ERR unknown command 'a  +OK '
        COMMAND INFO getbit => [["getbit" :3 [+readonly] :1 :1 :1 [] [] [] []]]
        COMMAND GETKEYS MSET a 1 b 2 => ["a" "b"]
        CONFIG GET append* => ["appendfsync" "always" "appendonly" "yes"]"#,
    );
}

#[test]
fn clearing_a_stray_bit_mends_its_key() {
    Shelf::start().client().check(
        "SET day ab PXAT 99999999999123 => +OK
        SETBIT day 4294967296 1 => :0
        SETBIT day 8589934592 1 => :0
        SETBIT day 4294967296 0 => :1
        GET day => -ERR this would spell out...
        SETBIT day 8589934592 0 => :1
        GET day => \"ab\"
        APPEND day c => :3
        PEXPIRETIME day => :99999999999123",
    );
}

#[test]
fn a_server_can_keep_to_the_offsets_of_redis() {
    let shelf = Shelf::with(bitshelf::Options::new(), |config| config.redis_offsets());
    let mut client = shelf.client();
    let wide = "SETBIT k 4294967296 1|GETBIT k 4294967296|BITFIELD k SET u8 #536870912 1";
    for request in wide.split('|') {
        let refused = format!("{request} => -ERR bit offset is not an integer or out of range\n");
        client.check(&refused);
        client.check(&format!(
            "SETBIT k 1 0 => :0\nGETBIT k 1 => :0\n{}",
            refused.repeat(3)
        ));
    }
    client.check("SETBIT k 4294967295 1 => :0\nBITCOUNT k => :1");
}

#[test]
fn a_dump_of_a_sparse_bitmap_is_small_and_restores_it() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check("SETBIT k 5 1 => :0\nSETBIT k 7000000 1 => :0\nSETBIT k 80000000 0 => :0");
    let crate::support::Frame::Bulk(_, payload) = client.call(&["DUMP", "k"]) else {
        panic!("no payload");
    };
    assert!(payload.len() < 10_000_000 / 80);
    client.call(&[&b"RESTORE"[..], b"twin", b"5000000", &payload]);
    client.check("SHELF.LIST twin => [:5 :7000000]\nSTRLEN twin => :10000001\nPERSIST twin => :1");
}
