//! A Redis client that does as little as it can, so that the time measured is the server's.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use anyhow::{Result, bail, ensure};

/// Commands, encoded before the clock starts.
#[derive(Default)]
pub struct Pipeline {
    bytes: Vec<u8>,
    commands: usize,
}

impl Pipeline {
    /// A pipeline of one command, whose arguments are separated by spaces.
    pub fn of(command: &str) -> Self {
        let mut pipeline = Self::default();
        pipeline.push(command);
        pipeline
    }

    pub fn push(&mut self, command: &str) {
        self.push_with(command, None);
    }

    /// Adds a command whose last argument may be any bytes.
    pub fn push_with(&mut self, command: &str, last: Option<&[u8]>) {
        let arguments = || command.split(' ').map(str::as_bytes).chain(last);
        let _ = write!(self.bytes, "*{}\r\n", arguments().count());
        for argument in arguments() {
            let _ = write!(self.bytes, "${}\r\n", argument.len());
            self.bytes.extend(argument);
            self.bytes.extend(b"\r\n");
        }
        self.commands += 1;
    }
}

impl FromIterator<String> for Pipeline {
    fn from_iter<I: IntoIterator<Item = String>>(commands: I) -> Self {
        let mut pipeline = Self::default();
        commands.into_iter().for_each(|it| pipeline.push(&it));
        pipeline
    }
}

pub struct Client {
    stream: BufReader<TcpStream>,
    /// The last line or string received.
    text: Vec<u8>,
}

impl Client {
    pub fn connect(port: u16) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream: BufReader::with_capacity(1 << 16, stream),
            text: Vec::new(),
        })
    }

    /// Returns a number for each reply and each element of an array: an integer's value, a
    /// string's length, or -1 for nil. A status such as OK gives none.
    pub fn run(&mut self, pipeline: &Pipeline) -> Result<Vec<i64>> {
        self.stream.get_mut().write_all(&pipeline.bytes)?;
        let mut numbers = Vec::with_capacity(pipeline.commands);
        let mut awaited = pipeline.commands;
        while awaited > 0 {
            awaited -= 1;
            self.text.clear();
            let received = self.stream.read_until(b'\n', &mut self.text)?;
            ensure!(received > 0, "the server closed the connection");
            let line = str::from_utf8(&self.text[1..])?.trim_end();
            match self.text[0] {
                b'+' => {}
                b':' => numbers.push(line.parse()?),
                b'*' => awaited += line.parse::<usize>()?,
                b'$' => {
                    let length: i64 = line.parse()?;
                    numbers.push(length);
                    if let Ok(length) = usize::try_from(length) {
                        self.text.resize(length + 2, 0);
                        self.stream.read_exact(&mut self.text)?;
                    }
                }
                _ => bail!("the server answered: {line}"),
            }
        }
        Ok(numbers)
    }

    /// Runs one command and returns its number, or 0 for a status.
    pub fn call(&mut self, command: &str) -> Result<u64> {
        Ok(self.run(&Pipeline::of(command))?.pop().unwrap_or(0) as u64)
    }

    /// One field of `INFO`.
    pub fn info(&mut self, name: &str) -> Result<String> {
        self.call("INFO")?;
        let prefix = format!("{name}:");
        let mut lines = str::from_utf8(&self.text)?.lines();
        match lines.find_map(|line| line.strip_prefix(&prefix)) {
            Some(value) => Ok(value.into()),
            None => bail!("INFO has no {name}"),
        }
    }
}
