//! What an operator can see.

use crate::support::{Frame, Shelf, eventually};

#[test]
fn commands_and_errors_are_counted_by_name() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check(
        "SETBIT k 1 1 => :0
        SETBIT k 2 1 => :0
        SETBIT k x 1 => -ERR ...
        SETBIT k => -ERR ...
        HELLO 4 => -NOPROTO ...
        LPUSH l v => -ERR unknown command...
        lpush l v => -ERR unknown command...
        CLIENT PAUSE 1 => -ERR unknown subcommand...
        \"bad:name\\r\\nrole:slave\" => -ERR unknown command...",
    );
    let setbit = client.info("cmdstat_setbit");
    assert!(setbit.starts_with("calls=3,usec="), "{setbit}");
    assert!(
        setbit.ends_with("rejected_calls=1,failed_calls=1"),
        "{setbit}"
    );
    for (field, value) in [
        ("errorstat_ERR", "count=6"),
        ("errorstat_NOPROTO", "count=1"),
        ("bitshelf_unsupported_commands", "4"),
        ("unsupported_lpush", "count=2"),
        ("unsupported_client|pause", "count=1"),
        ("unsupported_bad_name__role_slave", "count=1"),
    ] {
        assert_eq!(client.info(field), value, "{field}");
    }
    client.check("CONFIG RESETSTAT => +OK");
    assert!(!client.ask("INFO all").contains("count="));
}

#[test]
fn the_slow_log_keeps_the_latest_requests_but_no_password() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check(
        "CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 2 => +OK
        CONFIG GET slowlog-max-len => [\"slowlog-max-len\" \"2\"]
        CONFIG SET slowlog-max-len 9999 => -ERR CONFIG SET failed...
        CONFIG SET maxmemory 1 => -ERR CONFIG SET failed...
        CONFIG SET maxmemory-policy noeviction maxmemory 0 => +OK
        CONFIG SET maxmemory-policy allkeys-lru => -ERR CONFIG SET failed...
        CLIENT SETNAME me => +OK",
    );
    client.call(&[vec!["DEL".to_owned()], vec!["k".repeat(130); 40]].concat());
    client.check("AUTH default secret => +OK");
    let Frame::Many(_, entries) = client.call(&["SLOWLOG", "GET"]) else {
        panic!("no array");
    };
    let [newest, older] = [0, 1].map(|index| entries[index].to_string());
    assert!(newest.contains(r#"k... (2 more bytes)" "... (10 more arguments)"] "127.0.0.1:"#));
    assert!(newest.ends_with(r#" "me"]"#) && older.contains("SETNAME"));
    client.check(
        "SLOWLOG LEN => :2
        CONFIG SET slowlog-log-slower-than -1 => +OK
        SLOWLOG RESET => +OK
        SLOWLOG GET => []",
    );
}

#[test]
fn dashboards_get_hits_misses_and_a_rate() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check("SET k v => +OK\nMGET k none k => [\"v\" $-1 \"v\"]\nHLEN none => :0");
    let counts = ["keyspace_hits", "keyspace_misses"].map(|field| client.info(field));
    assert_eq!(counts, ["2", "2"]);
    eventually(|| {
        client.check(&"PING => +PONG\n".repeat(100));
        client
            .info("instantaneous_ops_per_sec")
            .parse::<u64>()
            .unwrap()
            > 1000
    });
    // Asking is at most 200 commands a second.
    eventually(|| {
        client
            .info("instantaneous_ops_per_sec")
            .parse::<u64>()
            .unwrap()
            < 250
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_memory_and_the_time_of_the_process_are_reported() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    let mut read = |field| client.info(field).parse::<f64>().unwrap();
    // The server runs in this process, so what this test uses shows there.
    let touched = std::hint::black_box(vec![1u8; 256 << 20]);
    assert!((touched.len() as f64..64e9).contains(&read("used_memory_rss")));
    let (before, start) = (
        read("used_cpu_user") + read("used_cpu_sys"),
        std::time::Instant::now(),
    );
    let mut spent = 0.0;
    while spent < 0.1 {
        spent = read("used_cpu_user") + read("used_cpu_sys") - before;
        assert!(start.elapsed().as_secs() < 60);
    }
    let cores = std::thread::available_parallelism().unwrap().get() as f64;
    assert!(spent <= start.elapsed().as_secs_f64() * cores * 2.0 + 0.05);
}

#[test]
fn expired_keys_are_counted_once_they_are_dropped() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check("SET a 1 PX 1 => +OK\nSET b 1 PX 1 => +OK\nSET c 1 EX 9999 => +OK\nSAVE => +OK");
    eventually(|| client.info("expired_keys") == "2");
    client.check("CONFIG RESETSTAT => +OK");
    assert_eq!(client.info("expired_keys"), "0");
}
