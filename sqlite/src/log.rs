//! A table's data in the SQLite file: two shadow tables of encoded blocks.
//!
//! `NAME_base` holds the table as it was at the first step of `NAME_log`, whose own block is empty.
//! Each later step holds the changes since the one before.

use bitshelf::{Space, View};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::changes::Block;
use crate::sql::{Connection, Given, Statement, quoted};
use crate::{Error, Result};

pub const SUFFIXES: [&str; 2] = ["base", "log"];

/// The log is folded into the base once it is larger than that, and than this. So a write costs a
/// constant amount on average, and the file is at most about twice as large as it need be.
const LEAST_ROOM: i64 = 256 << 10;
/// What a step takes besides its block.
const STEP_BYTES: i64 = 32;
const BASE_BLOCK_BYTES: usize = 256 << 10;

/// Names a state of the table. The token is a hash of the whole history, so it tells a step that
/// was rolled back from the one that took its number, and one file from another.
#[derive(Clone, Copy, PartialEq)]
pub struct Mark {
    pub step: i64,
    pub token: i64,
}

/// The last step that the connection sees.
pub struct Head {
    pub mark: Mark,
    /// The bytes that the log may still grow by before it is folded.
    pub room: i64,
}

pub struct Log {
    connection: Connection,
    pub schema: String,
    name: String,
    /// Every query and every write needs this, so it stays prepared.
    head: std::cell::Cell<Option<Statement>>,
}

impl Log {
    pub fn new(connection: Connection, schema: &str, name: &str) -> Self {
        Self {
            connection,
            schema: schema.to_owned(),
            name: name.to_owned(),
            head: None.into(),
        }
    }

    pub fn create(&self) -> Result<Mark> {
        self.run("CREATE TABLE {base}(changes BLOB NOT NULL)", &[])?;
        let columns = "step INTEGER PRIMARY KEY, token INTEGER NOT NULL, room INTEGER NOT NULL";
        self.run(
            &format!("CREATE TABLE {{log}}({columns}, changes BLOB NOT NULL)"),
            &[],
        )?;
        self.run(
            "INSERT INTO {log} VALUES (0, random(), ?, x'')",
            &[Given::Integer(LEAST_ROOM)],
        )?;
        self.with_head(|head| Ok(head.mark))
    }

    pub fn destroy(&self) -> Result<()> {
        self.run("DROP TABLE IF EXISTS {base}", &[])?;
        self.run("DROP TABLE IF EXISTS {log}", &[])
    }

    pub fn rename(&self, new_name: &str) -> Result<()> {
        SUFFIXES.into_iter().try_for_each(|suffix| {
            let (old, new) = (self.shadow(suffix), quoted(&format!("{new_name}_{suffix}")));
            (self.connection).execute(&format!("ALTER TABLE {old} RENAME TO {new}"), &[])
        })
    }

    /// The statement stays open while `work` runs, so that SQLite shows `work` the same state.
    pub fn with_head<T>(&self, work: impl FnOnce(Head) -> Result<T>) -> Result<T> {
        let mut statement = match self.head.take() {
            Some(statement) => statement,
            None => {
                self.prepare("SELECT step, token, room FROM {log} ORDER BY step DESC LIMIT 1")?
            }
        };
        let outcome = statement.first_row(&[], |row| {
            let [step, token, room] = [0, 1, 2].map(|column| row.integer(column));
            let mark = Mark { step, token };
            work(Head { mark, room })
        });
        self.head.set(Some(statement));
        outcome?.ok_or_else(Error::damaged_log)
    }

    pub fn append(&self, block: &Block) -> Result<()> {
        let Head { mark, room } = self.with_head(Ok)?;
        let step = mark.step.checked_add(1).ok_or_else(Error::damaged_log)?;
        let token = next_token(mark, &block.0);
        let room = room.saturating_sub(block.0.len() as i64 + STEP_BYTES);
        let [step, token, room] = [step, token, room].map(Given::Integer);
        let row = [step, token, room, Given::Blob(&block.0)];
        self.run("INSERT INTO {log} VALUES (?, ?, ?, ?)", &row)
    }

    pub fn is_there(&self) -> Result<bool> {
        let sql = format!(
            "SELECT 1 FROM {}.sqlite_master WHERE name = ?",
            quoted(&self.schema)
        );
        let name = format!("{}_log", self.name);
        let found = (self.connection.prepare(&sql)?).first_row(&[Given::Text(&name)], |_| Ok(()));
        Ok(found?.is_some())
    }

    pub fn has(&self, mark: Mark) -> Result<bool> {
        let mut statement = self.prepare("SELECT 1 FROM {log} WHERE step = ? AND token = ?")?;
        let found = statement.first_row(&[mark.step, mark.token].map(Given::Integer), |_| Ok(()));
        Ok(found?.is_some())
    }

    /// Passes each block of the base to `visit`, and returns the mark of the state that they make.
    pub fn read_base(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<Mark> {
        (self.prepare("SELECT changes FROM {base}")?).each_row(&[], |row| visit(row.blob(0)))?;
        let mut statement = self.prepare("SELECT step, token FROM {log} ORDER BY step LIMIT 1")?;
        let first = statement.first_row(&[], |row| Ok([row.integer(0), row.integer(1)]))?;
        let [step, token] = first.ok_or_else(Error::damaged_log)?;
        Ok(Mark { step, token })
    }

    /// Passes each step after `mark` to `visit`, with the marks before and after it.
    pub fn read_after(
        &self,
        mut mark: Mark,
        mut visit: impl FnMut([Mark; 2], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let sql = "SELECT step, token, changes FROM {log} WHERE step > ? ORDER BY step";
        self.prepare(sql)?
            .each_row(&[Given::Integer(mark.step)], |row| {
                let (step, token, block) = (row.integer(0), row.integer(1), row.blob(2));
                if token != next_token(mark, block) {
                    return Err(Error::damaged_log());
                }
                let before = std::mem::replace(&mut mark, Mark { step, token });
                visit([before, mark], block)
            })
    }

    /// Replaces the base with `view`, which is the table at the last step, and drops all other steps.
    pub fn fold(&self, view: &View) -> Result<()> {
        self.run("DELETE FROM {base}", &[])?;
        let (mut block, mut bytes) = (Block::new(), 0);
        let mut store = |block: Block| {
            bytes += block.0.len() as i64;
            self.run("INSERT INTO {base} VALUES (?)", &[Given::Blob(&block.0)])
        };
        for listed in view.keys(Space::MAIN, "*") {
            let (key, _) = listed?;
            let mut members = view.iter(&key)?;
            while let Some(members) = members.next_batch()? {
                block.push(key.name(), members, &[]);
                if block.0.len() >= BASE_BLOCK_BYTES {
                    store(std::mem::replace(&mut block, Block::new()))?;
                }
            }
        }
        store(block)?;
        self.run(
            "DELETE FROM {log} WHERE step < (SELECT max(step) FROM {log})",
            &[],
        )?;
        let room = Given::Integer(bytes.max(LEAST_ROOM));
        self.run("UPDATE {log} SET room = ?, changes = x''", &[room])
    }

    fn run(&self, sql: &str, values: &[Given]) -> Result<()> {
        self.connection.execute(&self.spell(sql), values)
    }

    fn prepare(&self, sql: &str) -> Result<Statement> {
        self.connection.prepare(&self.spell(sql))
    }

    /// Puts a shadow table's name in place of each `{suffix}`.
    fn spell(&self, sql: &str) -> String {
        let parts = sql.split(['{', '}']).enumerate();
        let part = |(index, text): (usize, &str)| match index % 2 {
            0 => text.to_owned(),
            _ => self.shadow(text),
        };
        parts.map(part).collect()
    }

    fn shadow(&self, suffix: &str) -> String {
        let name = format!("{}_{suffix}", self.name);
        format!("{}.{}", quoted(&self.schema), quoted(&name))
    }
}

fn next_token(last: Mark, block: &[u8]) -> i64 {
    xxh3_64_with_seed(block, last.token as u64) as i64
}
