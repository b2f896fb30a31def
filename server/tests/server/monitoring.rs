//! What an operator can see.

use crate::support::{Frame, Shelf};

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
