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

    shell.fails("ids declare seen:*", 1, "mapped or direct");
    assert_eq!(shell.ok("ids declare seen:* --ids mapped"), "1");
    assert_eq!(shell.ok("ids declare streak --type u6 --ids mapped"), "1");
    shell.fails(
        "ids declare s* --ids mapped",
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

/// Whether some file of the database holds `bytes`.
fn is_stored(shell: &Shell, bytes: &[u8]) -> bool {
    let files = fs::read_dir(shell.path("bitshelf.db")).unwrap();
    let mut contents = files.map(|file| fs::read(file.unwrap().path()).unwrap());
    contents.any(|content| content.windows(bytes.len()).any(|it| it == bytes))
}

#[test]
fn a_forgotten_user_is_in_no_file() {
    let shell = Shell::new();
    // One id fits in a cell of the dictionary, and the other goes to its heap.
    let (short, long) = ("quirinus", "an-id-that-is-too-long-for-a-cell");
    let mut log = String::from("user,event,time,email\n");
    for day in 1..=20 {
        for user in [short, long, "keeper"] {
            log += &format!("{user},login,2025-01-{day:02},{user}@example.org\n");
        }
        log += &format!("{short},/profile/{short},2025-01-{day:02},\n");
    }
    fs::write(shell.path("log.csv"), log).unwrap();
    shell.ok("import log.csv --segment email");
    shell.ok(&format!("alias device-of-{short} {short}"));
    shell.ok(&format!("track login {short}"));
    shell.ok(&format!("set offer:{long} --ids {long}"));
    shell.ok(&format!("expire offer:{long} 1d"));
    assert!(is_stored(&shell, short.as_bytes()) && is_stored(&shell, long.as_bytes()));

    assert_eq!(shell.ok(&format!("forget {short} {long}")), "2");
    for id in [short, long] {
        // Bytes that a key holds are stored with their bits in reverse.
        let reversed: Vec<_> = id.bytes().map(u8::reverse_bits).collect();
        assert!(
            !is_stored(&shell, id.as_bytes()) && !is_stored(&shell, &reversed),
            "{id}"
        );
    }
    assert!(is_stored(&shell, b"keeper@example.org"));
    assert_eq!(shell.ok("list any(*) --ids"), "keeper");
    shell.ok("verify");
}

#[test]
fn an_old_log_does_not_bring_a_forgotten_user_back() {
    let shell = Shell::new();
    let log = "time,user,event,eur\n2025-01-01,ada,buy,1\n2025-01-01,bo,buy,2\n";
    let is_repeat = || {
        let summary = shell.pipe("import - --sum eur", log);
        let mut lines = summary.lines();
        lines.any(|line| line.starts_with("repeat") && line.ends_with("yes"))
    };
    assert!(!is_repeat() && is_repeat());
    shell.ok("forget ada");
    assert!(is_repeat());
    let totals = shell.words("top buy --sum eur --format csv");
    assert!(
        totals.contains("bo,2") && !totals.contains("ada"),
        "{totals}"
    );
}
