//! A standby's commands, and its promotion. The command line's tests kill the primary.

use std::net::{Ipv4Addr, TcpListener};
use std::thread;
use std::time::{Duration, Instant};

use bitshelf::Db;
use bitshelf_analytics::Reports;
use bitshelf_server::Config;

use crate::support::{Shelf, eventually};

#[test]
fn wait_counts_the_standbys_that_have_the_clients_writes() {
    let primary = Shelf::start();
    let mut client = primary.client();
    client.check(
        "SET k 0 => +OK
        WAIT 1 30 => :0
        WAIT 0 0 => :0
        WAIT 1 -1 => -ERR timeout is negative
        WAITAOF 1 0 0 => [:1 :0]",
    );
    let standbys = [0, 1].map(|_| Shelf::following(&primary));
    let mut readers = standbys.each_ref().map(Shelf::client);
    for n in 1..50 {
        client.check(&format!("INCR k => :{n}\nWAIT 2 0 => :2"));
        (readers.iter_mut()).for_each(|reader| reader.check(&format!("GET k => \"{n}\"")));
    }
    client.check(
        "WAIT 3 30 => :2
        SET k 1 => +OK
        MULTI => +OK
        SET k 2 => +QUEUED
        WAIT 1 0 => +QUEUED
        EXEC => [+OK :0]
        WAITAOF 1 2 0 => [:1 :2]",
    );
    readers[0].check("WAIT 1 0 => -ERR WAIT cannot be used with replica...");

    let (version, port) = (client.info("master_repl_offset"), primary.address.port());
    let role = format!(r#"["slave" "127.0.0.1" :{port} "connected" :{version}]"#);
    assert_eq!(readers[0].ask("ROLE"), role);
    let listed = |one: &Shelf| format!(r#"["127.0.0.1" "{}" "{version}"]"#, one.address.port());
    let (first, second) = (listed(&standbys[0]), listed(&standbys[1]));
    assert_eq!(
        client.ask("ROLE"),
        format!(r#"["master" :{version} [{first} {second}]]"#)
    );
}

#[test]
fn rows_reach_a_live_standby_and_give_the_same_funnel() {
    let primary = Shelf::start();
    let (standby, mut client) = (Shelf::following(&primary), primary.client());
    let funnel = |shelf: &Shelf| {
        let (view, hour) = (shelf.db.snapshot().unwrap(), Duration::from_secs(3600));
        let steps = Reports::new(&view)
            .unwrap()
            .exact_funnel(&["cart", "pay[country=DE]"], hour);
        Vec::from_iter(steps.unwrap().iter().map(|step| step.users))
    };
    let mut check_after = |script: &str, expected: [u64; 2]| {
        client.check(&format!("{script}\nWAIT 1 0 => :1"));
        assert_eq!([funnel(&primary), funnel(&standby)], [expected; 2]);
    };
    // Bo pays too early, and Cy in another country.
    check_after(
        "SHELF.TRACK cart ann AT 2025-01-01T10:00Z COUNT => :1
        SHELF.TRACK cart bo AT 2025-01-01T10:00Z COUNT => :1
        SHELF.TRACK cart cy AT 2025-01-01T10:00Z COUNT => :1
        SHELF.TRACK pay ann AT 2025-01-01T10:30Z PROPERTY country DE => :1
        SHELF.TRACK pay bo AT 2025-01-01T09:30Z PROPERTY country DE => :1
        SHELF.TRACK pay cy AT 2025-01-01T10:30Z PROPERTY country FR => :1",
        [3, 1],
    );
    check_after(
        "SAVE => +OK\nSHELF.TRACK pay bo AT 2025-01-01T10:59Z PROPERTY country DE => :0",
        [3, 2],
    );
    check_after(r#"SHELF.FORGET ann => ["forgotten" :1 ..."#, [2, 1]);
}

#[test]
fn waiting_clients_leave_threads_for_the_standby_and_are_dropped_when_they_go() {
    let primary = Shelf::start();
    let mut waiters: Vec<_> = (0..200).map(|_| primary.client()).collect();
    (waiters.iter_mut()).for_each(|waiter| waiter.send("INCR n\r\nWAIT 1 0\r\n"));
    let mut observer = primary.client();
    eventually(|| observer.info("blocked_clients") == "200");
    waiters.truncate(150);
    eventually(|| observer.info("blocked_clients") == "150");
    let _standby = Shelf::following(&primary);
    for waiter in &mut waiters {
        waiter.read();
        assert_eq!(waiter.read().to_string(), ":1");
    }
}

#[test]
fn a_standby_is_promoted_in_place_and_its_own_standby_goes_on() {
    let primary = Shelf::start();
    primary
        .client()
        .check("SET k 1 => +OK\nREPLICAOF NO ONE => +OK");
    let standby = Shelf::following(&primary);
    let second = Shelf::following(&standby);
    let mut client = standby.client();
    client.check("READONLY => +OK\nINCR k => -READONLY ...");
    #[cfg(feature = "lua")]
    let mut queuer = standby.client();
    #[cfg(feature = "lua")]
    queuer.check(
        r#"EVAL "return redis.call('get', 'k')" 0 => "1"
        EVAL "return redis.call('incr', 'k')" 0 => -READONLY ...
        MULTI => +OK
        EVAL "return redis.call('incr', 'k')" 0 => +QUEUED"#,
    );
    client.check(
        r#"REPLICAOF 127.0.0.1 1 => -ERR only REPLICAOF NO ONE works in place...
        REPLICAOF no one => +OK
        INCR k => :2
        ROLE => ["master" ...
        WAIT 1 0 => :1"#,
    );
    #[cfg(feature = "lua")]
    queuer.check("EXEC => [-READONLY ...");
    primary.client().check("SET k 100 => +OK\nWAIT 1 100 => :0");
    for mut reader in [client, second.client()] {
        reader.check("GET k => \"2\"");
    }
}

#[test]
fn a_silent_primary_does_not_hold_up_a_promotion() {
    let primary = Shelf::start();
    let (standby, address) = (Shelf::following(&primary), primary.address);
    drop(primary);
    let silent = TcpListener::bind(address).unwrap();
    let _link = silent.accept().unwrap();
    let start = Instant::now();
    standby
        .client()
        .check("REPLICAOF NO ONE => +OK\nINCR n => :1");
    assert!(start.elapsed() < Duration::from_secs(9));
}

#[test]
fn a_standby_that_has_met_the_wrong_primary_follows_the_right_one_again() {
    let dir = tempfile::tempdir().unwrap();
    let [right, wrong] = ["right", "wrong"].map(|name| Db::open(dir.path().join(name)).unwrap());
    right.set("k", 1).unwrap();
    let primary = Shelf::listen(right.clone(), Config::new((Ipv4Addr::LOCALHOST, 0)), None);
    let (standby, config) = (Shelf::following(&primary), Config::new(primary.address));
    let mut client = standby.client();
    drop(primary);

    let impostor = Shelf::listen(wrong, config.clone(), None);
    eventually(|| client.ask("INFO").contains("another database"));
    thread::sleep(Duration::from_millis(100));
    drop(impostor);
    let primary = Shelf::listen(right, config, None);
    (primary.client()).check("SETBIT k 2 1 => :0\nWAIT 1 0 => :1");
    client.check("BITCOUNT k => :2");
}
