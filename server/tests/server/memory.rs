//! What happens as clients reach the memory that they share.

use std::io::Write;
use std::thread;

use bitshelf::Options;
use bitshelf_server::Config;

use crate::support::{Client, Frame, Shelf, encode};

fn small() -> Shelf {
    Shelf::with(Options::new(), |config| config.client_memory(0))
}

fn client_memory(client: &mut Client) -> usize {
    client.info("bitshelf_client_memory").parse().unwrap()
}

#[test]
fn a_request_past_the_limit_is_refused_at_once_and_told_why() {
    let shelf = small();
    for header in [
        "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$13000000\r\n",
        "*300000\r\n$3\r\nDEL\r\n",
    ] {
        let mut client = shelf.client();
        client.send(header);
        client.0.get_mut().write_all(&vec![0; 8_000_000]).ok();
        let reply = client.read().to_string();
        assert!(reply.contains("more than 12582912 bytes"), "{reply}");
    }
}

#[test]
fn large_requests_that_do_not_fit_together_take_turns() {
    let (shelf, value) = (small(), vec![0xff; 9_000_000]);
    thread::scope(|scope| {
        for name in [b"a", b"b", b"c", b"d"] {
            let (mut client, value) = (shelf.client(), &value);
            scope.spawn(move || {
                assert_eq!(client.call(&[&b"SET"[..], name, value]).to_string(), "+OK");
            });
        }
    });
    assert_eq!(shelf.db.count("d").unwrap(), 72_000_000);
}

#[test]
fn replies_larger_than_memory_arrive_whole_and_in_order() {
    let shelf = small();
    let (mut reader, mut other) = (shelf.client(), shelf.client());
    let name = |n: usize| format!("{n:04}{}", "k".repeat(10_000));
    let mut tx = shelf.db.begin().unwrap();
    (0..2000).for_each(|n| assert!(tx.set(name(n), 0).is_ok()));
    tx.commit().unwrap();

    reader.send("KEYS *\r\nSCAN 0 COUNT 5000\r\nSET done 1\r\n");
    while other.ask("EXISTS done") == ":0" {
        thread::yield_now();
    }
    assert!(client_memory(&mut other) < Config::LEAST_CLIENT_MEMORY / 2);
    let names = (0..2000).map(|n| Frame::Bulk('$', name(n).into()));
    let names = Frame::Many('*', names.collect());
    assert!(reader.read() == names);
    assert!(reader.read() == Frame::Many('*', vec![Frame::Bulk('$', b"0".into()), names]));
    assert_eq!(reader.read().to_string(), "+OK");
}

#[test]
fn a_reply_with_nowhere_to_wait_is_refused_and_changes_nothing() {
    let nowhere = |config: Config| config.client_memory(0).spool_folder("no such folder");
    let shelf = Shelf::with(Options::new(), nowhere);
    shelf.client().check(
        "SETBIT big 200000000 1 => :0
        GETDEL big => -OOM there is no room for the reply...
        BITCOUNT big => :1",
    );
}

#[test]
fn queues_and_watches_are_bounded_and_given_back() {
    let shelf = small();
    let mut client = shelf.client();
    client.check("MULTI => +OK");
    let set = encode(&[&b"SET"[..], b"k", &vec![1; 1_000_000]]);
    let mut replies = (0..20).map(|_| {
        client.send(&set);
        client.read().to_string()
    });
    assert!(replies.any(|reply| reply.starts_with("-OOM this transaction")));
    client.check("EXEC => -EXECABORT...\nEXISTS k => :0");

    let mut replies = (0..200).map(|n| client.call(&["WATCH", &format!("{n:60000}")]).to_string());
    assert!(replies.any(|reply| reply.starts_with("-OOM these watched keys")));
    client.check("UNWATCH => +OK\nQUIT => +OK");
    assert_eq!(client.read(), Frame::Closed);
    assert!(client_memory(&mut shelf.client()) < 100_000);
}

#[test]
fn far_more_clients_than_threads_are_all_served() {
    let shelf = Shelf::start();
    let mut clients: Vec<_> = (0..300).map(|_| shelf.client()).collect();
    for (round, request) in ["MULTI", "INCR n", "EXEC"].into_iter().enumerate() {
        for client in &mut clients {
            // In two halves, so that some go to sleep in the middle of a request.
            client.send(&request[..2]);
        }
        (clients.iter_mut()).for_each(|client| client.send(format!("{}\r\n", &request[2..])));
        for client in &mut clients {
            assert!(
                client
                    .read()
                    .to_string()
                    .starts_with(["+OK", "+QUEUED", "[:"][round])
            );
        }
    }
    clients[0].check(r#"GET n => "300""#);
}
