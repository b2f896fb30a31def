//! A running `bitshelf serve`, and a client for it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::Duration;

pub struct Served {
    pub process: Child,
    pub address: String,
}

impl Served {
    pub fn start(command: Command) -> Self {
        Self::on_port(command, "0")
    }

    pub fn on_port(mut command: Command, port: &str) -> Self {
        let mut process = command.args(["--port", port]).spawn().unwrap();
        let mut line = String::new();
        let mut errors = BufReader::new(process.stderr.as_mut().unwrap());
        while !line.starts_with("serving") {
            line.clear();
            assert_ne!(errors.read_line(&mut line).unwrap(), 0, "the server ended");
        }
        let address = line.trim_end().rsplit_once(' ').unwrap().1.to_owned();
        Self { process, address }
    }

    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        let status = Command::new("sh").args(["-c", &kill]).status();
        assert!(status.unwrap().success());
    }

    pub fn client(&self) -> Client {
        Client(BufReader::new(TcpStream::connect(&self.address).unwrap()))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

pub struct Client(pub BufReader<TcpStream>);

impl Client {
    /// Wine leaves the sockets of a killed process open, so there only silence tells of its end.
    pub fn expect_a_kill(&self) {
        let patience = cfg!(windows).then_some(Duration::from_secs(3));
        self.0.get_ref().set_read_timeout(patience).unwrap();
    }

    /// Sends inline commands and reads that many lines, unless the server dies first.
    pub fn exchange(&mut self, commands: &str, lines: usize) -> Option<Vec<String>> {
        let request = format!("{commands}\r\n");
        self.0.get_mut().write_all(request.as_bytes()).ok()?;
        let replies: Vec<_> = (&mut self.0)
            .lines()
            .take(lines)
            .map_while(Result::ok)
            .collect();
        (replies.len() == lines).then_some(replies)
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.exchange(command, 1).unwrap().remove(0)
    }
}

/// Sets bit n of two keys for n = `first`, `first + 1`, …; returns the first not acknowledged.
pub fn write_until_killed(mut client: Client, writer: usize, first: u64) -> u64 {
    client.expect_a_kill();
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
