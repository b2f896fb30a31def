//! The commands that an application's index needs.

use crate::Shell;

fn photos() -> Shell {
    let shell = Shell::new();
    for line in [
        "set tag:beach 1..5 9",
        "set tag:dog 3 4 20",
        "set tag:snow 30",
    ] {
        shell.ok(line);
    }
    shell.pipe("values set taken -", "1 50\n2 -7\n3 50\n4 60\n20 10");
    shell
}

#[test]
fn facets_and_runs() {
    let shell = photos();
    let csv = |line: &str| shell.words(&format!("{line} --format csv"));
    assert_eq!(csv("facets tag:dog ta*"), "key,count tag:dog,3 tag:beach,2");
    assert_eq!(
        csv("facets range(0..99) tag:* --limit 1"),
        "key,count tag:beach,5"
    );
    assert!(
        shell
            .notes("facets tag:dog tog:*")
            .contains("no key matches")
    );
    assert_eq!(csv("runs tag:beach"), "start,end 1,5 9,10");
    assert_eq!(
        csv("runs tag:beach --gaps --range 2..12"),
        "start,end 5,9 10,12"
    );
    assert_eq!(
        csv("runs tag:snow --gaps"),
        "start,end 0,30 31,18446744073709551616"
    );
}

#[test]
fn pages_go_by_value_and_then_by_offset() {
    let shell = photos();
    for (flags, rows) in [
        ("--order desc --limit 2", "4,60 1,50"),
        ("--order desc --after 50,1", "3,50 20,10 2,-7"),
        (
            "--order asc --after -7,2 --where tag:beach",
            "1,50 3,50 4,60",
        ),
        ("--limit 2", "1,50 2,-7"),
    ] {
        let listed = shell.words(&format!("values list taken {flags} --format csv"));
        assert_eq!(listed, format!("offset,value {rows}"));
    }
    shell.fails("values list taken --after 50,1", 2, "--order");
}

#[test]
fn offsets_are_cleared_in_many_keys() {
    let shell = photos();
    assert_eq!(shell.ok("clear --in ta* 3 20..25"), "5");
    assert_eq!(shell.words("list tag:dog"), "4");
    assert_eq!(shell.ok("values sum taken"), "103");
    shell.fails("clear --in {7..1} 3", 1, "must go up");
}

#[test]
fn new_bits_are_listed() {
    assert_eq!(photos().words("set tag:dog 9 4 1 9 --new"), "9 1");
    let shell = Shell::new();
    assert_eq!(shell.ok("--db :memory: set a 1 --new"), "1");
    assert!(!shell.path(":memory:").exists());
}

#[test]
fn every_command_knows_sequences() {
    let shell = Shell::new();
    for key in ["d1", "d2", "d3", "d10", "d{1..2}"] {
        shell.ok(&format!("set {key} 7"));
    }
    assert_eq!(shell.words("keys d{2..10}"), "d10 d2 d3");
    assert_eq!(shell.words(r"keys d\{1..2}"), "d{1..2}");
    assert_eq!(shell.ok("clear --in d{1..2} 7"), "2");
}

#[test]
fn a_redis_dump_is_not_loaded_as_bits() {
    let shell = photos();
    let dump = b"REDIS0012\xfa\tredis-ver\x058.0.0\xff";
    std::fs::write(shell.path("dump.rdb"), dump).unwrap();
    shell.fails("load tag:dog dump.rdb --as redis", 1, "RDB");
    assert_eq!(shell.ok("count tag:dog"), "3");
}
