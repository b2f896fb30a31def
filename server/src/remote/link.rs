//! A connection to another server.
//!
//! The `redis` crate encodes the requests and parses the replies. Its own connections will not do,
//! since they cannot trust a self-signed certificate, nor be ended by another thread.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::time::Duration;

use redis::{ConnectionAddr, ConnectionLike, Parser, RedisResult, Value};

use super::Remote;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Link {
    stream: Box<dyn Stream>,
    parser: Parser,
    database: i64,
}

/// Ends a [`Link`], and with it any call that waits for a reply.
pub type Hangup = Box<dyn Fn() + Send>;

impl Remote {
    /// Connects, logs in and selects the database. The server may then be silent for `patience`.
    /// `keep` gets the means to end the link as soon as there is one.
    pub(crate) fn connect(
        &self,
        patience: Duration,
        keep: impl FnOnce(Hangup),
    ) -> RedisResult<Link> {
        let mut link = Link {
            stream: self.open(patience, keep)?,
            parser: Parser::new(),
            database: self.database(),
        };
        let (settings, mut auth) = (self.url.redis_settings(), redis::cmd("AUTH"));
        if let Some(password) = settings.password() {
            auth.arg(settings.username())
                .arg(password)
                .exec(&mut link)?;
        } else if let Some(password) = &self.spare_password
            && let Err(refusal) = redis::cmd("ECHO").arg("").exec(&mut link)
        {
            match refusal.code() {
                Some("NOAUTH") => auth.arg(password).exec(&mut link)?,
                Some(_) => {}
                None => return Err(refusal),
            }
        }
        if link.database != 0 {
            redis::cmd("SELECT").arg(link.database).exec(&mut link)?;
        }
        Ok(link)
    }

    fn open(&self, patience: Duration, keep: impl FnOnce(Hangup)) -> io::Result<Box<dyn Stream>> {
        macro_rules! prepared {
            ($socket:expr) => {{
                let socket = $socket;
                socket.set_read_timeout(Some(patience))?;
                socket.set_write_timeout(Some(patience))?;
                let twin = socket.try_clone()?;
                keep(Box::new(move || drop(twin.shutdown(Shutdown::Both))));
                socket
            }};
        }
        Ok(match self.url.addr() {
            ConnectionAddr::Tcp(host, port) => Box::new(prepared!(dial(host, *port)?)),
            #[cfg(feature = "tls")]
            ConnectionAddr::TcpTls { host, port, .. } => {
                Box::new(self.tls.encrypt(host, prepared!(dial(host, *port)?))?)
            }
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => {
                Box::new(prepared!(std::os::unix::net::UnixStream::connect(path)?))
            }
            _ => return Err(io::Error::other("this build cannot reach such an address")),
        })
    }
}

fn dial(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut failure = ErrorKind::AddrNotAvailable.into();
    for address in (host, port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
            Ok(socket) => return socket.set_nodelay(true).map(|()| socket),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

impl ConnectionLike for Link {
    fn req_packed_command(&mut self, request: &[u8]) -> RedisResult<Value> {
        Ok(self.req_packed_commands(request, 0, 1)?.remove(0))
    }

    /// Returns `count` replies, after the `skipped` ones that only say that a request is queued.
    fn req_packed_commands(
        &mut self,
        requests: &[u8],
        skipped: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        self.stream.write_all(requests)?;
        self.stream.flush()?;
        let replies = (0..skipped + count).map(|_| self.parser.parse_value(&mut self.stream));
        let mut replies: Vec<_> = replies.collect::<RedisResult<_>>()?;
        for reply in replies.drain(..skipped) {
            reply.extract_error()?;
        }
        Ok(replies)
    }

    fn get_db(&self) -> i64 {
        self.database
    }

    fn check_connection(&mut self) -> bool {
        redis::cmd("PING").exec(self).is_ok()
    }

    fn is_open(&self) -> bool {
        true
    }
}
