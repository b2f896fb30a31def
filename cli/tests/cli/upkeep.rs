//! Finding, sharing, checking and copying a database.

use std::fs;

use crate::Shell;

#[test]
fn the_flag_beats_the_environment_which_beats_the_default() {
    let shell = Shell::new();
    for line in ["set a 1", "set a 1 2 --db flag --cache 8MiB"] {
        assert!(
            shell
                .command(line)
                .env("BITSHELF_DB", "env")
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    assert_eq!(shell.ok("--db env count a"), "1");
    assert_eq!(shell.ok("--db flag count a"), "2");
    for reader in [
        "count a",
        "keys",
        "info",
        "verify",
        "compact",
        "backup copy",
    ] {
        shell.fails(reader, 1, "bitshelf.db");
    }
    assert!(!shell.path("bitshelf.db").exists());
    shell.fails("--cache lots count a", 2, "lots");
}

#[test]
fn readers_work_beside_a_writer() {
    let shell = Shell::new();
    let db = bitshelf::Db::open(shell.path("bitshelf.db")).unwrap();
    db.set_many("a", &[1, 2]).unwrap();
    assert_eq!(shell.ok("count a"), "2");
    db.set("a", 3).unwrap();
    shell.ok("verify");
    shell.ok("backup copy");
    assert_eq!(shell.words("--db copy list a"), "1 2 3");
    db.set("a", 4).unwrap();
    shell.ok("backup copy");
    assert_eq!(shell.words("--db copy list a"), "1 2 3 4");
    shell.ok("--db copy set a 5");
    shell.fails("backup copy", 1, "has been written to");
}

#[test]
fn damage_is_found_and_the_rest_salvaged() {
    let shell = Shell::new();
    let mut noise = vec![0; 2 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    shell.pipe("load big - --as redis", &noise);
    shell.ok("set small 7");
    shell.ok("compact");
    shell.ok("verify");

    let files = fs::read_dir(shell.path("bitshelf.db"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let store = files
        .filter(|it| it.extension().is_some_and(|it| it == "redb"))
        .last()
        .unwrap();
    let mut bytes = fs::read(&store).unwrap();
    let stored: Vec<u8> = noise[1 << 20..][..16]
        .iter()
        .map(|it| it.reverse_bits())
        .collect();
    let place = bytes.windows(16).position(|it| it == stored).unwrap();
    bytes[place] ^= 1;
    fs::write(&store, bytes).unwrap();

    shell.fails("verify", 1, "big");
    let output = shell.run("salvage rescued", "");
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("big"));
    assert_eq!(shell.ok("--db rescued list small"), "7");
    shell.ok("--db rescued verify");
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_whose_result_cannot_be_printed_is_still_done() {
    let shell = Shell::new();
    let full = std::fs::File::create("/dev/full").unwrap();
    let output = shell
        .command("field add n u8 1 --index 0")
        .stdout(full)
        .output()
        .unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("warning"));
    assert_eq!(shell.ok("field get n u8 --index 0"), "1");
}

/// A limit on the size of files fails the page file's growth as a full disk would.
#[cfg(unix)]
#[test]
fn a_write_is_done_even_if_upkeep_then_fails() {
    let shell = Shell::new();
    shell.ok("set first 1");
    let bytes: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..))
        .take(2_000_000)
        .collect();
    std::fs::write(shell.path("bytes"), bytes).unwrap();
    let script = "trap '' XFSZ; ulimit -f 3000
        head -c 1000000 bytes | $0 bytes set a 0 && tail -c 1000000 bytes | $0 bytes set b 0 &&
        $0 field add n u8 1 --index 0 && $0 field add n u8 1 --index 0";
    let mut command = std::process::Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_bitshelf")]);
    let output = command
        .current_dir(shell.path(""))
        .env_remove("BITSHELF_DB")
        .output()
        .unwrap();
    let notes = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && notes.contains("upkeep failed"),
        "{notes}"
    );
    assert_eq!(shell.ok("field get n u8 --index 0"), "2");
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_write_that_is_under_way_and_changes_nothing() {
    use std::io::Write;
    let shell = Shell::new();
    shell.ok("set a 1");
    let mut child = shell.command("set a -").spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    // More than its first batch, so the command has its transaction open by the time this returns.
    input.write_all("5\n".repeat(3 << 20).as_bytes()).unwrap();
    let kill = format!("kill -INT {}", child.id());
    std::process::Command::new("sh")
        .args(["-c", &kill])
        .status()
        .unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(shell.ok("count a"), "1");
}
