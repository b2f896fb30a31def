//! `load` and `export`.

use std::fs;

use crate::Shell;

#[test]
fn each_format_carries_a_bitmap_and_replaces_the_key() {
    let shell = Shell::new();
    shell.ok("set a 3 65535..200000 9999999");
    for format in ["roaring32", "roaring64", "redis"] {
        shell.ok("set b 1");
        assert_eq!(shell.ok(&format!("export a file --as {format}")), "134467");
        let piped = shell.run(&format!("export a - --as {format}"), "").stdout;
        assert_eq!(piped, fs::read(shell.path("file")).unwrap());
        assert_eq!(
            shell.pipe(&format!("load b - --as {format}"), piped),
            "134467"
        );
        assert_eq!(shell.ok("count 'a ^ b'"), "0");
    }
}

#[test]
fn a_value_too_wide_leaves_the_old_file() {
    let shell = Shell::new();
    shell.ok("set a 1 4294967296");
    fs::write(shell.path("file"), "old").unwrap();
    shell.fails("export a file --as roaring32", 1, "4294967296");
    shell.fails("export a file --as redis", 1, "4294967296");
    assert_eq!(fs::read(shell.path("file")).unwrap(), b"old");
    assert_eq!(fs::read_dir(shell.path("")).unwrap().count(), 2);
}

#[test]
fn a_damaged_file_changes_nothing() {
    let shell = Shell::new();
    shell.ok("set a 1 2 70000");
    shell.ok("set b 5");
    shell.ok("export a whole --as roaring32");
    let whole = fs::read(shell.path("whole")).unwrap();
    fs::write(shell.path("cut"), &whole[..whole.len() - 1]).unwrap();
    shell.fails("load b cut --as roaring32", 1, "cut");
    shell.fails("load b whole --as roaring64", 1, "roaring32");
    shell.fails("load b absent --as redis", 1, "absent");
    assert_eq!(shell.ok("list b"), "5");
}
