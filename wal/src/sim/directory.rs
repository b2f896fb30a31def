//! A directory as programs see it, as the disk holds it, and the changes in between.

use std::collections::BTreeMap;

use super::luck::Luck;

/// Identifies a file or directory, whatever its name.
pub type NodeId = u64;
type Entries = BTreeMap<String, NodeId>;

/// A create, rename or remove: from now on the node has this name, or none.
type Change = (NodeId, Option<String>);

#[derive(Clone, Default)]
pub struct Directory {
    cached: Entries,
    durable: Entries,
    unsynced: Vec<Change>,
}

impl Directory {
    pub fn get(&self, name: &str) -> Option<NodeId> {
        self.cached.get(name).copied()
    }

    pub fn names(&self) -> Vec<String> {
        self.cached.keys().cloned().collect()
    }

    pub fn visible(&self) -> impl Iterator<Item = NodeId> {
        self.cached.values().copied()
    }

    /// The nodes that are here, or could be after a crash.
    pub fn reachable(&self) -> impl Iterator<Item = NodeId> {
        let unsynced = self.unsynced.iter().map(|(node, _)| *node);
        self.durable.values().copied().chain(unsynced)
    }

    pub fn set_name(&mut self, node: NodeId, name: Option<String>) {
        apply(&mut self.cached, (node, name.clone()));
        self.unsynced.push((node, name));
    }

    pub fn sync(&mut self) {
        self.unsynced.clear();
        self.durable = self.cached.clone();
    }

    pub fn lose_power(&mut self, luck: &mut Luck) {
        for change in self.unsynced.drain(..).filter(|_| luck.keeps()) {
            apply(&mut self.durable, change);
        }
        self.cached = self.durable.clone();
    }
}

fn apply(entries: &mut Entries, (node, name): Change) {
    entries.retain(|_, other| *other != node);
    entries.extend(name.map(|name| (name, node)));
}
