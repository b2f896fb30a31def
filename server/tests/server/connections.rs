//! Who gets in, and what a careless client can cost.

use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, TcpStream};

use bitshelf::Options;
use bitshelf_server::{Config, Error};

use crate::support::{Frame, Shelf, encode};

fn guarded() -> Shelf {
    Shelf::with(Options::new(), |config| config.password("secret"))
}

#[test]
fn only_loopback_goes_without_a_password() {
    let everywhere = Config::new((Ipv4Addr::UNSPECIFIED, 0));
    assert!(matches!(everywhere.check(), Err(Error::Exposed(_))));
    let empty = everywhere.clone().password("");
    assert!(matches!(empty.check(), Err(Error::EmptyPassword)));
    everywhere.password("secret").check().unwrap();
    Config::new((Ipv6Addr::LOCALHOST, 0)).check().unwrap();
}

#[test]
fn the_password_opens_and_reset_closes() {
    guarded().client().check(
        "GET k => -NOAUTH...
        MULTI => -NOAUTH...
        HELLO 3 => -NOAUTH...
        AUTH secre => -WRONGPASS...
        AUTH other secret => -WRONGPASS...
        AUTH secret => +OK
        DEL 1 2 3 4 5 6 7 8 9 10 11 => :0
        RESET => +RESET
        SHUTDOWN => -NOAUTH...
        HELLO 3 AUTH default secret SETNAME me => [\"server\"...
        GET k => _
        CLIENT GETNAME => \"me\"",
    );
}

#[test]
fn strangers_get_small_limits() {
    let shelf = guarded();
    for request in ["*11\r\n", "*2\r\n$4\r\nAUTH\r\n$16385\r\n"] {
        let mut client = shelf.client();
        client.send(request);
        assert!(client.read().to_string().starts_with("-ERR Protocol error"));
        assert_eq!(client.read(), Frame::Closed);
    }
}

#[test]
fn a_browser_runs_no_command() {
    let shelf = Shelf::start();
    shelf.db.set("/k", 1).unwrap();
    for method in ["POST", "GET", "OPTIONS", "DEL"] {
        let mut browser = shelf.client();
        browser.send(format!(
            "{method} /k HTTP/1.1\r\nHost: localhost\r\n\r\nFLUSHALL\r\n"
        ));
        assert!(browser.read().to_string().contains("not HTTP"));
        assert_eq!(browser.read(), Frame::Closed);
    }
    assert_eq!(shelf.db.count("/k").unwrap(), 1);
}

#[test]
fn clients_beyond_the_limit_are_told_so() {
    let shelf = Shelf::with(Options::new(), |config| config.max_clients(1));
    let mut first = shelf.client();
    first.check("PING => +PONG");
    let refusal = shelf.client().read().to_string();
    assert_eq!(refusal, "-ERR max number of clients reached");
    assert_eq!(first.info("rejected_connections"), "1");
}

#[test]
fn requests_before_garbage_or_the_end_of_input_are_answered() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check("SETBIT k 1 1 => :0\n*x => -ERR Protocol error...\nDEL k => closed");

    let mut client = shelf.client();
    client.send("GETBIT k 1\r\n*2\r\n$3\r\nDEL\r\n$1\r\nk");
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.read().to_string(), ":1");
    assert_eq!(client.read(), Frame::Closed);
    assert_eq!(shelf.db.count("k").unwrap(), 1);
}

#[test]
fn a_pipeline_may_be_sent_whole_before_any_reply_is_read() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    let word = vec![b'x'; 10_000];
    client.send(encode(&[&b"ECHO"[..], &word]).repeat(3_000));
    for _ in 0..3_000 {
        assert_eq!(client.read(), Frame::Bulk('$', word.clone()));
    }
}

#[test]
fn a_client_that_does_not_read_holds_up_only_itself() {
    let shelf = Shelf::start();
    let (mut slow, mut other) = (shelf.client(), shelf.client());
    let last_bit = (80 << 23) - 1;
    slow.check(&format!("SETBIT big {last_bit} 1 => :0"));
    slow.send("GET big\r\nSET later 1\r\n");
    slow.0.get_ref().peek(&mut [0]).unwrap();
    other.check("DEL big => :1\nEXISTS later => :0");

    let Frame::Bulk(_, bytes) = slow.read() else {
        panic!("no string");
    };
    assert_eq!((bytes.len(), bytes.last()), (80 << 20, Some(&1)));
    assert_eq!(slow.read().to_string(), "+OK");
}

#[test]
fn a_client_that_hangs_up_before_it_is_accepted_gets_its_reply_and_the_end() {
    use std::io::{Read, Write};
    let shelf = Shelf::start();
    let stayer = shelf.client();
    let address = stayer.0.get_ref().peer_addr().unwrap();
    for _ in 0..2000 {
        let (mut socket, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        socket.write_all(b"PING\r\n").unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        let patience = Some(std::time::Duration::from_secs(20));
        socket.set_read_timeout(patience).unwrap();
        socket.read_to_string(&mut reply).unwrap();
        assert_eq!(reply, "+PONG\r\n");
    }
}

#[test]
fn many_busy_clients_each_get_all_their_replies() {
    let shelf = Shelf::start();
    let converse = |seed: u64| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut clients = Vec::from_iter((0..30).map(|_| (shelf.client(), 0)));
        for _ in 0..20 {
            let depths = Vec::from_iter(clients.iter().map(|_| 1 << rng.usize(..8)));
            for (number, ((client, _), depth)) in clients.iter_mut().zip(&depths).enumerate() {
                let requests = format!("INCR n{seed}:{number}\r\n").repeat(*depth);
                let (start, rest) = requests.split_at(rng.usize(..requests.len()));
                client.send(start);
                client.send(format!("{rest}{}", ["", "SHELF.COUNT k\r\n"][depth % 2]));
            }
            for ((client, total), depth) in clients.iter_mut().zip(depths) {
                for _ in 0..depth {
                    *total += 1;
                    assert_eq!(client.read().to_string(), format!(":{total}"));
                }
                assert!(depth % 2 == 0 || client.read().to_string() == ":0");
            }
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || converse(seed))));
}

#[test]
fn large_values_keep_their_place_among_small_replies() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    let mut rng = fastrand::Rng::with_seed(1);
    let large: Vec<u8> = (0..700_001).map(|_| rng.u8(..)).collect();
    client.call(&[&b"MSET"[..], b"large", &large, b"small", b"s"]);
    let [large, small] = [large, b"s".into()].map(|bytes| Frame::Bulk('$', bytes));
    let reply = client.call(&["MGET", "large", "small", "large"]);
    assert!(reply == Frame::Many('*', vec![large.clone(), small, large]));
    client.check(
        "SETBIT wide 9000000000 1 => :0
        MGET large wide => -ERR this would spell out...
        PING => +PONG",
    );
}

#[test]
fn an_overlong_key_changes_nothing() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    let reply = client.call(&["MSET", "a", "1", &"k".repeat(65_537), "2"]);
    assert!(reply.to_string().starts_with("-ERR a key may be at most"));
    client.check("DBSIZE => :0");
    let reply = client.call(&["SET", &"k".repeat(65_536), "2"]);
    assert_eq!(reply.to_string(), "+OK");
}

#[test]
fn clients_can_be_listed_killed_and_shut_down() {
    let mut shelf = Shelf::start();
    let (mut admin, mut victim, mut idle) = (shelf.client(), shelf.client(), shelf.client());
    victim.check("CLIENT SETNAME victim => +OK\nCLIENT ID => :2");
    idle.check("PING => +PONG");
    assert!(admin.ask("CLIENT LIST").contains("name=victim"));
    admin.check("CLIENT KILL ID 2 => :1");
    assert_eq!(victim.read(), Frame::Closed);

    admin.check("SETBIT k 1 1 => :0\nSHUTDOWN => closed");
    assert_eq!(idle.read(), Frame::Closed);
    shelf.wait_until_stopped();
    assert!(shelf.db.get("k", 1).unwrap());
}
