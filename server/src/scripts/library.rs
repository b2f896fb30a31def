//! The text of scripts, by digest.

use std::sync::Arc;

use foldhash::HashMap;

use crate::commands::{Outcome, refuse};

const SCRIPT_BYTES: usize = 512 * 1024;
/// Past this, the scripts used longest ago are forgotten. Clients load one again on `NOSCRIPT`.
const LIBRARY_BYTES: usize = 2 * 1024 * 1024;
const OVERHEAD_BYTES: usize = 256;

pub struct Script {
    pub digest: String,
    /// The text, less a first line of flags.
    pub code: Vec<u8>,
    pub may_write: bool,
}

pub fn digest(bytes: &[u8]) -> String {
    sha1_smol::Sha1::from(bytes).digest().to_string()
}

impl Script {
    pub fn new(digest: String, text: &[u8]) -> Outcome<Self> {
        if text.len() > SCRIPT_BYTES {
            return refuse(format!(
                "ERR a script may have at most {SCRIPT_BYTES} bytes"
            ));
        }
        let (mut code, mut may_write) = (text, true);
        if text.starts_with(b"#!") {
            let Some(end) = memchr::memchr(b'\n', text) else {
                return refuse("ERR Invalid script shebang");
            };
            (code, may_write) = (&text[end..], may_write_under(&text[..end])?);
        }
        Ok(Self {
            digest,
            code: code.to_vec(),
            may_write,
        })
    }

    fn weight(&self) -> usize {
        self.code.len() + OVERHEAD_BYTES
    }
}

/// Reads a line such as `#!lua flags=no-writes`. The other flags concern clusters and eviction.
fn may_write_under(line: &[u8]) -> Outcome<bool> {
    let (line, mut may_write) = (String::from_utf8_lossy(line), true);
    let mut words = line.split_ascii_whitespace();
    if let Some(engine) = words.next().filter(|engine| *engine != "#!lua") {
        return refuse(format!(
            "ERR Unexpected engine in script shebang: {engine:.128}"
        ));
    }
    for word in words {
        let Some(flags) = word.strip_prefix("flags=") else {
            return refuse(format!("ERR Unknown lua shebang option: {word:.128}"));
        };
        for flag in flags.split_terminator(',') {
            match flag {
                "no-writes" => may_write = false,
                "allow-oom" | "allow-stale" | "no-cluster" | "allow-cross-slot-keys" => {}
                _ => {
                    return refuse(format!(
                        "ERR Unexpected flag in script shebang: {flag:.128}"
                    ));
                }
            }
        }
    }
    Ok(may_write)
}

#[derive(Default)]
pub struct Library {
    /// Each with the number of its last use.
    scripts: HashMap<[u8; 40], (Arc<Script>, u64)>,
    uses: u64,
    bytes: usize,
}

fn lower_case(digest: &[u8]) -> Option<[u8; 40]> {
    let digest: [u8; 40] = digest.try_into().ok()?;
    Some(digest.map(|letter| letter.to_ascii_lowercase()))
}

impl Library {
    pub fn get(&mut self, digest: &[u8]) -> Option<Arc<Script>> {
        let (script, last_use) = self.scripts.get_mut(&lower_case(digest)?)?;
        self.uses += 1;
        *last_use = self.uses;
        Some(Arc::clone(script))
    }

    pub fn insert(&mut self, script: Arc<Script>) {
        let digest = lower_case(script.digest.as_bytes()).expect("a digest has 40 digits");
        (self.uses, self.bytes) = (self.uses + 1, self.bytes + script.weight());
        let twin = self.scripts.insert(digest, (script, self.uses));
        self.bytes -= twin.map_or(0, |(twin, _)| twin.weight());
        while self.bytes > LIBRARY_BYTES
            && let Some((&oldest, _)) = self.scripts.iter().min_by_key(|(_, (_, used))| used)
            && let Some((forgotten, _)) = self.scripts.remove(&oldest)
        {
            self.bytes -= forgotten.weight();
        }
    }
}
