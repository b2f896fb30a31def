//! `serve`.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use bitshelf_server::{Config, Error, Server};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::database::Database;
use crate::output;

pub const EXAMPLES: &str = "\
Examples:
  bitshelf serve --port 6380
  bitshelf serve --bind 0.0.0.0 --password-file /etc/bitshelf/password

The password may also come from $BITSHELF_PASSWORD. SIGTERM, Ctrl-C and SHUTDOWN stop the server.";

const PASSWORD_VARIABLE: &str = "BITSHELF_PASSWORD";

#[derive(clap::Args)]
pub struct Serve {
    /// The IP address to listen on; any but loopback needs a password
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1", value_parser = address)]
    bind: IpAddr,
    /// The port; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 6379)]
    port: u16,
    /// A file whose first line is the password that clients must give
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The most clients connected at once
    #[arg(long, value_name = "N", default_value_t = Config::DEFAULT_MAX_CLIENTS)]
    max_clients: usize,
}

impl Serve {
    pub fn run(self, database: &Database) -> Result<()> {
        let mut config = Config::new((self.bind, self.port)).max_clients(self.max_clients);
        if let Some(password) = self.password()? {
            config = config.password(password);
        }
        match config.check() {
            Err(error @ Error::Exposed(_)) => {
                bail!("{error}; give one with --password-file or ${PASSWORD_VARIABLE}")
            }
            checked => checked?,
        }
        env_logger::init_from_env(env_logger::Env::new().filter_or("BITSHELF_LOG", "warn"));
        // Each client takes a descriptor, and the usual soft limit is 1,024.
        rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
        database.write(|db| {
            let server = Server::bind(db.clone(), config)?;
            for signal in [SIGTERM, SIGINT] {
                signal_hook::flag::register(signal, server.stop_flag())?;
            }
            let (path, address) = (database.path.display(), server.address());
            output::note(format_args!("serving {path} on {address}"));
            server.run();
            Ok(())
        })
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

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    match text {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        _ => text.parse(),
    }
}
