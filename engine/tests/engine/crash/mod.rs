//! Crashes and failures on the simulated disk, under the real log and the real redb.

mod failures;
pub mod judge;
mod missing_syncs;
mod paces;
mod power_loss;
pub mod scenarios;
mod turns;

use bitshelf::testing::Step;
pub use power_loss::disks_at_each_step;

fn file_name(step: &Step) -> String {
    step.path
        .file_name()
        .unwrap_or("/".as_ref())
        .to_string_lossy()
        .into_owned()
}
