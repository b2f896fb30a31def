use std::fmt::{self, Display};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

/// A reply, with the byte that marked its type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Frame {
    Line(char, String),
    Bulk(char, Vec<u8>),
    Many(char, Vec<Frame>),
    Closed,
}

/// `+OK`, `:1`, `"text"`, `[:1 $-1]`.
impl Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(marker, line) => write!(f, "{marker}{line}"),
            Self::Bulk(_, bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Self::Many(_, items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(" "))
            }
            Self::Closed => write!(f, "closed"),
        }
    }
}

pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    bytes
}

pub struct Client(pub BufReader<TcpStream>);

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        let patience = Some(Duration::from_secs(60));
        socket.set_read_timeout(patience).unwrap();
        socket.set_write_timeout(patience).unwrap();
        socket.set_nodelay(true).unwrap();
        Self(BufReader::with_capacity(1 << 16, socket))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    pub fn read(&mut self) -> Frame {
        let mut line = Vec::new();
        match self.0.read_until(b'\n', &mut line) {
            Err(error) if error.kind() != std::io::ErrorKind::ConnectionReset => panic!("{error}"),
            Ok(1..) => {}
            _ => return Frame::Closed,
        }
        let marker = char::from(line[0]);
        let rest = String::from_utf8_lossy(&line[1..line.len() - 2]).into_owned();
        match (marker, rest.parse::<usize>()) {
            ('$' | '=', Ok(len)) => {
                let mut bytes = vec![0; len + 2];
                self.0.read_exact(&mut bytes).unwrap();
                assert_eq!(bytes.split_off(len), b"\r\n");
                Frame::Bulk(marker, bytes)
            }
            ('*' | '~', Ok(len)) => Frame::Many(marker, (0..len).map(|_| self.read()).collect()),
            ('%', Ok(len)) => Frame::Many(marker, (0..len * 2).map(|_| self.read()).collect()),
            _ => Frame::Line(marker, rest),
        }
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Frame {
        self.send(encode(words));
        self.read()
    }

    /// Sends an inline command.
    pub fn ask(&mut self, line: &str) -> String {
        self.send(format!("{line}\r\n"));
        self.read().to_string()
    }

    /// Checks lines of `COMMAND => reply`, sent as one pipeline. `...` stands for a reply's end.
    #[track_caller]
    pub fn check(&mut self, script: &str) {
        let lines = script.trim().lines();
        let steps: Vec<_> = lines.map(|line| line.split_once(" => ").unwrap()).collect();
        let commands = steps.iter().map(|(command, _)| format!("{command}\r\n"));
        self.send(commands.collect::<String>());
        for (command, expected) in steps {
            let reply = self.read().to_string();
            match expected.strip_suffix("...") {
                Some(start) => assert!(reply.starts_with(start), "{command} => {reply}"),
                None => assert_eq!(reply, expected, "{command}"),
            }
        }
    }

    pub fn info(&mut self, field: &str) -> String {
        let info = self.ask("INFO all");
        let (_, rest) = info.split_once(&format!("\\n{field}:")).expect(field);
        rest.split_once("\\r").unwrap().0.to_owned()
    }
}
