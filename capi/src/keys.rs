//! Whole keys: listing, describing, moving, expiring, and as files.

use std::ffi::{c_char, c_void};
use std::io;
use std::time::{Duration, SystemTime};

use ::bitshelf::{Expr, Format, Glob, IdMode, KeyKind, Space};
use bitshelf_binding::keys::{delete, expire_at};

use crate::handle::{bitshelf, on, read, write};
use crate::pointers::{
    bitshelf_visitor, bytes, expression, name, put, put_text, slice, text, visitor,
};
use crate::status::{Outcome, bitshelf_status, call, invalid};

/// What is known of a key. For a missing one, `kind` is NULL and the rest is zero.
#[repr(C)]
pub struct bitshelf_key_info {
    /// "bitmap", "values", "hash" or "rows". The text is the library's, and lasts.
    pub kind: *const c_char,
    pub count: u64,
    /// Its length as a string of bytes.
    pub length: u64,
    pub disk_bytes: u64,
    /// In milliseconds since 1970, or 0 for never.
    pub expires_at: i64,
    /// Whether it is declared to hold users, and whether their offsets are the dictionary's.
    pub holds_users: bool,
    pub has_mapped_ids: bool,
}

/// Shows `visit` the name of each key that matches a pattern, in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_keys(
    handle: *mut bitshelf,
    pattern: *const c_char,
    pattern_length: usize,
    visit: bitshelf_visitor,
    context: *mut c_void,
) -> bitshelf_status {
    on(handle, || {
        let (pattern, visit) = (bytes(pattern, pattern_length)?, visitor(visit, context)?);
        read(handle, |view| {
            for entry in view.keys(Space::MAIN, pattern) {
                if !visit(entry?.0.name()) {
                    break;
                }
            }
            Ok(())
        })
    })
}

/// Describes a key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_info(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    info: *mut bitshelf_key_info,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        let (found, size) = read(handle, |view| Ok((view.info(&key)?, view.size(&key)?)))?;
        let kind = found.map(|it| match it.kind {
            KeyKind::Bitmap => c"bitmap",
            KeyKind::Values => c"values",
            KeyKind::Hash => c"hash",
            KeyKind::Rows => c"rows",
        });
        let expiry =
            found.and_then(|it| it.expires_at?.duration_since(SystemTime::UNIX_EPOCH).ok());
        let per_user = found.and_then(|it| it.per_user);
        let described = bitshelf_key_info {
            kind: kind.map_or(std::ptr::null(), |kind| kind.as_ptr()),
            count: found.map_or(0, |it| it.count),
            length: found.map_or(0, |it| it.byte_len),
            disk_bytes: size.map_or(0, |it| it.disk_bytes),
            expires_at: expiry.map_or(0, |it| it.as_millis().try_into().unwrap_or(i64::MAX)),
            holds_users: per_user.is_some(),
            has_mapped_ids: per_user.is_some_and(|it| it.ids() == IdMode::Mapped),
        };
        put(info, described)
    })
}

/// Removes a key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_delete(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    existed: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        put(existed, write(handle, |tx| delete(tx, &[key]))? > 0)
    })
}

/// Moves a key, with its expiry, in place of `to`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_rename(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    to: *const c_char,
    to_length: usize,
    existed: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let (key, to) = (name(key, key_length)?, name(to, to_length)?);
        put(existed, write(handle, |tx| Ok(tx.rename(key, to)?))?)
    })
}

/// Copies a key, with its expiry, in place of `to`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_copy(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    to: *const c_char,
    to_length: usize,
    existed: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let (key, to) = (name(key, key_length)?, name(to, to_length)?);
        put(existed, write(handle, |tx| Ok(tx.copy(key, to)?))?)
    })
}

/// Has a key vanish at a time in milliseconds since 1970, or with 0 never. Writing bits leaves that
/// as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_expire_at(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    milliseconds: i64,
    exists: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        let since_1970 = milliseconds.try_into().ok().map(Duration::from_millis);
        let time = since_1970.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
        let time = time.ok_or_else(|| invalid("the time is before 1970, or too far away"))?;
        let time = Some(time).filter(|_| milliseconds != 0);
        put(exists, write(handle, |tx| expire_at(tx, &key, time))?)
    })
}

/// Shows `visit` an expression's result as a file, piece by piece. `format` is "roaring32",
/// "roaring64" or "redis". If `visit` stops it, the call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_export(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    format: *const c_char,
    format_length: usize,
    visit: bitshelf_visitor,
    context: *mut c_void,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        let (format, sink) = (
            file_format(format, format_length)?,
            Sink(visitor(visit, context)?),
        );
        read(handle, |view| {
            Ok(view.export(expr, format, sink).map(drop)?)
        })
    })
}

/// Replaces a key with such a file, which is in memory. `count` is its number of offsets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_load(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    format: *const c_char,
    format_length: usize,
    file: *const c_void,
    file_length: usize,
    count: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        let (format, file) = (
            file_format(format, format_length)?,
            slice(file.cast::<u8>(), file_length)?,
        );
        put(count, write(handle, |tx| Ok(tx.load(key, format, file)?))?)
    })
}

/// Writes the text that names exactly this key in an expression, and a zero. `length` is that of the
/// text, even if the call fails because it does not fit. Four times `key_length` plus three is enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_quote(
    key: *const c_char,
    key_length: usize,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> bitshelf_status {
    call(|| {
        put_text(
            Expr::quote(bytes(key, key_length)?).as_bytes(),
            text,
            capacity,
            length,
        )
    })
}

/// The same for the pattern that matches exactly this name, to build a longer pattern from.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_escape(
    key: *const c_char,
    key_length: usize,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> bitshelf_status {
    call(|| {
        put_text(
            &Glob::escape(bytes(key, key_length)?),
            text,
            capacity,
            length,
        )
    })
}

unsafe fn file_format(name: *const c_char, length: usize) -> Outcome<Format> {
    Ok(text(name, length)?.parse()?)
}

struct Sink<F>(F);

impl<F: Fn(&[u8]) -> bool> io::Write for Sink<F> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        match self.0(piece) {
            true => Ok(piece.len()),
            false => Err(io::Error::other("the visitor stopped the export")),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
