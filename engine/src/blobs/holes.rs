//! Gives the free pages of a page file back to the disk, by punching holes where they are.
//!
//! redb's own compaction moves the last pages to the first free places, and only then cuts the file.
//! Those places may never have been written, so it can need a third of the file's size in free disk.

use std::io;
use std::ops::Range;

use bitshelf_wal::DirFile;

use super::Reserve;
use super::header::Header;
use super::page::PAGE_BYTES;
use super::trees::{Tree, Trees, damaged_page};

/// Punches out every page that the last commit does not reach. Nothing may be writing the file, or
/// reading an older commit. Fails with `Unsupported` if the system cannot punch holes.
pub fn punch_free_pages(file: &DirFile, reserve: Option<&Reserve>) -> io::Result<()> {
    let is_used = used_pages(file)?;
    // redb clears its "unsynced" mark without a sync. While the mark is on disk, a reader may take the
    // commit before the last, whose pages are about to go.
    file.raw().sync()?;
    let mut start = 0;
    for run in is_used.chunk_by(bool::eq) {
        let end = start + run.len() as u64 * PAGE_BYTES;
        if !run[0] {
            // A file system may need room to record a hole.
            let punch = || file.raw().punch_hole(start..end);
            reserve.map_or_else(punch, |reserve| reserve.draw_for(punch))?;
        }
        start = end;
    }
    Ok(())
}

/// For each 4 KiB of the file, whether the last commit reaches it. Any damaged branch is an error.
fn used_pages(file: &DirFile) -> io::Result<Vec<bool>> {
    let trees = Trees::new(file.clone(), true);
    let (data, system) = Header::read(file)?.for_reading(true)?.roots()?;
    let mut is_used = vec![false; (file.raw().size()? / PAGE_BYTES) as usize];
    let mut mark = |place: Range<u64>| {
        let pages = (place.start / PAGE_BYTES) as usize..(place.end / PAGE_BYTES) as usize;
        let flags = is_used
            .get_mut(pages)
            .ok_or_else(|| damaged_page(place.start));
        flags.map(|flags| flags.fill(true))
    };
    // The header takes the first page.
    mark(0..PAGE_BYTES)?;
    for root in [data, system] {
        trees.each_place(Tree::list_of_tables(root), &mut mark)?;
        for (_, table) in trees.tables(root, drop)? {
            trees.each_place(table, &mut mark)?;
        }
    }
    Ok(is_used)
}
