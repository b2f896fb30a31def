//! Who is who: anonymous ids, and ids that stand for nobody.

use bitshelf::View;

use crate::error::excerpt;
use crate::{Error, Result, id};

/// What an anonymous id starts with in the dictionary, which keeps it apart from a user's id.
pub(crate) const ANONYMOUS: &[u8] = b"anonymous:";

pub(crate) fn needs_mapped_ids() -> Error {
    Error::Mismatch("anonymous ids need a database with mapped ids, not direct ones".into())
}

/// Refuses a mapped id that would count several people as one. A placeholder that the database
/// already holds is a real name there.
#[inline]
pub(crate) fn check(view: &View, id: &[u8]) -> Result<()> {
    let mut checked = id::check_user(id);
    if id::is_placeholder(id) && view.offset_of(id)?.is_none() {
        checked = Err(id::MISSING);
    }
    checked.map_err(|reason| Error::Invalid(format!("{:?} {reason}", excerpt(id))))
}
