//! `MULTI`, `WATCH`, and what clients see of each other.

use std::thread;

use crate::support::{Frame, Shelf};

#[test]
fn a_queueing_error_spoils_and_a_running_error_does_not() {
    Shelf::start().client().check(
        "MULTI => +OK
        SET k text => +QUEUED
        GET => -ERR wrong number of arguments for 'get' command
        EXEC => -EXECABORT...
        EXISTS k => :0
        MULTI => +OK
        SET k text => +QUEUED
        INCR k => +QUEUED
        SETBIT b 1 1 => +QUEUED
        SETBIT b x 1 => +QUEUED
        BITCOUNT b => +QUEUED
        EXEC => [+OK -ERR value is not an integer or out of range :0 \
                 -ERR bit offset is not an integer or out of range :1]",
    );
}

#[test]
fn watch_sees_other_clients_the_library_and_a_key_that_came_and_went() {
    let shelf = Shelf::start();
    let (mut watcher, mut other) = (shelf.client(), shelf.client());
    let mut exec_after = |interfere: &mut dyn FnMut()| {
        watcher.check("WATCH k => +OK\nMULTI => +OK\nPING => +QUEUED");
        interfere();
        watcher.ask("EXEC")
    };
    assert_eq!(
        exec_after(&mut || other.check("SET k 1 => +OK\nDEL k => :1")),
        "*-1"
    );
    assert_eq!(
        exec_after(&mut || assert!(shelf.db.set("k", 1).unwrap())),
        "*-1"
    );
    assert_eq!(
        exec_after(&mut || other.check("SETBIT k 1 1 => :1")),
        "[+PONG]"
    );
    assert_eq!(exec_after(&mut || other.check("FLUSHALL => +OK")), "*-1");
}

#[test]
fn racing_clients_lose_no_update_and_see_no_half_transaction() {
    let shelf = Shelf::start();
    shelf.client().check("MSET a 0 b 0 => +OK");
    let increment_both = || {
        let (mut client, mut done) = (shelf.client(), 0);
        while done < 50 {
            client.check("WATCH a => +OK");
            let a: u64 = client.ask("GET a").trim_matches('"').parse().unwrap();
            let queue = format!(
                "MULTI => +OK\nSET a {} => +QUEUED\nINCR b => +QUEUED",
                a + 1
            );
            client.check(&queue);
            done += usize::from(client.ask("EXEC") != "*-1");
            let Frame::Many(_, both) = client.call(&["MGET", "a", "b"]) else {
                panic!("no array");
            };
            assert_eq!(both[0], both[1]);
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(increment_both))));
    shelf.client().check(r#"MGET a b => ["200" "200"]"#);
}

#[test]
fn a_large_bitop_sees_the_writes_queued_before_it() {
    Shelf::start().client().check(
        "SETBIT a 8000000 1 => :0
        MULTI => +OK
        SETBIT a 5 1 => +QUEUED
        BITOP OR same a => +QUEUED
        SETBIT a 16000000 1 => +QUEUED
        BITOP NOT flipped a => +QUEUED
        SELECT 1 => +QUEUED
        SHELF.STORE elsewhere a => +QUEUED
        EXEC => [:0 :1000001 :0 :2000001 +OK :0]
        SELECT 0 => +OK
        SHELF.LIST same => [:5 :8000000]
        BITCOUNT flipped => :16000005",
    );
}

#[test]
fn reads_go_on_while_the_writer_lock_is_held() {
    let shelf = Shelf::start();
    shelf.db.set("k", 1).unwrap();
    let mut tx = shelf.db.begin().unwrap();
    tx.set("k", 2).unwrap();
    shelf.client().check(
        "BITCOUNT k => :1
        BITFIELD k GET u4 0 => [:4]
        MULTI => +OK
        SHELF.COUNT k => +QUEUED
        EXEC => [:1]",
    );
}
