//! Forgetting users, in every way that their data can be stored.

use std::fs;

use crate::Shell;

#[test]
fn direct_ids_are_erased() {
    let shell = Shell::new();
    shell.ok("track login 42 --ids direct --at 2025-01-01");
    shell.ok("track login 43 --at 2025-01-01");
    fs::write(
        shell.path("log.csv"),
        "user,event,time,plan\n42,buy,2025-01-02,pro\n",
    )
    .unwrap();
    shell.ok("import log.csv --segment plan");
    shell.ok("op audience 'plan:pro | login:2025-01-01'");

    assert_eq!(shell.ok("forget 42 44"), "1");
    assert_eq!(shell.words("keys"), "audience login:2025-01-01");
    assert_eq!(shell.ok("list 'any(*)'"), "43");
    assert_eq!(shell.notes("forget 42"), "");
}

#[test]
fn keys_written_by_offset_are_named_until_they_are_declared() {
    let shell = Shell::new();
    shell.ok("set users --ids ada bo");
    shell.ok("set seen:1 0 1");
    shell.ok("set seats 0 1");
    for index in [0, 1] {
        shell.ok(&format!("field set streak u6 9 --index {index}"));
    }
    let notes = shell.notes("forget ada");
    for key in ["seen:1", "seats", "streak"] {
        assert!(notes.contains(key), "{notes}");
    }

    assert_eq!(shell.ok("ids declare seen:*"), "1");
    assert_eq!(shell.ok("ids declare streak --type u6"), "1");
    shell.fails(
        "ids declare s*",
        1,
        "streak is declared to hold 6-bit counters",
    );
    shell.fails("ids declare nothing", 1, "no key matches");
    assert_eq!(shell.ok("list seen:1 --ids"), "bo");
    assert_eq!(shell.ok("field get streak u6 --index 0"), "0");
    assert_eq!(shell.ok("field get streak u6 --index 1"), "9");

    let notes = shell.notes("forget bo");
    assert!(
        notes.contains("seats") && !notes.contains("streak"),
        "{notes}"
    );
    assert_eq!(shell.ok("count streak"), "0");
    assert_eq!(shell.words("keys"), "seats streak");
    assert_eq!(shell.ok("ids undeclare *"), "1");
}

#[test]
fn an_export_comes_back_without_those_forgotten_meanwhile() {
    let shell = Shell::new();
    shell.ok("set users --ids ada bo");
    shell.ok("export users file --as roaring32");
    shell.ok("forget ada");
    assert_eq!(shell.ok("load again file --as roaring32 --ids"), "1");
    assert_eq!(shell.ok("list 'again & users' --ids"), "bo");
}

#[test]
fn a_missing_database_is_not_a_clean_one() {
    Shell::new().fails("forget ada", 1, "there is no database");
}
