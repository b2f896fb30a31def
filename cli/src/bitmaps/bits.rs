//! Commands that read and write single bits and ranges.

use std::io::{self, BufWriter, Seek, Write};

use anyhow::{Result, ensure};
use bitshelf::{Expr, Key, Space, Transaction, View};

use super::expression::warn_of_mistakes;
use super::input::{self, Batch, Bits, Ids, Input};
use crate::database::Database;
use crate::output;

/// The most bits that the ranges of one `set` or `flip` cover, which is a few seconds of work.
const MAX_RANGE_BITS: u128 = 1 << 38;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set bits in one atomic, durable write, and print how many changed
    #[command(after_help = "\
Examples:
  bitshelf set login:2025-01-01 7 42 1000..2000
  cut -f1 users.tsv | bitshelf set customers -
  bitshelf set beta --ids ada@example.com")]
    Set(Change),
    /// Clear bits in one atomic, durable write, and print how many changed
    #[command(
        override_usage = "bitshelf clear [OPTIONS] <KEY> <OFFSET>...\n       \
                          bitshelf clear [OPTIONS] --in <PATTERN> <OFFSET>...",
        after_help = "\
Examples:
  bitshelf clear login:2025-01-01 42 1500..2000
  bitshelf clear --in 'tag:*' 17"
    )]
    Clear(Clear),
    /// Invert bits in one atomic, durable write, and print how many changed
    #[command(after_help = "Example:\n  bitshelf flip seats 0..300")]
    Flip(Target),
    /// Print one bit, 0 or 1
    #[command(after_help = "\
Examples:
  bitshelf get login:2025-01-01 42
  bitshelf get beta --ids ada@example.com")]
    Get {
        /// The bitmap's name
        key: String,
        /// The bit to read
        #[arg(allow_negative_numbers = true)]
        offset: String,
        /// Take a user's own id in place of the offset
        #[arg(long)]
        ids: bool,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The bitmap's name
    key: String,
    /// Offsets and half-open ranges A..B; `-` reads them from standard input
    #[arg(value_name = "OFFSET", required = true, allow_negative_numbers = true)]
    items: Vec<String>,
}

#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    target: Target,
    /// Take users' own ids in place of offsets; on standard input, one a line
    #[arg(long)]
    ids: bool,
    /// Print the offsets that were clear, one a line, in place of their number
    #[arg(long, conflicts_with = "ids")]
    new: bool,
}

#[derive(clap::Args)]
pub struct Clear {
    /// The bitmap's name, unless --in is given; then offsets and half-open ranges A..B, where `-` reads
    /// them from standard input
    #[arg(value_name = "OFFSET", required = true, allow_negative_numbers = true)]
    words: Vec<String>,
    /// Clear them in every bitmap and key of values that matches this pattern
    #[arg(long = "in", value_name = "PATTERN", conflicts_with = "ids")]
    pattern: Option<String>,
    /// Take users' own ids in place of offsets; on standard input, one a line
    #[arg(long)]
    ids: bool,
}

impl Clear {
    fn run(self, database: &Database) -> Result<()> {
        let mut items = self.words;
        if let Some(key) = self.pattern {
            return Target { key, items }.apply(database, clear_in);
        }
        let key = items.remove(0);
        ensure!(
            !items.is_empty(),
            "give the offsets to clear, after the key"
        );
        match self.ids {
            true => Target { key, items }.apply(database, clear_ids),
            false => Target { key, items }.apply(database, clear),
        }
    }
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Set(Change {
                target, new: true, ..
            }) => target.print_new(database),
            Self::Set(Change {
                target, ids: false, ..
            }) => target.add(database, set),
            Self::Set(Change {
                target, ids: true, ..
            }) => target.apply(&database.for_many_ids(), set_ids),
            Self::Clear(clear) => clear.run(database),
            Self::Flip(target) => target.add(database, flip),
            Self::Get { key, offset, ids } => {
                let bit = database.read(|view| get(view, &key.into(), &offset, ids))?;
                output::line(u8::from(bit))
            }
        }
    }
}

impl Target {
    fn print_new(self, database: &Database) -> Result<()> {
        let mut input = Input::new(&self.items)?;
        // An offset is printed only once it is durable. Until then, a long list waits in a temporary
        // file that has no name.
        let mut waiting = BufWriter::new(tempfile::spooled_tempfile(1 << 20));
        database.transaction(|tx| {
            while let Some(Bits { offsets, ranges }) = input.next_batch()? {
                ensure!(ranges.is_empty(), "--new takes offsets, not ranges");
                let each = offsets.iter().zip(tx.set_each(&self.key, &offsets)?);
                (each.filter(|(_, is_new)| *is_new))
                    .try_for_each(|(it, _)| writeln!(waiting, "{it}"))?;
            }
            Ok(waiting.rewind()?)
        })?;
        let mut out = output::stdout();
        io::copy(waiting.get_mut(), &mut out)?;
        Ok(out.flush()?)
    }

    /// Like [`apply`](Self::apply), for a change that can set bits.
    fn add(
        self,
        database: &Database,
        change: fn(&mut Transaction, &Key, Bits) -> Result<u64>,
    ) -> Result<()> {
        let mut covered = 0;
        self.apply(database, |tx, key, bits: Bits| {
            covered += bits.ranges.iter().copied().map(input::width).sum::<u128>();
            ensure!(
                covered <= MAX_RANGE_BITS,
                "the ranges cover over 2^38 bits, which is the limit for one command"
            );
            change(tx, key, bits)
        })
    }

    fn apply<B: Batch>(
        self,
        database: &Database,
        mut change: impl FnMut(&mut Transaction, &Key, B) -> Result<u64>,
    ) -> Result<()> {
        let key = Key::new(self.key);
        let mut input = Input::new(&self.items)?;
        let changed = database.transaction(|tx| {
            let mut changed = 0;
            while let Some(batch) = input.next_batch()? {
                changed += change(tx, &key, batch)?;
            }
            Ok(changed)
        })?;
        output::line(changed)
    }
}

fn set(tx: &mut Transaction, key: &Key, bits: Bits) -> Result<u64> {
    let mut changed = tx.set_many(key, &bits.offsets)?;
    for range in bits.ranges {
        changed += tx.set_range(key, range)?;
    }
    Ok(changed)
}

fn clear(tx: &mut Transaction, key: &Key, bits: Bits) -> Result<u64> {
    let mut changed = tx.clear_many(key, &bits.offsets)?;
    for range in bits.ranges {
        changed += tx.clear_range(key, range)?;
    }
    Ok(changed)
}

fn clear_in(tx: &mut Transaction, pattern: &Key, bits: Bits) -> Result<u64> {
    let mut changed = tx.clear_in(Space::MAIN, pattern.name(), &bits.offsets)?;
    for range in bits.ranges {
        changed += tx.clear_range_in(Space::MAIN, pattern.name(), range)?;
    }
    Ok(changed)
}

fn flip(tx: &mut Transaction, key: &Key, mut bits: Bits) -> Result<u64> {
    bits.offsets.sort_unstable();
    // An offset that is named twice ends up as it was.
    let repeats = bits.offsets.chunk_by(PartialEq::eq);
    let offsets: Vec<u64> = repeats
        .filter(|it| it.len() % 2 == 1)
        .map(|it| it[0])
        .collect();
    let mut were = [Vec::new(), Vec::new()];
    for (&offset, was_set) in offsets.iter().zip(tx.get_many(key, &offsets)?) {
        were[usize::from(was_set)].push(offset);
    }
    let mut changed = tx.set_many(key, &were[0])? + tx.clear_many(key, &were[1])?;
    for range in bits.ranges {
        changed += tx.flip_range(key, range)?;
    }
    Ok(changed)
}

fn set_ids(tx: &mut Transaction, key: &Key, ids: Ids) -> Result<u64> {
    let ids = ids.known_to(tx)?;
    Ok(tx.set_ids(key, &ids)?)
}

fn clear_ids(tx: &mut Transaction, key: &Key, ids: Ids) -> Result<u64> {
    let ids = ids.known_to(tx)?;
    Ok(tx.clear_ids(key, &ids)?)
}

fn get(view: &View, key: &Key, item: &str, is_id: bool) -> Result<bool> {
    let is_set = match is_id {
        true => view.has_id(key, &Ids(vec![item.into()]).known_to(view)?[0])?,
        false => view.get(key, input::offset(item)?)?,
    };
    warn_of_mistakes(view, &Expr::key(key))?;
    Ok(is_set)
}
