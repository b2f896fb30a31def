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

#[test]
fn another_format_is_suggested_only_if_the_file_has_it() {
    let shell = Shell::new();
    shell.ok("set a 1 2 3");
    std::fs::write(shell.path("text"), "1\n2\n3\n4\n5\n6\n7\n8\n9\n").unwrap();
    for (format, other) in [("roaring32", "roaring64"), ("roaring64", "roaring32")] {
        shell.fails(&format!("load b text --as {format}"), 1, "neither");
        shell.ok(&format!("export a file --as {format}"));
        shell.fails(
            &format!("load b file --as {other}"),
            1,
            &format!("starts as {format}"),
        );
    }
}
