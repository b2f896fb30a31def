//! What all clones of a `Db` share.

use std::sync::Arc;

use bitshelf_wal::{Dir, Process};

use super::background::Background;
use super::keeper::Keeper;
use super::reader::Reader;
use super::{Presence, Writer};
use crate::catalog::State;
use crate::{Error, Options, Result};

pub struct Handle {
    pub dir: Dir,
    pub options: Options,
    process: Process,
    /// Taken only when this is dropped.
    role: Option<Role>,
}

enum Role {
    Writer(Arc<Writer>),
    Reader(Box<Reader>),
}

impl Handle {
    pub fn open(options: &Options, dir: Dir) -> Result<Self> {
        let role = if options.read_only {
            Role::Reader(Reader::open(&dir, options)?.into())
        } else {
            Role::Writer(Writer::open(
                &dir,
                options,
                Presence::of_writer(&dir, options)?,
            )?)
        };
        let handle = Self {
            dir,
            options: options.clone(),
            process: Process::current(),
            role: Some(role),
        };
        if let Ok(writer) = handle.writer()
            && options.background
        {
            Background::start(writer)?;
            Keeper::start(writer)?;
        }
        Ok(handle)
    }

    /// The state that a snapshot taken now sees.
    #[inline]
    pub fn latest(&self) -> Result<Arc<State>> {
        match self.role()? {
            Role::Writer(writer) => writer.latest(),
            Role::Reader(reader) => reader.latest(&self.dir, &self.options),
        }
    }

    #[inline]
    pub fn writer(&self) -> Result<&Arc<Writer>> {
        match self.role()? {
            Role::Writer(writer) => Ok(writer),
            Role::Reader(_) => Err(Error::ReadOnly),
        }
    }

    /// In a forked child there is nothing to close: the files are the parent's.
    pub fn close(&self) -> Result<()> {
        match self.role() {
            Ok(Role::Writer(writer)) => return writer.close(),
            Ok(Role::Reader(reader)) => reader.close(),
            Err(_) => {}
        }
        Ok(())
    }

    #[inline]
    fn role(&self) -> Result<&Role> {
        let role = self.role.as_ref().filter(|_| self.process.is_current());
        role.ok_or(Error::Forked)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::error!("closing {}: {error}", self.dir.path().display());
        }
        if !self.process.is_current() {
            // Its locks may be held by threads that exist only in the parent.
            std::mem::forget(self.role.take());
        }
    }
}
