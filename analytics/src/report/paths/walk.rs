//! Follows the paths of one roster's users.

use std::sync::Arc;

use bitshelf::{Error, Result};
use foldhash::{HashMap, HashSet};

use super::{END, EventPath};
use crate::report::timeline::{Direction, LEADING, Roster, Timeline};

const MOST_PATHS: usize = 1_000_000;

/// A path, or the start of one, by its index in a [`Tree`].
type Node = u32;
/// The path of no events.
const ROOT: Node = 0;
const NO_NODE: Node = Node::MAX;
/// In place of an event, ends a path.
const NO_EVENT: u32 = u32::MAX;

pub struct Walk {
    pub timeline: Arc<Timeline>,
    pub direction: Direction,
    pub steps: usize,
    /// In microseconds.
    pub gap: i64,
    /// The events, in order.
    pub names: Vec<String>,
}

/// The paths that the users of a roster took.
pub struct Tree {
    branches: Vec<Branch>,
    children: HashMap<(Node, u32), Node>,
    /// The root's children again, by event, since most steps are first steps.
    firsts: Vec<Node>,
    /// By place, a bit for each of the first 64 nodes that the user took. Most reports have no more.
    took_first: Vec<u64>,
    /// Each other node that the user at a place took.
    took_later: HashSet<(u32, Node)>,
}

#[derive(Clone, Copy, Default)]
struct Branch {
    parent: Node,
    event: u32,
    users: u64,
    times: u64,
}

pub fn check_paths(count: usize) -> Result<()> {
    if count <= MOST_PATHS {
        return Ok(());
    }
    Err(Error::TooLarge {
        what: "the number of different paths",
        limit: MOST_PATHS as u64,
    })
}

impl Walk {
    /// The marks of the rows of the event with this index. They leave room for [`LEADING`].
    pub fn marks(event: usize) -> u64 {
        (event as u64) << 1
    }

    pub fn run(&self, roster: &Roster) -> Result<Tree> {
        let (steps, users) = (self.steps, roster.users.len());
        let mut tree = Tree::new(users, self.names.len());
        // A user may be on several paths at once: at index `n`, on one that has `n` events so far.
        let (mut unfinished, mut last_times) = (vec![NO_NODE; users * steps], vec![0i64; users]);
        self.timeline
            .walk(roster, self.direction, |_, place, moments| {
                let (paths, last) = (
                    &mut unfinished[place * steps..][..steps],
                    &mut last_times[place],
                );
                for moment in moments {
                    if moment.time > last.saturating_add(self.gap) {
                        tree.end(paths, place);
                    }
                    let mut shorter = if moment.marks & LEADING != 0 {
                        ROOT
                    } else {
                        NO_NODE
                    };
                    for path in paths.iter_mut() {
                        shorter = match std::mem::replace(path, shorter) {
                            NO_NODE => NO_NODE,
                            node => tree.child(node, (moment.marks >> 1) as u32),
                        };
                    }
                    if shorter != NO_NODE {
                        tree.count(shorter, place);
                    }
                    *last = moment.time;
                }
                match paths.iter().all(|path| *path == NO_NODE) {
                    true => i64::MIN,
                    false => last.saturating_add(self.gap.saturating_mul(steps as i64)),
                }
            })?;
        for (place, paths) in unfinished.chunks_mut(steps).enumerate() {
            tree.end(paths, place);
        }
        check_paths(tree.branches.len()).map(|()| tree)
    }
}

impl Tree {
    fn new(users: usize, events: usize) -> Tree {
        Tree {
            branches: vec![Branch::default()],
            children: HashMap::default(),
            firsts: vec![NO_NODE; events + 1],
            took_first: vec![0; users],
            took_later: HashSet::default(),
        }
    }

    /// The path that has one more event.
    #[inline]
    fn child(&mut self, parent: Node, event: u32) -> Node {
        if parent != ROOT {
            return self.look_up(parent, event);
        }
        let index = (event as usize).min(self.firsts.len() - 1);
        if self.firsts[index] == NO_NODE {
            self.firsts[index] = self.look_up(ROOT, event);
        }
        self.firsts[index]
    }

    /// Past the limit the tree stops growing, and is refused.
    fn look_up(&mut self, parent: Node, event: u32) -> Node {
        if self.branches.len() > MOST_PATHS {
            return ROOT;
        }
        *self.children.entry((parent, event)).or_insert_with(|| {
            self.branches.push(Branch {
                parent,
                event,
                ..Branch::default()
            });
            self.branches.len() as Node - 1
        })
    }

    #[inline]
    fn count(&mut self, node: Node, place: usize) {
        let is_new = match 1u64.checked_shl(node) {
            Some(bit) => {
                let took = &mut self.took_first[place];
                std::mem::replace(took, *took | bit) & bit == 0
            }
            None => self.took_later.insert((place as u32, node)),
        };
        let branch = &mut self.branches[node as usize];
        (branch.users, branch.times) = (branch.users + u64::from(is_new), branch.times + 1);
    }

    /// Cuts a user's unfinished paths short.
    #[inline]
    fn end(&mut self, paths: &mut [Node], place: usize) {
        for path in paths.iter_mut().filter(|path| **path != NO_NODE) {
            let node = self.child(std::mem::replace(path, NO_NODE), NO_EVENT);
            self.count(node, place);
        }
    }

    fn taken(&self) -> impl Iterator<Item = Node> {
        (0..self.branches.len() as Node).filter(|node| self.branches[*node as usize].times > 0)
    }

    fn path(&self, walk: &Walk, node: Node) -> EventPath {
        let leaf = self.branches[node as usize];
        let up = |branch: &Branch| {
            (branch.parent != ROOT).then(|| self.branches[branch.parent as usize])
        };
        let names =
            std::iter::successors(Some(leaf), up).map(|it| walk.names.get(it.event as usize));
        let mut names = Vec::from_iter(names);
        if walk.direction == Direction::Forwards {
            names.reverse();
        }
        let words = Vec::from_iter(names.iter().map(|name| name.map_or(END, String::as_str)));
        EventPath {
            text: words.join(" > "),
            events: names.into_iter().flatten().cloned().collect(),
            ends: leaf.event == NO_EVENT,
            users: leaf.users,
            times: leaf.times,
        }
    }

    pub fn paths(&self, walk: &Walk) -> Vec<EventPath> {
        self.taken().map(|node| self.path(walk, node)).collect()
    }

    /// The places of those who took the path with this text, in order.
    pub fn takers(&self, walk: &Walk, text: &str) -> Vec<usize> {
        let nodes = Vec::from_iter(
            self.taken()
                .filter(|node| self.path(walk, *node).text == text),
        );
        let took = |place: usize, node: Node| match 1u64.checked_shl(node) {
            Some(bit) => self.took_first[place] & bit != 0,
            None => self.took_later.contains(&(place as u32, node)),
        };
        let places = 0..self.took_first.len();
        (places.filter(|place| nodes.iter().any(|node| took(*place, *node)))).collect()
    }
}
