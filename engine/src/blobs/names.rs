//! The names of page files, and which of them is the database's.
//!
//! A rewritten file gets the next number, and the highest number counts. Renaming it over the old
//! file would fail on Windows and on FAT for as long as anything has that file open.

use bitshelf_wal::Dir;

use crate::Result;

/// The name that a new page file has until it is whole.
pub const UNFINISHED_PAGE_FILE: &str = "pages.new";

pub fn name_of(number: u64) -> String {
    match number {
        0 => "pages.redb".to_owned(),
        _ => format!("pages.{number}.redb"),
    }
}

fn number_of(name: &str) -> Option<u64> {
    let middle = name.strip_prefix("pages.")?.strip_suffix("redb")?;
    let number = middle.trim_end_matches('.').parse().unwrap_or(0);
    (name == name_of(number) && number < u64::MAX).then_some(number)
}

pub fn is_page_file(name: &str) -> bool {
    number_of(name).is_some()
}

/// The number of the database's page file. If there is none, opening the first says so.
pub fn current(dir: &Dir) -> Result<u64> {
    let names = dir.list()?;
    Ok(names
        .iter()
        .filter_map(|name| number_of(name))
        .max()
        .unwrap_or(0))
}

/// Removes the page files that the one with this number has replaced.
pub fn remove_before(dir: &Dir, number: u64) -> Result<()> {
    let mut names = dir.list()?;
    names.retain(|name| number_of(name).is_some_and(|other| other < number));
    Ok(names.iter().try_for_each(|name| dir.remove(name))?)
}
