//! `serve`.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bitshelf_server::{Config, Error, Server, Standby};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::remote::RemoteTls;
use crate::allocator;
use crate::database::Database;
use crate::events::SetupArgs;
use crate::output;

pub const EXAMPLES: &str = "\
Examples:
  bitshelf serve --port 6380 --tz Europe/Paris
  bitshelf serve --unix-socket /run/bitshelf/bitshelf.sock
  bitshelf serve --bind 0.0.0.0 --password-file password --tls-cert cert.pem --tls-key key.pem
  bitshelf --db standby.db serve --follow redis://primary:6379 --password-file password

The password may also come from $BITSHELF_PASSWORD. SIGTERM, Ctrl-C and SHUTDOWN stop the server.
SIGHUP makes it read its certificate again.";

const PASSWORD_VARIABLE: &str = "BITSHELF_PASSWORD";
const DEFAULT_PORT: u16 = 6379;
/// Clients get one part in this many of the memory budget, on top of the least they need.
const CLIENTS_SHARE: u64 = 4;

#[derive(clap::Args)]
pub struct Serve {
    /// The IP address to listen on; any but loopback needs a password [default: 127.0.0.1]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    bind: Option<IpAddr>,
    /// The port; 0 picks a free one [default: 6379]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Listen on this Unix socket, and on no port unless --port or --bind is given too
    #[arg(long, value_name = "PATH")]
    unix_socket: Option<PathBuf>,
    /// A file whose first line is the password that clients must give
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Speak only TLS on the port, with this certificate and its chain (PEM)
    #[cfg(feature = "tls")]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key (PEM)
    #[cfg(feature = "tls")]
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The most clients connected at once
    #[arg(long, value_name = "N", default_value_t = Config::DEFAULT_MAX_CLIENTS)]
    max_clients: usize,
    /// Keep the database a read-only copy of the one served at redis[s]://[:PASSWORD@]HOST[:PORT];
    /// with no password there, this server's own is given
    #[arg(long, value_name = "URL", conflicts_with_all = ["tz", "ids"])]
    follow: Option<String>,
    /// Refuse offsets of 2^32 or more in SETBIT, GETBIT and BITFIELD, as Redis does
    #[arg(long)]
    redis_offsets: bool,
    #[command(flatten)]
    follow_tls: RemoteTls,
    #[command(flatten)]
    setup: SetupArgs,
}

impl Serve {
    pub fn run(self, database: &Database) -> Result<()> {
        let (database, lent_bytes) = database.lend_memory(CLIENTS_SHARE);
        let client_memory = lent_bytes.saturating_add(Config::LEAST_CLIENT_MEMORY);
        // The system's folder for temporary files is often in memory.
        let config = (self.config()?.client_memory(client_memory)).spool_folder(&database.path);
        env_logger::init_from_env(env_logger::Env::new().filter_or("BITSHELF_LOG", "warn"));
        // Each client takes a descriptor, and the usual soft limit is 1,024.
        rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
        allocator::keep_within(lent_bytes.saturating_mul(CLIENTS_SHARE as usize));
        if let Some(url) = &self.follow {
            let standby = self.standby(url, &database)?;
            return serve(
                Server::bind_standby(standby, config)?,
                &database,
                &self.unix_socket,
            );
        }
        ensure!(
            !self.follow_tls.is_given(),
            "--tls-ca and --tls-client-cert are for the link to a primary, so they need --follow"
        );
        let setup = self.setup.0;
        database.write_until_stopped(|db| {
            let _only_server = match db.claim("serve") {
                Err(bitshelf::Error::Locked { path }) => {
                    bail!(
                        "{} is already being served by another process",
                        path.display()
                    )
                }
                claim => claim?,
            };
            let server = Server::bind(db.clone(), config)?;
            if setup.zone.is_some() || setup.ids.is_some() {
                db.transaction(|tx| setup.apply(tx))?;
            }
            serve(server, &database, &self.unix_socket)
        })
    }

    fn standby(&self, url: &str, database: &Database) -> Result<Standby> {
        let mut primary = self.follow_tls.remote(url)?;
        if let Some(password) = self.password()? {
            primary = primary.password(password);
        }
        match Standby::open(primary, &database.options(), &database.path) {
            Err(Error::Database(refusal @ bitshelf::Error::NotADatabase { .. })) => bail!(
                "{refusal}. If this server has been promoted, start it without --follow. If it is \
                 to follow a new primary, move its folder aside and start again: it then gets a \
                 whole copy, and the old folder keeps any writes that the new primary lacks"
            ),
            opened => Ok(opened?),
        }
    }

    fn config(&self) -> Result<Config> {
        let host = self.bind.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let on_port = Config::new((host, self.port.unwrap_or(DEFAULT_PORT)));
        let mut config = match (&self.unix_socket, self.bind, self.port) {
            (None, ..) => on_port,
            (Some(path), None, None) => Config::unix_only(path),
            (Some(path), ..) => on_port.unix_socket(path),
        };
        if let Some(password) = self.password()? {
            config = config.password(password);
        }
        #[cfg(feature = "tls")]
        if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
            config = config.tls(certificate, key);
        }
        if self.redis_offsets {
            config = config.redis_offsets();
        }
        match config.check() {
            Err(error @ Error::Exposed(_)) => {
                bail!("{error}; give one with --password-file or ${PASSWORD_VARIABLE}")
            }
            checked => checked?,
        }
        Ok(config.max_clients(self.max_clients))
    }

    fn password(&self) -> Result<Option<Vec<u8>>> {
        let Some(path) = &self.password_file else {
            return Ok(std::env::var_os(PASSWORD_VARIABLE).map(|word| word.into_encoded_bytes()));
        };
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the password from {}", path.display()))?;
        let line = text.trim_start_matches('\u{feff}').lines().next();
        Ok(Some(line.unwrap_or_default().into()))
    }
}

fn serve(server: Server, database: &Database, socket: &Option<PathBuf>) -> Result<()> {
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register(signal, server.stop_flag())?;
    }
    let socket = socket.iter().map(|at| at.display().to_string());
    let port = Some(server.address()).filter(|address| address.port() != 0);
    let places: Vec<_> = socket.chain(port.map(|at| at.to_string())).collect();
    #[cfg(unix)]
    super::service::announce(&server)?;
    let (path, places) = (database.path.display(), places.join(" and "));
    output::note(format_args!("serving {path} on {places}"));
    server.run();
    Ok(())
}

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    match text {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        _ => text.parse(),
    }
}
