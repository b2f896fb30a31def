use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use bitshelf::{Db, Options};
use bitshelf_server::{Config, Remote, Server, Standby};
use tempfile::TempDir;

use super::Client;

const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// A bitshelf server, stopped when dropped.
pub struct Shelf {
    pub db: Db,
    pub address: SocketAddr,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
    _dir: Option<TempDir>,
}

impl Shelf {
    pub fn start() -> Self {
        Self::with(Options::new(), |config| config)
    }

    pub fn with(options: Options, configure: impl FnOnce(Config) -> Config) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let db = options.open(dir.path().join("db")).unwrap();
        Self::listen(db, configure(Config::new(ANY_PORT)), Some(dir))
    }

    pub fn serving(db: Db) -> Self {
        Self::listen(db, Config::new(ANY_PORT), None)
    }

    pub fn listen(db: Db, config: Config, dir: Option<TempDir>) -> Self {
        Self::run(Server::bind(db.clone(), config).unwrap(), db, dir)
    }

    /// A standby. Its `db` is read-only.
    pub fn following(primary: &Self) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let primary = Remote::new(&format!("redis://{}", primary.address)).unwrap();
        let standby = Standby::open(primary, &Options::new(), &dir).unwrap();
        let server = Server::bind_standby(standby, Config::new(ANY_PORT)).unwrap();
        Self::run(server, Db::open_read_only(&dir).unwrap(), Some(dir))
    }

    fn run(server: Server, db: Db, dir: Option<TempDir>) -> Self {
        Self {
            db,
            address: server.address(),
            stop: server.stop_flag(),
            thread: Some(thread::spawn(|| server.run())),
            _dir: dir,
        }
    }

    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }

    pub fn wait_until_stopped(&mut self) {
        if let Some(thread) = self.thread.take() {
            thread.join().unwrap();
        }
    }
}

impl Drop for Shelf {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.wait_until_stopped();
    }
}

/// A real Redis, killed when dropped.
pub struct Redis {
    pub address: SocketAddr,
    process: Child,
    _dir: TempDir,
}

impl Redis {
    pub fn start(settings: &[&str]) -> Self {
        // Another test may take the free port before Redis does.
        let redis = (0..5).find_map(|_| Self::try_start(settings));
        let redis = redis.expect("Redis ended before it was ready");
        let version = redis.client().info("redis_version");
        assert!(version.starts_with("8."), "Redis {version} is not Redis 8");
        redis
    }

    fn try_start(settings: &[&str]) -> Option<Self> {
        let dir = tempfile::tempdir().unwrap();
        let free = TcpListener::bind(ANY_PORT).and_then(|one| one.local_addr());
        let address = free.unwrap();
        let process = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--port", &address.port().to_string()])
            .args(["--save", ""])
            .args(settings)
            .current_dir(&dir)
            .stdout(Stdio::piped())
            .spawn()
            .expect("redis-server should be on the PATH");
        let mut redis = Self {
            address,
            process,
            _dir: dir,
        };
        let mut log = BufReader::new(redis.process.stdout.take()?).lines();
        log.any(|line| line.unwrap().contains("Ready to accept connections"))
            .then_some(redis)
    }

    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
