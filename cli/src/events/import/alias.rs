//! `alias`.

use std::io::{self, BufRead, Read};

use anyhow::{Result, bail};
use bitshelf::Transaction;
use bitshelf_analytics::{alias, grouped, ids_to_alias};

use crate::database::Database;
use crate::events::wrong_usage;
use crate::output;

/// About what a pair costs while it is being joined, apart from its ids.
const PAIR_BYTES: usize = 160;
const LONGEST_LINE: u64 = 16 << 10;

/// Count all that an anonymous id did, and will do, for a user
///
/// Prints how many ids were newly joined. An id stays with its first user.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf alias 5f1c9a2e ada@example.com
  bitshelf alias - <pairs.tsv")]
pub struct Alias {
    /// The anonymous id; - reads pairs from standard input, parted by a tab, a comma or a space
    #[arg(allow_negative_numbers = true)]
    anonymous_id: String,
    /// The user's own id
    #[arg(allow_negative_numbers = true)]
    user: Option<String>,
}

/// The ids that were newly joined, and those that stay with another user.
type Counts = [u64; 2];

impl Alias {
    pub fn run(self, database: &Database) -> Result<()> {
        let (database, memory) = database.share_memory();
        let [joined, shared] = match (self.anonymous_id.as_str(), &self.user) {
            (id, Some(user)) => {
                let pair = [(id, user)];
                database.write(|db| {
                    db.transaction_for(&ids_to_alias(&pair), |tx| join(tx, &pair, [0; 2]))
                })?
            }
            ("-", None) => database.transaction(|tx| join_lines(tx, memory))?,
            _ => wrong_usage("give an anonymous id and a user, or - for pairs on standard input"),
        };
        if shared > 0 {
            let shared = grouped(shared);
            output::note(format_args!(
                "not joined, since an id stays with its first user: {shared}"
            ));
        }
        output::line(joined)
    }
}

fn join(
    tx: &mut Transaction,
    pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)],
    so_far: Counts,
) -> Result<Counts> {
    let done = alias(tx, pairs)?;
    Ok([so_far[0] + done.joined, so_far[1] + done.shared])
}

/// Joins as many pairs at a time as `memory` holds, since each time is a pass over the keys.
fn join_lines(tx: &mut Transaction, memory: usize) -> Result<Counts> {
    let (mut input, mut counts, mut number) = (io::stdin().lock(), [0; 2], 0u64);
    loop {
        let (mut text, mut lines) = (Vec::new(), 0);
        while text.len() * 2 + lines * PAIR_BYTES <= memory {
            match input
                .by_ref()
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut text)? as u64
            {
                0 => break,
                LONGEST_LINE => bail!(
                    "line {} is longer than two ids can be",
                    number + lines as u64 + 1
                ),
                _ => lines += 1,
            }
        }
        if lines == 0 {
            return Ok(counts);
        }
        let mut pairs = Vec::with_capacity(lines);
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        for line in text
            .split_inclusive(|&byte| byte == b'\n')
            .map(<[u8]>::trim_ascii)
        {
            number += 1;
            let separator = b"\t,; ".iter().find(|separator| line.contains(separator));
            let mut ids = line
                .split(|byte| Some(byte) == separator)
                .filter(|id| !id.is_empty());
            match (ids.next(), ids.next(), ids.next()) {
                (None, ..) => {}
                (Some(anonymous), Some(user), None) => {
                    pairs.push((unquoted(anonymous), unquoted(user)))
                }
                _ => bail!("line {number} is not an anonymous id and a user; nothing was joined"),
            }
        }
        counts = join(tx, &pairs, counts)?;
    }
}

fn unquoted(id: &[u8]) -> &[u8] {
    match id.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        id => id,
    }
}
