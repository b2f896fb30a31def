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
    shell.fails("backup copy", 1, "copy");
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
