//! Brings a copy's blobs from those of its root to those of a new one.
//!
//! Two databases give the same id to different blobs once either has written on its own. So the
//! first transfer over a link compares every blob's checksum. After that the ids agree, and a
//! transfer looks only at the blobs that are new and the sections that have gone.

use std::collections::HashSet;

use super::message::{Link, Request, decode_list, garbled};
use super::store::Store;
use crate::base::BlobId;
use crate::base::codec::{Decoder, Malformed, ensure};
use crate::bitmap::entry::Slot;
use crate::blobs::{BlobWriter, Fingerprint, ID_END};
use crate::catalog::{Checkpoint, FIRST_BLOB, Root, Section};
use crate::{Error, Result};

/// Fetched in one commit of the page file, and so the most that a crash loses.
const STEP_BYTES: u64 = 64 << 20;
const BLOBS_PER_REQUEST: usize = 512;

pub struct Transfer<'a> {
    link: Link<'a>,
    checks_every_byte: bool,
    sections: HashSet<BlobId>,
    /// The chunks that the fetched sections name.
    named: HashSet<BlobId>,
}

impl<'a> Transfer<'a> {
    pub fn new(root: &Root, link: Link<'a>, checks_every_byte: bool) -> Self {
        Self {
            link,
            checks_every_byte,
            sections: root.sections.iter().map(|section| section.id).collect(),
            named: HashSet::new(),
        }
    }

    /// Takes the store to `root` and a list of commits. If that fails, its state is as it was, and
    /// what has arrived stays for the next transfer.
    pub fn run(mut self, store: &mut Store, root: Root, commits: &[u8]) -> Result<()> {
        let old = store.checkpoint()?;
        let ids_agree = root.numbering == old.root.numbering;
        let first = if ids_agree {
            old.root.next_blob
        } else {
            FIRST_BLOB
        };
        let wanted = self.list(first)?;
        let held = old.blobs.fingerprints(first..ID_END, usize::MAX)?;
        let sound = self.sound_among(&old, &held, &wanted)?;
        let (mut missing, mut stale) = (without(&wanted, &sound), without(&held, &sound));

        // The old root reaches no blob from its `next_blob` on, so those can change ahead of it.
        let is_in_reach = |blob: &Fingerprint| blob.id < old.root.next_blob;
        let leftovers = stale.split_off(stale.partition_point(is_in_reach));
        if !leftovers.is_empty() {
            store
                .pages
                .write(|writer| remove(writer, leftovers.iter().map(|blob| blob.id)))?;
        }
        let ahead = missing.split_off(missing.partition_point(is_in_reach));
        self.fetch_in_steps(store, &ahead)?;

        let mut unused = Vec::from_iter(stale.iter().map(|blob| blob.id));
        let mut bytes: u64 = wanted.iter().map(Fingerprint::blob_bytes).sum();
        if ids_agree {
            unused = self.no_longer_reached(&old)?;
            let freed = unused.iter().map(|id| old.blobs.len_of(*id));
            bytes = (bytes + old.root.live_bytes).wrapping_sub(freed.sum::<Result<_>>()?);
        }
        if bytes != root.live_bytes {
            let reason = "the source's blobs are not the ones that its keys use; verify it";
            return Err(Error::invalid(reason));
        }
        drop(old);
        store.switch(root, commits, |writer| {
            remove(writer, unused)?;
            self.fetch(writer, &mut &missing[..], u64::MAX)?
        })
    }

    /// The `held` blobs that are `wanted`, and can stay.
    fn sound_among(
        &self,
        old: &Checkpoint,
        held: &[Fingerprint],
        wanted: &[Fingerprint],
    ) -> Result<Vec<Fingerprint>> {
        let mut sound = Vec::new();
        for blob in held
            .iter()
            .filter(|blob| wanted.binary_search(blob).is_ok())
        {
            match self.checks_every_byte.then(|| old.blobs.get(blob.id)) {
                Some(Err(Error::Damaged { .. })) => {}
                read => read.transpose().map(|_| sound.push(*blob))?,
            }
        }
        Ok(sound)
    }

    fn list(&mut self, mut first: BlobId) -> Result<Vec<Fingerprint>> {
        let mut all = Vec::new();
        loop {
            let (before, answer) = (all.len(), Request::List(first).send(self.link)?);
            for blob in decode_list(&answer).map_err(garbled)? {
                ensure((first..ID_END).contains(&blob.id)).map_err(garbled)?;
                first = blob.id + 1;
                all.push(blob);
            }
            if all.len() == before {
                return Ok(all);
            }
        }
    }

    fn fetch_in_steps(&mut self, store: &Store, mut blobs: &[Fingerprint]) -> Result<()> {
        while !blobs.is_empty() {
            (store.pages).write(|writer| self.fetch(writer, &mut blobs, STEP_BYTES))??;
        }
        Ok(())
    }

    /// Stores about `most_bytes` from the front of `blobs`. The outer error is the page file's.
    /// After the inner one, what has been stored can still be committed.
    fn fetch(
        &mut self,
        writer: &mut BlobWriter<'_>,
        blobs: &mut &[Fingerprint],
        most_bytes: u64,
    ) -> Result<Result<()>> {
        let mut bytes = 0;
        while !blobs.is_empty() && bytes < most_bytes {
            let ids = blobs.iter().take(BLOBS_PER_REQUEST).map(|blob| blob.id);
            let answer = match Request::Fetch(ids.collect()).send(self.link) {
                Ok(answer) if !answer.is_empty() => answer,
                other => return Ok(other.and(Err(garbled(Malformed)))),
            };
            let mut input = Decoder(&answer);
            while !input.is_done()
                && let Some(wanted) = blobs.split_off_first()
            {
                match self.accept(&mut input, wanted) {
                    Ok(blob) => writer.put(wanted.id, blob)?,
                    Err(error) => return Ok(Err(error)),
                }
            }
            bytes += answer.len() as u64;
        }
        Ok(Ok(()))
    }

    fn accept<'b>(&mut self, input: &mut Decoder<'b>, wanted: &Fingerprint) -> Result<&'b [u8]> {
        let blob = input.bytes().map_err(garbled)?;
        ensure(Fingerprint::of(wanted.id, blob) == *wanted).map_err(garbled)?;
        if self.sections.contains(&wanted.id) {
            let section = Section::decode(blob.to_vec());
            for entry in section.and_then(|it| it.entries()).map_err(garbled)? {
                self.named
                    .extend(entry.slots().iter().filter_map(Slot::blob));
            }
        }
        Ok(blob)
    }

    /// The sections of `old` that have gone, and those of their chunks that no new section names.
    fn no_longer_reached(&self, old: &Checkpoint) -> Result<Vec<BlobId>> {
        let mut ids = Vec::new();
        for (index, section) in old.root.sections.iter().enumerate() {
            if !self.sections.contains(&section.id) {
                ids.push(section.id);
                for entry in old.entries(index)? {
                    let chunks = entry.slots().iter().filter_map(Slot::blob);
                    ids.extend(chunks.filter(|id| !self.named.contains(id)));
                }
            }
        }
        Ok(ids)
    }
}

/// Both lists ascend.
fn without(blobs: &[Fingerprint], others: &[Fingerprint]) -> Vec<Fingerprint> {
    let is_absent = |blob: &&Fingerprint| others.binary_search(blob).is_err();
    blobs.iter().filter(is_absent).copied().collect()
}

fn remove(writer: &mut BlobWriter<'_>, ids: impl IntoIterator<Item = BlobId>) -> Result<()> {
    (ids.into_iter()).try_for_each(|id| writer.remove(id).map(drop))
}
