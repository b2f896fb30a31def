//! Checks each page that redb reads while it writes, before redb parses it.
//!
//! | A page of | Must |
//! |---|---|
//! | The transaction under way | Nothing: redb has only just written it |
//! | redb's own tables, or a list of tables | Match its checksum, as must all those pages |
//! | A branch of a table of blobs | Match its checksum |
//! | A leaf of such a table | Be well formed, lie beside another leaf, and have the keys that belong in its place |
//!
//! A leaf need not match its checksum, so that a key with a damaged blob can still be deleted.

use std::collections::HashSet;
use std::io;

use bitshelf_wal::DirFile;

use super::header::Header;
use super::page::{PAGE_BYTES, Page};
use super::trees::{BLOB_WIDTHS, Tree, Trees, damaged_page};

/// What a writing handle knows of the file's last commit, and has written since.
#[derive(Debug, Default)]
pub struct Inspection {
    header: Option<Header>,
    /// Read when the first page has to be checked.
    commit: Option<Commit>,
    /// The places of the smallest pages that have been written to.
    written: HashSet<u64>,
}

/// A commit whose bookkeeping has been found sound.
#[derive(Debug)]
pub struct Commit {
    trees: Trees,
    /// The places of all pages that are not in a table of blobs.
    bookkeeping: HashSet<u64>,
    blob_tables: Vec<Tree>,
}

impl Commit {
    /// Checks redb's record of which pages are free, some 100 KB for each GB. A flipped bit there
    /// could make a writer overwrite sound data.
    pub fn check(file: &DirFile, header: &Header) -> io::Result<Self> {
        let (trees, mut bookkeeping) = (Trees::new(file.clone(), true), HashSet::new());
        let (data, system) = header.clone().for_reading(true)?.roots()?;
        let mut note = |start| _ = bookkeeping.insert(start);
        for (_, table) in trees.tables(system, &mut note)? {
            trees.each_page(table, |start, _| {
                note(start);
                Some(())
            })?;
        }
        let blob_tables = trees.tables(data, note)?.into_iter();
        Ok(Self {
            trees,
            bookkeeping,
            blob_tables: blob_tables.map(|(_, tree)| tree).collect(),
        })
    }

    fn is_sound(&self, start: u64, bytes: &[u8]) -> io::Result<bool> {
        if self.bookkeeping.contains(&start) {
            return Ok(true);
        }
        let page = Page::new(bytes, BLOB_WIDTHS);
        let Some((page, (first, last))) = page.zip(page.and_then(ids_if_well_formed)) else {
            return Ok(false);
        };
        for table in &self.blob_tables {
            if let Some((link, neighbour)) = self.trees.link_to(start, *table, first)? {
                let fits_as_leaf = page.is_leaf
                    && self.trees.link_to(start, *table, last)?.is_some()
                    && neighbour.map_or(Ok(true), |it| self.trees.is_leaf(it))?;
                return Ok(fits_as_leaf || page.checksum() == Some(link.checksum));
            }
        }
        Ok(false)
    }
}

/// The first and last key of a page whose keys ascend, and whose values lie within it.
fn ids_if_well_formed(page: Page<'_>) -> Option<(u64, u64)> {
    let mut last = None;
    for index in 0..page.key_count {
        last = Some(page.id(index).filter(|id| Some(*id) > last)?);
        if page.is_leaf {
            page.value(index)?;
        }
    }
    page.id(0).zip(last)
}

impl Inspection {
    /// Which slot the last header that was read, or was to be written, names as the last commit.
    pub fn primary_slot(&self) -> Option<u8> {
        self.header.as_ref().map(Header::primary_slot)
    }

    pub fn before_writing(&mut self, start: u64, bytes: &[u8]) {
        if start == 0 {
            return self.note_header(bytes);
        }
        let places = (start..start + bytes.len() as u64).step_by(PAGE_BYTES as usize);
        self.written.extend(places);
    }

    pub fn after_reading(&mut self, file: &DirFile, start: u64, bytes: &[u8]) -> io::Result<()> {
        if start == 0 {
            self.note_header(bytes);
            return Ok(());
        }
        if self.written.contains(&start) {
            return Ok(());
        }
        let commit = match (&mut self.commit, &self.header) {
            (Some(commit), _) => commit,
            (unread, Some(header)) => unread.insert(Commit::check(file, header)?),
            (None, None) => return Err(damaged_page(0)),
        };
        match commit.is_sound(start, bytes)? {
            true => Ok(()),
            false => Err(damaged_page(start)),
        }
    }

    fn note_header(&mut self, bytes: &[u8]) {
        let Some(header) = Header::within(bytes) else {
            return;
        };
        if (self.header.as_ref()).is_none_or(|old| old.primary() != header.primary()) {
            *self = Self::default();
        }
        self.header = Some(header);
    }
}
