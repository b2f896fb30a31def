//! Writing bits, ranges, counters and bytes.

use crate::Shell;

#[test]
fn writes_print_how_many_bits_changed() {
    let shell = Shell::new();
    assert_eq!(shell.ok("set a 5 1 5 10..13 20..=21"), "7");
    assert_eq!(shell.ok("set a 1 2"), "1");
    assert_eq!(shell.ok("clear a 2 3 11..21"), "4");
    assert_eq!(shell.ok("flip a 0..1 7 1 5 5"), "3");
    assert_eq!(shell.words("list a"), "0 5 7 10 21");
    assert_eq!(
        (shell.ok("get a 5"), shell.ok("get a 6")),
        ("1".into(), "0".into())
    );
    assert_eq!(shell.ok("clear a 6.."), "3");
}

#[test]
fn standard_input_takes_files_as_people_save_them() {
    let shell = Shell::new();
    let input = "\u{feff}1,\"2\"\r\n\r\n 3\t4;005, 8..10,\r\n";
    assert_eq!(shell.pipe("set a - 99", input), "8");
    assert_eq!(shell.words("list a"), "1 2 3 4 5 8 9 99");
}

#[test]
fn a_bad_offset_names_itself_and_writes_nothing() {
    let shell = Shell::new();
    for bad in ["x7", "-3", "1.5", "18446744073709551616", "9..2", "1..b"] {
        shell.fails(&format!("set a 1 {bad} 2"), 1, bad);
    }
    assert!(!shell.path("bitshelf.db").exists());
    shell.ok("set a 0");
    shell.fails("set a 1 0..18446744073709551615", 1, "range");
    assert_eq!(shell.ok("list a"), "0");
}

#[test]
fn input_longer_than_a_batch_is_still_one_write() {
    let shell = Shell::new();
    let lines: String = (0..1_700_000).map(|offset| format!("{offset}\n")).collect();
    let output = shell.run("set a -", format!("{lines}oops\n"));
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains("line 1700001: `oops`"), "{message}");
    assert_eq!(shell.ok("keys"), "");
    assert_eq!(shell.pipe("set a -", lines), "1700000");
    assert_eq!(shell.ok("max a"), "1699999");
}

#[test]
fn counters_overflow_only_when_told_how() {
    let shell = Shell::new();
    assert_eq!(shell.ok("field set c u6 60 --index 2"), "0");
    shell.fails("field add c u6 5 --index 2", 1, "--overflow");
    assert_eq!(shell.ok("field add c u6 5 --bit 12 --overflow wrap"), "1");
    assert_eq!(
        shell.ok("field add c i8 -200 --index 9 --overflow saturate"),
        "-128"
    );
    shell.fails("field get c u64 --index 0", 2, "63");
    shell.fails("field get c u6", 2, "--index");

    shell.ok("set active 1 2 3");
    assert_eq!(shell.ok("field add c u6 1 --who active"), "3");
    assert_eq!(shell.ok("field get c u6 --index 2"), "2");
    assert_eq!(
        shell.ok("field set c u6 0 --who 'active & range(0..3)'"),
        "2"
    );
    assert_eq!(shell.ok("field get c u6 --index 2"), "0");
    assert_eq!(shell.ok("field get c u6 --index 3"), "1");
}

#[test]
fn one_counter_that_overflows_stops_them_all() {
    let shell = Shell::new();
    shell.ok("set all 0..3");
    shell.ok("field set c u2 3 --index 1");
    shell.fails("field add c u2 1 --who all", 1, "fit 1 of");
    shell.fails("field set c u2 4 --who all", 1, "fit 3 of");
    shell.fails("field set c i2 -3 --who all", 1, "fit 3 of");
    assert_eq!(shell.ok("field get c u2 --index 0"), "0");
    assert_eq!(shell.ok("field add c u2 1 --who all --overflow skip"), "2");
    for quiet in [
        "add c u2 0",
        "add c u2 1 --overflow saturate",
        "set c u2 3",
        "set c i2 -2",
    ] {
        assert_eq!(
            shell.notes(&format!("field {quiet} --who all")),
            "",
            "{quiet}"
        );
    }
}

#[test]
fn byte_ranges_stop_at_the_end_of_the_key() {
    let shell = Shell::new();
    assert_eq!(shell.pipe("bytes set s 0", "hello"), "5");
    assert_eq!(shell.pipe("bytes set s 3", "p me"), "4");
    assert_eq!(shell.ok("bytes get s"), "help me");
    assert_eq!(shell.ok("bytes get s 5..99"), "me");
    shell.ok("set s 18446744073709551615");
    shell.fails("bytes get s", 1, "512 MiB");
}

#[test]
fn endless_writes_are_refused_at_once() {
    let shell = Shell::new();
    let ranges: Vec<_> = (0..200_u64)
        .map(|n| format!("{}..{}", n << 36, (n + 1) << 36))
        .collect();
    for command in ["set", "flip"] {
        shell.fails(&format!("{command} a {}", ranges.join(" ")), 1, "2^38");
    }
    assert_eq!(shell.ok(&format!("clear a {}", ranges.join(" "))), "0");
    shell.fails(
        "field add c u8 1 --who 'range(0..68719476736)'",
        1,
        "limit of 4294967296",
    );
    assert_eq!(shell.ok("keys"), "");
}

#[test]
fn a_key_of_ids_takes_no_offset_that_has_no_id() {
    let shell = Shell::new();
    shell.ok("set beta --ids ada");
    shell.ok("ids allot bo");
    assert_eq!(shell.ok("set beta 1"), "1");
    for stray in ["set beta 2", "flip beta 2", "set beta 0..3"] {
        shell.fails(stray, 1, "no id has the offset 2");
    }
}
