//! Reads redb's trees from the file. redb itself trusts its pages, and may panic on a damaged one.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use bitshelf_wal::DirFile;
use parking_lot::RwLock;

use super::page::{Link, Page, Widths, array_at};

/// A megabyte of branches, which lead to some 30,000 leaves.
const MAX_CACHED_BRANCHES: usize = 256;
/// A deeper tree has a branch that leads in a circle.
const MAX_DEPTH: usize = 24;

/// Those of both tables of blobs.
pub const BLOB_WIDTHS: Widths = Widths {
    key: Some(size_of::<u64>()),
    value: None,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Tree {
    /// An empty tree has none.
    pub root: Option<Link>,
    pub widths: Widths,
}

impl Tree {
    pub fn list_of_tables(root: Option<Link>) -> Self {
        let widths = Widths::default();
        Self { root, widths }
    }

    /// The tree of a table, given its definition.
    fn decode(definition: &[u8]) -> Option<Self> {
        let width = |at: usize| {
            let width = u32::from_le_bytes(array_at(definition, at + 1)?);
            Some((definition[at] != 0).then_some(width as usize))
        };
        let (key, value) = (width(42)?, width(47)?);
        Some(Self {
            root: Link::decode(&definition[10..]).filter(|_| definition[9] != 0),
            widths: Widths { key, value },
        })
    }
}

/// The trees of one commit. Damage is an error of the kind `InvalidData` or `UnexpectedEof`.
#[derive(Debug)]
pub struct Trees {
    file: DirFile,
    /// Without this, a flipped bit costs only the blobs that it leads away from.
    checks_checksums: bool,
    /// By their place in the file.
    branches: RwLock<HashMap<u64, Arc<Vec<u8>>>>,
}

impl Trees {
    pub fn new(file: DirFile, checks_checksums: bool) -> Self {
        Self {
            file,
            checks_checksums,
            branches: RwLock::default(),
        }
    }

    /// The names and trees of the tables that the tree at `root` lists. `note` gets the place of each
    /// page of that list.
    pub fn tables(
        &self,
        root: Option<Link>,
        mut note: impl FnMut(u64),
    ) -> io::Result<Vec<(Vec<u8>, Tree)>> {
        let mut tables = Vec::new();
        self.each_page(Tree::list_of_tables(root), |start, page| {
            note(start);
            for index in (0..page.key_count).filter(|_| page.is_leaf) {
                tables.push((page.key(index)?.to_vec(), Tree::decode(page.value(index)?)?));
            }
            Some(())
        })?;
        Ok(tables)
    }

    /// Shows `visit` each page and its place. It returns `None` for one that is malformed.
    pub fn each_page(
        &self,
        tree: Tree,
        mut visit: impl FnMut(u64, Page<'_>) -> Option<()>,
    ) -> io::Result<()> {
        let mut left = Vec::from_iter(tree.root.map(|root| (root, 0)));
        while let Some((link, depth)) = left.pop() {
            self.with_page(link, tree.widths, depth, |start, page| {
                for index in (0..=page.key_count).rev().filter(|_| !page.is_leaf) {
                    left.push((page.child(index)?, depth + 1));
                }
                visit(start, page)
            })?;
        }
        Ok(())
    }

    /// Shows `visit` the bytes of the file that each page takes. Of a leaf below the root it
    /// reads only the type, so damage to its blobs does not stop it.
    pub fn each_place(
        &self,
        tree: Tree,
        mut visit: impl FnMut(Range<u64>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut left = Vec::from_iter(tree.root.map(|root| (root, 0, false)));
        while let Some((link, depth, is_leaf)) = left.pop() {
            visit(link.place().ok_or_else(leads_nowhere)?)?;
            if is_leaf {
                continue;
            }
            let children: Vec<Link> = self.with_page(link, tree.widths, depth, |_, page| {
                let indexes = (0..=page.key_count).filter(|_| !page.is_leaf);
                indexes.map(|index| page.child(index)).collect()
            })?;
            // A damaged branch may pass for a leaf, so all children are checked unless all are leaves.
            let are_leaves = (children.iter()).try_fold(true, |all, child| -> io::Result<_> {
                Ok(all && self.is_leaf(*child)?)
            })?;
            left.extend(children.into_iter().map(|it| (it, depth + 1, are_leaves)));
        }
        Ok(())
    }

    /// Shows `visit` the rows of a table of blobs that are in `ids`, in order, until it returns `false`.
    /// It gets each row's id, its value, and the place of that in the file.
    pub fn each_row(
        &self,
        tree: Tree,
        mut ids: Range<u64>,
        mut visit: impl FnMut(u64, &[u8], u64) -> bool,
    ) -> io::Result<()> {
        let mut left = Vec::from_iter(tree.root.map(|root| (root, 0)));
        while let Some((link, depth)) = left.pop().filter(|_| !ids.is_empty()) {
            self.with_page(link, BLOB_WIDTHS, depth, |start, page| {
                let first = page.place_of(ids.start)?;
                if !page.is_leaf {
                    for index in (first..=page.place_of(ids.end - 1)?).rev() {
                        left.push((page.child(index)?, depth + 1));
                    }
                    return Some(());
                }
                for index in first..page.key_count {
                    let id = page.id(index).filter(|id| *id >= ids.start)?;
                    let place = || Some(start + page.value_range(index)?.start as u64);
                    if id >= ids.end || !visit(id, page.value(index)?, place()?) {
                        ids.end = 0;
                        break;
                    }
                    ids.start = id + 1;
                }
                Some(())
            })?;
        }
        Ok(())
    }

    /// The link to the page at `start`, if the search for `id` in a table of blobs comes to it, and
    /// that to a neighbour under the same branch.
    pub fn link_to(
        &self,
        start: u64,
        tree: Tree,
        id: u64,
    ) -> io::Result<Option<(Link, Option<Link>)>> {
        let (mut next, mut neighbour, mut depth) = (tree.root, None, 0);
        while let Some(link) = next
            && link.place().is_none_or(|place| place.start != start)
        {
            // The checksum of a leaf covers its blobs, and damage to those is no reason to stop.
            let (start, bytes) = self.read(link, depth)?;
            next = match Page::new(&bytes, BLOB_WIDTHS).filter(|page| !page.is_leaf) {
                Some(branch) if branch.checksum() != Some(link.checksum) => {
                    return Err(damaged_page(start));
                }
                branch => branch.and_then(|page| {
                    let index = page.place_of(id)?;
                    neighbour = page.child(index.checked_sub(1).unwrap_or(1));
                    page.child(index)
                }),
            };
            depth += 1;
        }
        Ok(next.map(|link| (link, neighbour)))
    }

    pub fn is_leaf(&self, link: Link) -> io::Result<bool> {
        let mut start = [0; 4];
        if let Some(place) = link.place() {
            self.file.raw().read_at(place.start, &mut start)?;
        }
        Ok(Page::new(&start, BLOB_WIDTHS).is_some_and(|page| page.is_leaf))
    }

    fn with_page<T>(
        &self,
        link: Link,
        widths: Widths,
        depth: usize,
        parse: impl FnOnce(u64, Page<'_>) -> Option<T>,
    ) -> io::Result<T> {
        let (start, bytes) = self.read(link, depth)?;
        Page::new(&bytes, widths)
            .filter(|page| !self.checks_checksums || page.checksum() == Some(link.checksum))
            .and_then(|page| parse(start, page))
            .ok_or_else(|| damaged_page(start))
    }

    /// A page's place and its bytes.
    fn read(&self, link: Link, depth: usize) -> io::Result<(u64, Arc<Vec<u8>>)> {
        let place = link.place().filter(|_| depth < MAX_DEPTH);
        let Range { start, end } = place.ok_or_else(leads_nowhere)?;
        if let Some(bytes) = self.branches.read().get(&start) {
            return Ok((start, bytes.clone()));
        }
        let mut bytes = vec![0; (end - start) as usize];
        self.file.raw().read_at(start, &mut bytes)?;
        let bytes = Arc::new(bytes);
        if Page::new(&bytes, BLOB_WIDTHS).is_some_and(|page| !page.is_leaf) {
            let mut branches = self.branches.write();
            if branches.len() == MAX_CACHED_BRANCHES {
                branches.clear();
            }
            branches.insert(start, bytes.clone());
        }
        Ok((start, bytes))
    }
}

fn leads_nowhere() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "one of its pages leads nowhere")
}

pub fn damaged_page(start: u64) -> io::Error {
    let text = format!("the page at byte {start} is not as it was written");
    io::Error::new(ErrorKind::InvalidData, text)
}
