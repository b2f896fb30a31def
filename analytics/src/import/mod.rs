//! Reads event logs into day bitmaps.
//!
//! | Step | Module | Does |
//! |---|---|---|
//! | 1 | `read` | Opens files, folders and archives, through the crate `bitshelf-input` |
//! | 2 | `layout` | Chooses a file's columns, by the caller's word, from memory, a preset or a guess |
//! | 3 | `pipeline` | Has that crate decode those columns, in batches of some thousand rows |
//! | 4 | `map` | Turns a batch into users and the numbers of the bitmaps they go into |
//! | 5 | `write` | Gathers the bits, and puts them into one transaction |
//!
//! The rows that are kept wait in `rows`, which hands every day to the crate's one writer.
//! The `pipeline` runs steps 3 and 4 on all cores, and `run` holds it all together. `memory` and `loads`
//! are what an import leaves for the next, and `take_back` undoes a load that is replaced.

mod fault;
mod ids;
mod layout;
mod lookalikes;
mod map;
mod memory;
mod options;
mod pipeline;
mod read;
mod records;
mod relay;
mod rows;
mod run;
mod scratch;
mod summary;
mod take_back;
mod totals;
mod write;

use bitshelf::Db;
use bitshelf_input::Input;

use self::layout::Purpose;
use crate::{Result, Skipped};

pub(crate) use memory::has_bare_anonymous_ids;
pub use options::{EventName, Filter, Import};
pub use summary::{FileSummary, ImportSummary, Progress, Replaced, SampleRow};

impl Import {
    /// Imports all inputs in one transaction: after an error or a crash, nothing has changed.
    /// Other writers wait until it ends. A [cancellable](Db::cancellable) handle can stop it.
    pub fn run<'a>(
        &self,
        db: &Db,
        inputs: impl IntoIterator<Item = Input<'a>>,
        progress: impl FnMut(Progress),
    ) -> Result<ImportSummary> {
        run::run(self, Purpose::Events, db, inputs, progress)
    }

    /// Imports tables of users, which need no time. Each listed user gets their present value of
    /// each of the `segments`, by default of every other column, and loses the old one.
    ///
    /// ```
    /// use bitshelf_analytics::{Import, Input};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let db = bitshelf::Db::open(dir.path())?;
    /// for table in ["user,plan\nada,free\nbo,free\n", "user,plan\nada,pro\n"] {
    ///     Import::default().run_users(&db, [Input::reader("users", table.as_bytes())], |_| {})?;
    /// }
    /// assert_eq!((db.count("plan:free")?, db.count("plan:pro")?), (1, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run_users<'a>(
        &self,
        db: &Db,
        inputs: impl IntoIterator<Item = Input<'a>>,
        progress: impl FnMut(Progress),
    ) -> Result<ImportSummary> {
        run::run(self, Purpose::Users, db, inputs, progress)
    }
}
