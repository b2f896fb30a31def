//! What reaches terminals, spreadsheets and pipes.

use std::io::Read;

use crate::Shell;

#[test]
fn names_stay_text() {
    let shell = Shell::new();
    let name = "=cmd,\u{1b}[2J\n";
    shell.ok(&format!("set '{name}' --ids '{name}'"));
    assert_eq!(shell.ok("keys"), r"=cmd,\x1b[2J\x0a");
    assert_eq!(shell.ok("list any(*) --ids"), r"=cmd,\x1b[2J\x0a");
    assert_eq!(
        shell.words("list any(*) --ids --format csv"),
        r#"id "'=cmd,\x1b[2J\x0a""#
    );
    let json: serde_json::Value = serde_json::from_str(&shell.ok("keys --format json")).unwrap();
    assert_eq!(
        json,
        serde_json::json!([{"key": name, "count": 1, "expires": null}])
    );
    shell.fails("rename 'a\u{1b}[2J' b", 1, r"a\x1b[2J");
}

#[test]
fn a_closed_pipe_ends_a_listing_quietly() {
    let shell = Shell::new();
    shell.ok("set a 0..100000000");
    for format in ["table", "csv", "json"] {
        let mut child = shell
            .command(&format!("list a --format {format}"))
            .spawn()
            .unwrap();
        child
            .stdout
            .take()
            .unwrap()
            .read_exact(&mut [0; 10])
            .unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_fails_a_listing() {
    let shell = Shell::new();
    shell.ok("set a 1");
    let full = std::fs::File::options()
        .write(true)
        .open("/dev/full")
        .unwrap();
    let output = shell.command("list a").stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn completions_know_the_commands() {
    for name in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(
            Shell::new()
                .ok(&format!("completions {name}"))
                .contains("pairwise")
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_long_split_takes_no_more_memory_in_columns_than_as_csv() {
    use std::io::Read;

    let (shell, first) = (Shell::new(), jiff::civil::date(2017, 1, 1));
    let day = |user: i32| first + jiff::Span::new().days(user % 3000);
    let row = |user| format!("u{user},{},e,v{:030}\n", day(user), user % 4000);
    let rows = String::from_iter((0..120_000).map(row));
    shell.pipe("import - --segment s", format!("user,day,event,s\n{rows}"));
    // The output is more than a pipe holds, so the process is still there after its first byte.
    let [columns, csv] = ["table", "csv"].map(|format| {
        let line = format!("active e --by total --split s --format {format}");
        let mut report = shell.command(&line).spawn().unwrap();
        report
            .stdout
            .as_mut()
            .unwrap()
            .read_exact(&mut [0])
            .unwrap();
        let status = std::fs::read_to_string(format!("/proc/{}/status", report.id())).unwrap();
        report.kill().unwrap();
        report.wait().unwrap();
        let peak = status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next();
        peak.unwrap().parse::<u64>().unwrap()
    });
    assert!(columns < csv + 4096, "{columns} KiB against {csv}");
}
