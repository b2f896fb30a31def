//! All files and directories of one disk, and who has them open.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Component, Path};
use std::sync::Arc;

use super::directory::{Directory, NodeId};
use super::inode::Inode;
use super::luck::Luck;
use crate::{Access, LockTable};

/// A file's locks. They belong to handles, so handles stand for processes.
#[derive(Clone, Default)]
pub struct Locks {
    /// That on the whole file has nothing to do with those on bytes.
    pub whole: LockTable,
    pub bytes: LockTable,
}

pub const ALL_BYTES: RangeInclusive<u64> = 0..=u64::MAX;

const ROOT: NodeId = 0;

pub type HandleId = u64;

#[derive(Clone)]
pub struct Volume {
    dirs: BTreeMap<NodeId, Directory>,
    files: BTreeMap<NodeId, Arc<Inode>>,
    handles: BTreeMap<HandleId, NodeId>,
    locks: BTreeMap<NodeId, Locks>,
    last_id: u64,
    /// Seeds the outcome of a fault. Reads do not count, since they vary with what is cached.
    pub changes: u64,
    pub capacity: Option<u64>,
    pub read_only: bool,
    pub punches_holes: bool,
}

impl Default for Volume {
    fn default() -> Self {
        Self {
            dirs: [(ROOT, Directory::default())].into(),
            files: BTreeMap::new(),
            handles: BTreeMap::new(),
            locks: BTreeMap::new(),
            last_id: ROOT,
            changes: 0,
            capacity: None,
            read_only: false,
            punches_holes: true,
        }
    }
}

impl Volume {
    pub fn without_handles(&self) -> Self {
        let mut copy = self.clone();
        copy.handles.clear();
        copy.locks.clear();
        copy
    }

    pub fn lose_power(&mut self, luck: &mut Luck) {
        for dir in self.dirs.values_mut() {
            dir.lose_power(luck);
        }
        self.free_unreachable();
        for file in self.files.values_mut() {
            Arc::make_mut(file).lose_power(luck);
        }
    }

    pub fn check_writable(&self) -> io::Result<()> {
        match self.read_only {
            true => Err(ErrorKind::ReadOnlyFilesystem.into()),
            false => Ok(()),
        }
    }

    pub fn used(&self) -> u64 {
        let named = self.dirs.values().flat_map(Directory::visible);
        let nodes: BTreeSet<_> = named.chain(self.open_nodes()).collect();
        let files = nodes.iter().filter_map(|node| self.files.get(node));
        files.map(|file| file.cached().allocated_bytes()).sum()
    }

    pub fn free(&self) -> u64 {
        self.capacity
            .map_or(u64::MAX, |capacity| capacity.saturating_sub(self.used()))
    }

    pub fn dir(&mut self, path: &Path) -> io::Result<&mut Directory> {
        let mut node = ROOT;
        for component in path.components() {
            if let Component::Normal(name) = component {
                let dir = self.dirs.get(&node).ok_or(ErrorKind::NotADirectory)?;
                node = dir
                    .get(&name.to_string_lossy())
                    .ok_or(ErrorKind::NotFound)?;
            }
        }
        Ok(self.dirs.get_mut(&node).ok_or(ErrorKind::NotADirectory)?)
    }

    pub fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        if path.file_name().is_none() || self.find(path)?.is_some() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let node = self.link_new(path)?;
        self.dirs.insert(node, Directory::default());
        Ok(())
    }

    pub fn sync_dir(&mut self, path: &Path) -> io::Result<()> {
        self.dir(path)?.sync();
        self.free_unreachable();
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        if from.parent() != to.parent() {
            return Err(ErrorKind::CrossesDevices.into());
        }
        let node = self.find_file(from)?;
        let (dir, name) = self.parent(to)?;
        dir.set_name(node, Some(name));
        Ok(())
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        let node = self.find_file(path)?;
        self.parent(path)?.0.set_name(node, None);
        Ok(())
    }

    pub fn open(&mut self, path: &Path, access: Access) -> io::Result<HandleId> {
        if access != Access::Read {
            self.check_writable()?;
        }
        if access == Access::Create && self.find(path)?.is_none() {
            let node = self.link_new(path)?;
            self.files.insert(node, Arc::default());
        }
        let node = self.find_file(path)?;
        self.last_id += 1;
        self.handles.insert(self.last_id, node);
        Ok(self.last_id)
    }

    pub fn close(&mut self, handle: HandleId) {
        let locks = self.locks(handle);
        locks.whole.release(handle, ALL_BYTES);
        locks.bytes.release(handle, ALL_BYTES);
        self.handles.remove(&handle);
    }

    pub fn locks(&mut self, handle: HandleId) -> &mut Locks {
        self.locks.entry(self.handles[&handle]).or_default()
    }

    pub fn node(&self, handle: HandleId) -> NodeId {
        self.handles[&handle]
    }

    pub fn file(&self, handle: HandleId) -> &Inode {
        &self.files[&self.handles[&handle]]
    }

    pub fn file_mut(&mut self, handle: HandleId) -> &mut Inode {
        self.changes += 1;
        let file = self.files.get_mut(&self.handles[&handle]);
        Arc::make_mut(file.expect("an open file is never freed"))
    }

    fn parent(&mut self, path: &Path) -> io::Result<(&mut Directory, String)> {
        let (parent, name) =
            (path.parent().zip(path.file_name())).ok_or(ErrorKind::IsADirectory)?;
        Ok((self.dir(parent)?, name.to_string_lossy().into_owned()))
    }

    fn find(&mut self, path: &Path) -> io::Result<Option<NodeId>> {
        self.parent(path).map(|(dir, name)| dir.get(&name))
    }

    fn find_file(&mut self, path: &Path) -> io::Result<NodeId> {
        match self.find(path)? {
            Some(node) if self.files.contains_key(&node) => Ok(node),
            Some(_) => Err(ErrorKind::IsADirectory.into()),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    fn link_new(&mut self, path: &Path) -> io::Result<NodeId> {
        self.last_id += 1;
        let node = self.last_id;
        let (dir, name) = self.parent(path)?;
        dir.set_name(node, Some(name));
        Ok(node)
    }

    fn open_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.handles.values().copied()
    }

    fn free_unreachable(&mut self) {
        let named = self.dirs.values().flat_map(Directory::reachable);
        let nodes: BTreeSet<_> = named.chain(self.open_nodes()).collect();
        self.files.retain(|node, _| nodes.contains(node));
    }
}
