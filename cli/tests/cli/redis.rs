//! `serve` as a process: killed, signalled, guarded, read beside, and migrated from.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::thread;
use std::time::Duration;

use crate::Shell;

struct Served {
    process: Child,
    address: String,
}

impl Served {
    fn start(mut command: Command) -> Self {
        let mut process = command.args(["--port", "0"]).spawn().unwrap();
        let mut line = String::new();
        let mut errors = BufReader::new(process.stderr.as_mut().unwrap());
        while !line.starts_with("serving") {
            line.clear();
            assert_ne!(errors.read_line(&mut line).unwrap(), 0, "the server ended");
        }
        let address = line.trim_end().rsplit_once(' ').unwrap().1.to_owned();
        Self { process, address }
    }

    fn client(&self) -> Client {
        Client(BufReader::new(TcpStream::connect(&self.address).unwrap()))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

struct Client(BufReader<TcpStream>);

impl Client {
    /// Sends inline commands and reads that many lines, unless the server dies first.
    fn exchange(&mut self, commands: &str, lines: usize) -> Option<Vec<String>> {
        let request = format!("{commands}\r\n");
        self.0.get_mut().write_all(request.as_bytes()).ok()?;
        let replies: Vec<_> = (&mut self.0)
            .lines()
            .take(lines)
            .map_while(Result::ok)
            .collect();
        (replies.len() == lines).then_some(replies)
    }

    fn ask(&mut self, command: &str) -> String {
        self.exchange(command, 1).unwrap().remove(0)
    }
}

/// Sets bit n of two keys for n = `first`, `first + 1`, …; returns the first not acknowledged.
fn write_until_killed(mut client: Client, writer: usize, first: u64) -> u64 {
    let mut next = first;
    loop {
        let pair = |n| format!("SETBIT a{writer} {n} 1\nSETBIT b{writer} {n} 1\n");
        let (commands, lines, bits) = match writer {
            0 => (pair(next), 2, 1),
            1 => ((next..next + 200).map(pair).collect(), 400, 200),
            _ => (format!("MULTI\n{}EXEC", pair(next)), 6, 1),
        };
        match client.exchange(&commands, lines) {
            Some(replies) => assert!(replies.last().unwrap().starts_with(':'), "{replies:?}"),
            None => return next,
        }
        next += bits;
    }
}

#[test]
fn a_kill_under_load_loses_no_acknowledged_write() {
    let shell = Shell::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut acknowledged, mut kills) = ([0; 4], 0);
    while kills < 12 || acknowledged.contains(&0) {
        let server = Served::start(shell.command("serve --cache 8MiB"));
        let writers = [0, 1, 2, 3].map(|writer| {
            let (client, first) = (server.client(), acknowledged[writer]);
            thread::spawn(move || write_until_killed(client, writer, first))
        });
        thread::sleep(Duration::from_millis(rng.u64(10..150)));
        drop(server);
        kills += 1;
        acknowledged = writers.map(|writer| writer.join().unwrap());
        for (writer, bits) in acknowledged.iter().enumerate() {
            let kept = shell.ok(&format!("count 'a{writer} & b{writer} & range(0..{bits})'"));
            assert_eq!(kept, bits.to_string(), "writer {writer}, kill {kills}");
        }
        assert_eq!(shell.ok("count '(a2 ^ b2) | (a3 ^ b3)'"), "0");
    }
    shell.ok("verify");
}

#[cfg(unix)]
#[test]
fn sigterm_closes_cleanly() {
    let shell = Shell::new();
    let mut server = Served::start(shell.command("serve"));
    let mut client = server.client();
    assert_eq!(client.ask("SETBIT k 7 1"), ":0");
    let signal = format!("kill -TERM {}", server.process.id());
    assert!(
        Command::new("sh")
            .args(["-c", &signal])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(server.process.wait().unwrap().code(), Some(0));
    assert_eq!(client.exchange("PING", 1), None);
    assert_eq!(shell.ok("list k"), "7");
}

#[test]
fn other_commands_read_the_database_while_it_is_served() {
    let shell = Shell::new();
    let server = Served::start(shell.command("serve"));
    let mut client = server.client();
    assert_eq!(client.ask("SHELF.SETBITS login:20250101 1 1 2 3"), ":3");
    assert_eq!(shell.ok("count login:20250101"), "3");
    assert_eq!(client.ask("SETBIT login:20250102 2 1"), ":0");
    assert_eq!(shell.ok("list 'all(login:*)'"), "2");
    let report = shell.words("active login:%Y%m%d --format csv");
    assert_eq!(report, "period,users 2025-01-01,3 2025-01-02,1");
    assert_eq!(client.ask("SHELF.TRACK paid ann AT 2025-03-01"), ":1");
    let report = shell.words("active paid --format csv");
    assert_eq!(report, "period,users 2025-03-01,1");
}

#[test]
fn the_password_comes_from_a_file_or_the_environment() {
    let shell = Shell::new();
    let mut from_environment = shell.command("serve");
    from_environment.env("BITSHELF_PASSWORD", "pass word");
    std::fs::write(shell.path("secret"), "\u{feff}pass word\r\n").unwrap();
    for command in [
        from_environment,
        shell.command("serve --password-file secret"),
    ] {
        let server = Served::start(command);
        let mut client = server.client();
        assert!(client.ask("PING").starts_with("-NOAUTH"));
        assert_eq!(client.ask("AUTH 'pass word'"), "+OK");
    }
    std::fs::write(shell.path("blank"), "\n").unwrap();
    shell.fails("serve --port 0 --password-file blank", 1, "empty");
    shell.fails("serve --port 0 --password-file lost", 1, "lost");
}

#[test]
fn migrate_copies_and_can_be_run_again() {
    let shell = Shell::new();
    let source = Served::start(shell.command("serve --db source"));
    let writes = "SETBIT keep 9 1\nSETBIT drop 9 1\nSELECT 2\nSETBIT two 2 1";
    source.client().exchange(writes, 4).unwrap();
    let migrate = format!("migrate redis://{}", source.address);
    assert!(
        shell
            .ok(&format!("{migrate} --match k*"))
            .starts_with("1 copied")
    );
    assert!(
        shell
            .ok(&format!("{migrate} --match k*"))
            .contains("1 already")
    );
    shell.ok(&format!("{migrate}/2 --into 0"));
    assert_eq!(shell.words("list any(*)"), "2 9");
    assert_eq!(shell.words("keys"), "keep two");
    shell.fails("migrate --db never nonsense", 1, "URL");
    assert!(!shell.path("never").exists());
}

#[test]
fn migrate_removes_and_overwrites_only_when_told_to() {
    let shell = Shell::new();
    let source = Served::start(shell.command("serve --db source"));
    let migrate = format!("migrate redis://{}", source.address);
    assert_eq!(source.client().ask("MSET day x gone x"), "+OK");
    shell.ok(&migrate);

    assert_eq!(source.client().ask("DEL gone"), ":1");
    assert!(shell.notes(&migrate).contains("deleted in Redis: gone"));
    assert_eq!(shell.words("keys"), "day gone");
    shell.ok(&format!("{migrate} --prune"));
    assert_eq!(shell.words("keys"), "day");

    shell.ok("set day 100");
    let refused = shell.run(&migrate, "");
    assert_eq!(refused.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("newer here: day"));
    assert_eq!(shell.ok("get day 100"), "1");
    shell.ok(&format!("{migrate} --overwrite"));
    assert_eq!(shell.ok("bytes get day"), "x");
}
