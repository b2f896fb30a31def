//! Users' own ids.

use crate::Shell;

#[test]
fn ids_go_in_and_come_out() {
    let shell = Shell::new();
    let file = "\u{feff}ada@example.com\r\n\r\n Grace Hopper \r\n";
    assert_eq!(shell.pipe("set a --ids -", file), "2");
    shell.ok("set b --ids 'Grace Hopper' alan");
    assert_eq!(shell.ok("list 'a & b' --ids"), "Grace Hopper");
    assert_eq!(shell.ok("get b --ids alan"), "1");
    assert_eq!(
        shell.words("ids at 2 3 --format csv"),
        "id,offset alan,2 ,3"
    );
    assert_eq!(shell.ok("forget 'Grace Hopper' nobody"), "1");
    assert_eq!(shell.words("list 'a | b' --ids"), "ada@example.com alan");
    assert_eq!(shell.ok("clear b --ids alan"), "1");
}

#[test]
fn raw_offsets_are_never_taken_for_ids() {
    let shell = Shell::new();
    shell.ok("set named --ids ada");
    shell.ok("set raw 0");
    shell.fails("list raw --ids", 1, "declare");
    for command in ["set", "clear", "get"] {
        shell.fails(&format!("{command} raw --ids ada"), 1, "raw");
    }
    for command in [
        "count 'named - any(r*)'",
        "op x 'raw | named'",
        "pairwise raw named",
    ] {
        shell.fails(command, 1, "raw holds raw offsets");
    }
    assert_eq!(shell.notes("count 'named | named'"), "");
    shell.ok("forget ada");
    assert_eq!(shell.ok("count raw"), "1");
}

#[test]
fn a_long_result_of_allot_comes_out_whole() {
    let shell = Shell::new();
    let ids: String = (0..250_000)
        .map(|n| format!("user-{}\n", n % 200_000))
        .collect();
    let printed = shell.pipe("ids allot -", ids);
    assert_eq!(printed.lines().count(), 250_001);
    for (n, line) in printed.lines().skip(1).enumerate() {
        let offset = (n % 200_000).to_string();
        assert!(
            line.split_whitespace()
                .eq([&format!("user-{offset}"), &offset]),
            "{line}"
        );
    }
}

#[test]
fn printed_ids_can_be_read_again() {
    let shell = Shell::new();
    shell.pipe(
        "set a --ids - ' padded ' 'tab\tbed' +15550100 'C:\\x41'",
        b"\xff\xfe\n",
    );
    let (lines, csv) = (
        shell.ok("list a --ids"),
        shell.ok("list a --ids --format csv"),
    );
    assert_eq!(
        shell
            .pipe("ids allot - --format csv", &lines)
            .matches(",4")
            .count(),
        1
    );
    assert!(shell.ok("ids allot new").ends_with(" 5"));
    assert_eq!(
        shell.pipe("forget -", csv.lines().find(|it| it.contains('+')).unwrap()),
        "1"
    );
    assert_eq!(shell.pipe("forget -", lines), "4");
    assert_eq!(shell.ok("keys"), "");
}

#[test]
fn a_declaration_that_cannot_be_right_is_refused() {
    let shell = Shell::new();
    shell.ok("set users --ids ada bo");
    shell.ok("set seats 0 2");
    shell.fails("ids declare seats", 1, "no id has the offset 2");
    shell.ok("field add streak u6 1 --who users");
    shell.fails(
        "field add streak u8 1 --who users",
        1,
        "holds 6-bit counters",
    );
    shell.fails("list streak --ids", 1, "not a set of users");
}
