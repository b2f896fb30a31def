//! Redis and Kvrocks as child processes on loopback.

use std::fmt::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use croaring::{Bitmap, Portable};
use tempfile::TempDir;

use super::{Client, Peer, Pipeline};
use crate::settings::Settings;
use crate::workload::{Workload, key};

#[derive(Clone, Copy, PartialEq)]
pub enum Syncs {
    Never,
    EachWrite,
}

pub struct Server {
    pub peer: Peer,
    pub client: Client,
    process: Process,
    command: Command,
    port: u16,
    sets_loaded: usize,
    _directory: TempDir,
}

struct Process(Child);

impl Process {
    fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Server {
    /// Starts the peer with room for all its data in memory, unless it is left out of this run.
    pub fn start(settings: &Settings, peer: Peer, syncs: Syncs) -> Result<Option<Self>> {
        Self::with_cache(settings, peer, syncs, 4096)
    }

    pub fn with_cache(
        settings: &Settings,
        peer: Peer,
        syncs: Syncs,
        cache_mebibytes: u64,
    ) -> Result<Option<Self>> {
        let Some(program) = peer.program().filter(|_| settings.compares_with(peer)) else {
            return Ok(None);
        };
        let directory = settings.scratch()?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
            .local_addr()?
            .port();
        let durable = if syncs == Syncs::Never { "no" } else { "yes" };
        let options = if peer == Peer::Redis {
            format!(
                "--save  --appendonly {durable} --appendfsync always \
                 --auto-aof-rewrite-percentage 0 --rdbcompression no"
            )
        } else {
            format!(
                "--rocksdb.write_options.sync {durable} --rocksdb.compression no \
                 --rocksdb.block_cache_size {cache_mebibytes}"
            )
        };
        let mut command = Command::new(program);
        command
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--dir"])
            .arg(directory.path())
            .args(options.split(' '))
            .stdout(Stdio::null());
        let (process, mut client) = launch(&mut command, port)?;
        if peer == Peer::Redis {
            let version = client.info("redis_version")?;
            let major: u32 = version.split('.').next().unwrap_or_default().parse()?;
            ensure!(major >= 8, "Redis {version} is too old to be a fair peer");
        }
        Ok(Some(Self {
            peer,
            client,
            process,
            command,
            port,
            sets_loaded: 0,
            _directory: directory,
        }))
    }

    pub fn connect(&self) -> Result<Client> {
        Client::connect(self.port)
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Starts a killed server on the data that it left, and waits until it answers.
    pub fn restart(&mut self) -> Result<()> {
        (self.process, self.client) = launch(&mut self.command, self.port)?;
        Ok(())
    }

    /// Loads as many of the workload's first `count` sets as are not there yet.
    pub fn load(&mut self, workload: &Workload, count: usize) -> Result<()> {
        if count <= self.sets_loaded {
            return Ok(());
        }
        for index in self.sets_loaded..count {
            let (key, words) = (key(index), words(&workload.sets[index])?);
            let mut pipeline = Pipeline::default();
            if self.peer == Peer::Redis {
                let bytes = words.iter().map(|word| word.reverse_bits().to_be_bytes());
                let bytes: Vec<u8> = bytes.flatten().collect();
                pipeline.push_with(&format!("SET {key}"), Some(&bytes));
            } else {
                push_fields(&mut pipeline, &key, &words);
            }
            self.client.run(&pipeline)?;
        }
        self.sets_loaded = count;
        if self.peer == Peer::Kvrocks {
            self.client.call("COMPACT")?;
            sleep(Duration::from_millis(200));
            while self.client.info("is_compacting")? == "yes" {
                sleep(Duration::from_millis(20));
            }
        }
        Ok(())
    }
}

fn launch(command: &mut Command, port: u16) -> Result<(Process, Client)> {
    let name = command.get_program().display().to_string();
    let mut process = Process(
        command
            .spawn()
            .with_context(|| format!("cannot start {name}"))?,
    );
    let start = Instant::now();
    while process.0.try_wait()?.is_none() && start.elapsed() < Duration::from_secs(60) {
        if let Ok(mut client) = Client::connect(port)
            && client.call("PING").is_ok()
        {
            return Ok((process, client));
        }
        sleep(Duration::from_millis(1));
    }
    bail!("{name} did not start: {command:?}")
}

fn words(portable: &[u8]) -> Result<Vec<u64>> {
    let bitmap = Bitmap::try_deserialize::<Portable>(portable).context("damaged workload")?;
    let bitset = bitmap.to_bitset().context("out of memory")?;
    let length = bitmap.maximum().map_or(0, |last| last as usize / 64 + 1);
    Ok(bitset.as_slice()[..length].to_vec())
}

/// Kvrocks runs `BITOP` only on its own bitmap type, which `SET` does not make.
fn push_fields(pipeline: &mut Pipeline, key: &str, words: &[u64]) {
    let used: Vec<_> = words.iter().enumerate().filter(|it| *it.1 != 0).collect();
    for group in used.chunks(1024) {
        let mut command = format!("BITFIELD {key}");
        for (index, word) in group {
            let _ = write!(
                command,
                " SET i64 {} {}",
                index * 64,
                word.reverse_bits() as i64
            );
        }
        pipeline.push(&command);
    }
}
