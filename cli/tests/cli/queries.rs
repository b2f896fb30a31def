//! Reading: order, paging and comparisons.

use crate::Shell;

fn three_days() -> Shell {
    let shell = Shell::new();
    for write in ["set d:1 1 2 3 70000", "set d:2 2 3", "set d:3 3 9"] {
        shell.ok(write);
    }
    shell
}

#[test]
fn order_statistics() {
    let shell = three_days();
    for (query, answer) in [
        ("count 'any(d:*)' --range 2..70000", "3"),
        ("count 'atleast(2, d:*)'", "2"),
        ("min 'd:1 & d:2'", "2"),
        ("max d:1", "70000"),
        ("first d:1 --from 4", "70000"),
        ("first d:1 --from 1 --clear", "4"),
        ("rank d:1 3", "3"),
        ("select d:1 3", "70000"),
    ] {
        assert_eq!(shell.ok(query), answer, "{query}");
    }
    shell.fails("min 'd:2 - d:1'", 1, "no bit is set");
    shell.fails("select d:1 4", 1, "no more than 4");
}

#[test]
fn paging_goes_both_ways() {
    let shell = three_days();
    assert_eq!(shell.words("list 'any(d:*)' --after 1 --limit 3"), "2 3 9");
    assert_eq!(
        shell.words("list 'any(d:*)' --reverse --limit 2"),
        "70000 9"
    );
    assert_eq!(
        shell.words("list 'any(d:*)' --reverse --before 9 --after 1"),
        "3 2"
    );
    assert_eq!(shell.words("list d:1 --after 9 --before 2"), "");
    assert_eq!(shell.words("list d:1 --limit 0 --format json"), "[]");
}

#[test]
fn a_seed_repeats_a_sample() {
    let shell = Shell::new();
    shell.ok("set a 1000..9000");
    let sample = shell.ok("sample a 20 --seed 1");
    assert_eq!(sample, shell.ok("sample a 20 --seed 1"));
    assert_ne!(shell.ok("sample a 20"), shell.ok("sample a 20"));
    assert_eq!(shell.pipe("clear a -", sample), "20");
}

#[test]
fn comparisons() {
    let shell = three_days();
    assert_eq!(
        shell.words("histogram d:* --format csv"),
        "inputs,count 1,3 2,1 3,1"
    );
    assert_eq!(
        shell.ok("pairwise 'd:[12]' 'd:3 - d:2'"),
        [
            "           d:1  d:2  d:3 - d:2",
            "d:1          4    2          0",
            "d:2          2    2          0",
            "d:3 - d:2    0    0          1"
        ]
        .join("\n")
    );
    assert_eq!(
        shell.words("pairwise d:1 d:3 --format csv"),
        "a,b,count d:1,d:1,4 d:1,d:3,1 d:3,d:1,1 d:3,d:3,2"
    );
    assert_eq!(shell.ok("subset d:2 d:1"), "true");
    assert_eq!(shell.ok("subset d:1 d:2"), "false");
    assert_eq!(shell.ok("overlaps d:1 d:3"), "true");
    assert_eq!(shell.ok("overlaps d:1 'd:3 - d:2'"), "false");
}

#[test]
fn a_bad_expression_is_wrong_usage() {
    let shell = three_days();
    shell.fails("count 'd:1 & (d:2'", 2, ")");
    shell.fails(&format!("count {}a", "(".repeat(20_000)), 2, "nest");
}

#[test]
fn a_pattern_without_wildcards_names_missing_days_too() {
    let shell = Shell::new();
    for day in ["01-01", "01-02", "01-04", "01-31", "02-01"] {
        shell.ok(&format!("set login:2025-{day} 7"));
    }
    for (days, count) in [
        ("2025-01-0[1-4]", "0"),
        ("2025-01-0[124]", "1"),
        ("2025-01-0?", "1"),
        ("2025-01-0[^3]", "1"),
        ("2025-01-{01..04}", "0"),
        ("2025-01-{01..02}", "1"),
        ("{2025-01-31..2025-02-01}", "1"),
        ("{2025-01-30..2025-02-01}", "0"),
        ("2025-{01..02}-*", "1"),
        ("2025-{01..03}-*", "0"),
        ("[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]", "0"),
    ] {
        assert_eq!(
            shell.ok(&format!("count all(login:{days})")),
            count,
            "{days}"
        );
        assert_eq!(
            shell.ok(&format!("op stored all(login:{days})")),
            count,
            "{days}"
        );
        assert_eq!(shell.ok(&format!("count any(login:{days})")), "1", "{days}");
    }
    assert!(
        shell
            .notes("count all(login:2025-01-0[1-4])")
            .contains("login:2025-01-03")
    );
    assert_eq!(
        shell.words("histogram login:2025-01-0[1-4] --format csv"),
        "inputs,count 1,0 2,0 3,1 4,0"
    );
    assert!(
        shell
            .ok("pairwise login:2025-01-0{2..3} --format csv")
            .ends_with("01-03,0")
    );
}

#[test]
fn names_with_spaces_can_be_globbed() {
    let shell = Shell::new();
    shell.ok("set 'Order Completed:1' 1");
    shell.ok("set 'Order Completed:2' 2");
    let right = r#""Order Completed:"*"#;
    shell.fails(r#"count 'any("Order Completed:*")'"#, 1, right);
    shell.fails(r#"histogram '"Order Completed:*"'"#, 1, right);
    assert_eq!(shell.ok(&format!("count 'any({right})'")), "2");
    assert_eq!(
        shell.words(&format!("histogram '{right}' --format csv")),
        "inputs,count 1,2 2,0"
    );

    shell.ok("set 'Order Completed:*' 9");
    assert_eq!(shell.ok(r#"list 'any("Order Completed:*")'"#), "9");
}
