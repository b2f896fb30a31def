//! `import` and the commands that go with it.

use std::fs;

use crate::shell::Shell;

#[test]
fn errors_name_the_flag_that_gets_past_them() {
    let shell = Shell::new();
    let header = "user,time,event\n";
    for (log, flag, answer) in [
        (
            "11,open,1735787000\n".as_bytes(),
            "--no-header",
            " --user 1 --event 2 --time 3",
        ),
        (
            b"account_id,email,time,event\n1,a,20250101,e",
            "--user",
            " email",
        ),
        (b"a,2085-01-01,e", "--allow-future", ""),
        (b"a,1970-01-01,e", "--allow-epoch", ""),
        (b"None,2025-01-01,e", "--allow-id", " None"),
        (b"Jos\xe9,2025-01-01,e", "--encoding", " latin-1"),
        (b"\"a,2025-01-01,e\nb,2025-01-01,e", "--quoting", " none"),
        (b"a,01/02/2025,e", "--date-order", " dmy"),
        (b"a,2025w1d48,e", "--time-format", " %Yw1d%j"),
        (b"a,2025-01-01,e\nb,2025-01-01", "--skip-bad-rows", ""),
    ] {
        let header = if matches!(flag, "--no-header" | "--user") {
            ""
        } else {
            header
        };
        fs::write(shell.path("log"), [header.as_bytes(), log].concat()).unwrap();
        shell.fails("import log --dry-run", 1, flag);
        shell.ok(&format!("import log --dry-run {flag}{answer}"));
    }
    assert!(!shell.path("bitshelf.db").exists());
    fs::write(shell.path("log"), format!("{header}a,soon,e")).unwrap();
    shell.fails(
        "import log --skip-bad-rows",
        1,
        "no row could be read: 1 row",
    );
}

#[test]
fn devices_are_joined_and_loads_are_listed() {
    let shell = Shell::new();
    let log = "user,device,day,event\n,d1,2025-01-01,e\n,d2,2025-01-01,e\n,d 3,2025-01-02,e\n";
    shell.pipe("import - --anonymous device", log);
    assert_eq!(shell.ok("alias d1 ada"), "1");
    assert!(!shell.run("alias -", "d2 ada\nd3\n").status.success());
    assert_eq!(shell.pipe("alias -", "d2 ada\r\n\nd 3\tbo\nd1,bo"), "2");
    assert_eq!(shell.words("active e --by total --list"), "ada bo");

    shell.pipe("import-users -", "id,plan\nada,pro\n");
    shell.pipe(
        "import - --replace",
        "user,device,day,event\ncy,,2025-01-02,e\n",
    );
    assert_eq!(shell.words("active e --by total --list"), "ada cy");
    let listed = shell.ok("imports --format csv");
    let rows: Vec<_> = listed
        .lines()
        .filter_map(|line| line.splitn(3, ',').last())
        .collect();
    assert_eq!(
        rows,
        [
            "kind,file,files,rows,events,first_day,last_day,replaced",
            "add,standard input,1,3,1,2025-01-01,2025-01-02,true",
            "users,standard input,1,1,0,,,false",
            "replace,standard input,1,1,1,2025-01-02,2025-01-02,false",
        ]
    );
}

#[test]
fn replacing_says_what_it_took_back_and_what_stays() {
    let shell = Shell::new();
    let import = |flags: &str, rows: &str| {
        let log = format!("user,anonymous_id,day,event,plan\n{rows}");
        let output = shell.run(&format!("import - --segment plan{flags}"), log);
        assert!(output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    import("", "ada,d,2025-01-01,e,x\n");
    let notes = import(" --replace", "bo,d,2025-01-01,e,\n,d,2025-01-02,e,\n");
    assert!(
        notes.contains("segments: 1; ids parted from their users: 1"),
        "{notes}"
    );
    assert_eq!(shell.words("active e --by total --list"), "bo");

    let notes = import(" --replace", "cy,,2025-01-01,e,\n");
    assert!(
        notes.contains("\"e\" on 2025-01-02 stay, and so do all its joined ids"),
        "{notes}"
    );
    let notes = import(" --replace", "cy,,2025-01-02,e,\n");
    assert!(
        notes.contains("ids that import 2 joined stay joined (1)"),
        "{notes}"
    );
}
