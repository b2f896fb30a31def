//! `forget --keys`, for keys that an application writes itself.

use anyhow::Result;
use bitshelf_analytics::{ForgottenInLayout, OwnLayout, Shards};

use super::input::{Ids, Input};
use crate::database::Database;
use crate::output;

#[derive(clap::Args)]
pub struct LayoutArgs {
    /// Erase from an application's own keys instead: a glob or a strftime pattern, perhaps with
    /// {shard}; may be repeated
    #[arg(long, value_name = "PATTERN", conflicts_with = "without_trace")]
    keys: Vec<String>,
    /// The hash in which the application keeps each id's offset [default: ids are offsets]
    #[arg(long, value_name = "HASH", requires = "keys")]
    id_map: Option<String>,
    /// How offsets are split over shards: mod:N or range:N
    #[arg(long, value_name = "RULE", requires = "keys")]
    shards: Option<Shards>,
}

impl LayoutArgs {
    pub fn is_given(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn forget(self, database: &Database, arguments: &[String]) -> Result<()> {
        let mut layout = OwnLayout::new(self.keys).shards(self.shards);
        if let Some(hash) = self.id_map {
            layout = layout.id_map(hash);
        }
        let (mut input, mut users) = (Input::new(arguments)?, Vec::new());
        while let Some(Ids(batch)) = input.next_batch()? {
            users.extend(batch);
        }
        // A mistyped path must not make a database.
        database.open_read_only()?;
        let forgotten = database.write(|db| {
            let forgotten = db.transaction(|tx| layout.forget(tx, users))?;
            name_other_keys(&forgotten);
            super::erasure::purge(db)?;
            Ok(forgotten)
        })?;
        output::line(forgotten.offsets.len())
    }
}

fn name_other_keys(ForgottenInLayout { offsets, keys, .. }: &ForgottenInLayout) {
    if keys.undeclared_keys == 0 || offsets.is_empty() {
        return;
    }
    output::note("warning: no pattern matches these keys, so they were left as they are:");
    for key in &keys.first_undeclared {
        output::note(format_args!("  {key}"));
    }
    let others = keys.undeclared_keys - keys.first_undeclared.len() as u64;
    if others > 0 {
        output::note(format_args!("  and {others} more"));
    }
    let offsets = Vec::from_iter(offsets.iter().map(u64::to_string)).join(" ");
    output::note(format_args!(
        "If some do hold users, run `forget {offsets} --keys PATTERN`; those are the users' offsets."
    ));
}
