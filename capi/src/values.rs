//! An integer for each offset.

use std::ffi::c_char;

use ::bitshelf::{Order, Values};

use crate::handle::{bitshelf, on, read, write};
use crate::pointers::{check_length, expression, fill, name, put, put_if_found, slice, text};
use crate::status::{Outcome, bitshelf_status, invalid};

/// An offset and its value.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct bitshelf_row {
    pub offset: u64,
    pub value: i64,
}

/// Gives each of `count` offsets the value at the same place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_set_values(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    values: *const i64,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        let values = slice(values, count)?;
        let written = write(handle, |tx| {
            let rows = Vec::from_iter(offsets.iter().copied().zip(values.iter().copied()));
            Ok(tx.set_values(key, &rows)?)
        })?;
        put(changed, written)
    })
}

/// Adds to each offset's value, which starts from 0. If any result overflows, none is changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_add_values(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    values: *const i64,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        let values = slice(values, count)?;
        let written = write(handle, |tx| {
            let rows = Vec::from_iter(offsets.iter().copied().zip(values.iter().copied()));
            Ok(tx.add_values(key, &rows)?)
        })?;
        put(changed, written)
    })
}

/// Takes away the values of offsets. `changed` is how many had one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_clear_values(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        put(
            changed,
            write(handle, |tx| Ok(tx.clear_values(key, offsets)?))?,
        )
    })
}

/// Reads an offset's value. Where it has none, `value` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_value(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offset: u64,
    value: *mut i64,
    has_value: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        let found = read(handle, |view| Ok(view.value(key, offset)?))?;
        put_if_found(value, has_value, found)
    })
}

/// Adds up the values of a key, or of the keys that match a glob. Unless `expr` is empty, only its
/// offsets count. A sum that does not fit is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_sum_values(
    handle: *mut bitshelf,
    keys: *const c_char,
    keys_length: usize,
    expr: *const c_char,
    expr_length: usize,
    sum: *mut i64,
) -> bitshelf_status {
    on(handle, || {
        let values = chosen(keys, keys_length, expr, expr_length)?;
        let total = read(handle, |view| Ok(view.sum_values(values)?))?;
        put(
            sum,
            total
                .try_into()
                .map_err(|_| invalid("the sum does not fit in 64 bits"))?,
        )
    })
}

/// The lowest of the values that bitshelf_sum_values() would add up, if there are any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_min_value(
    handle: *mut bitshelf,
    keys: *const c_char,
    keys_length: usize,
    expr: *const c_char,
    expr_length: usize,
    value: *mut i64,
    has_value: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let values = chosen(keys, keys_length, expr, expr_length)?;
        put_if_found(
            value,
            has_value,
            read(handle, |view| Ok(view.min_value(values)?))?,
        )
    })
}

/// The highest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_max_value(
    handle: *mut bitshelf,
    keys: *const c_char,
    keys_length: usize,
    expr: *const c_char,
    expr_length: usize,
    value: *mut i64,
    has_value: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let values = chosen(keys, keys_length, expr, expr_length)?;
        put_if_found(
            value,
            has_value,
            read(handle, |view| Ok(view.max_value(values)?))?,
        )
    })
}

/// Their mean.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_mean_value(
    handle: *mut bitshelf,
    keys: *const c_char,
    keys_length: usize,
    expr: *const c_char,
    expr_length: usize,
    value: *mut f64,
    has_value: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let values = chosen(keys, keys_length, expr, expr_length)?;
        put_if_found(
            value,
            has_value,
            read(handle, |view| Ok(view.mean_value(values)?))?
                .map(|mean| mean.sum as f64 / mean.count as f64),
        )
    })
}

/// The lowest of them that has at least `share`, from 0 to 1, of all at or below it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_quantile(
    handle: *mut bitshelf,
    keys: *const c_char,
    keys_length: usize,
    expr: *const c_char,
    expr_length: usize,
    share: f64,
    value: *mut i64,
    has_value: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let values = chosen(keys, keys_length, expr, expr_length)?;
        put_if_found(
            value,
            has_value,
            read(handle, |view| Ok(view.quantile(values, share)?))?,
        )
    })
}

/// Reads the values of `count` offsets, much faster than a call for each. Unless `have_values` is
/// NULL, it has room for `count` answers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_values_at(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    count: usize,
    values: *mut i64,
    have_values: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        check_length(values, count)?;
        let found = read(handle, |view| Ok(view.values_at(key, offsets)?))?;
        fill(have_values, found.iter().map(Option::is_some))?;
        fill(values, found.iter().map(|value| value.unwrap_or(0)))
    })
}

/// Fills `rows` with up to `capacity` offsets and their values, by ascending offset from `start`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_list_values(
    handle: *mut bitshelf,
    keys: *const c_char,
    keys_length: usize,
    expr: *const c_char,
    expr_length: usize,
    start: u64,
    rows: *mut bitshelf_row,
    capacity: usize,
    count: *mut usize,
) -> bitshelf_status {
    on(handle, || {
        let values = chosen(keys, keys_length, expr, expr_length)?;
        check_length(rows, capacity)?;
        let found = read(handle, |view| {
            let offsets = view.iter_range(values.within(..), start..)?.take(capacity);
            let (mut found, last) = (Vec::new(), offsets.last().transpose()?);
            if let Some(last) = last {
                let page = values
                    .clone()
                    .only(values.within(..) & ::bitshelf::Expr::range(start..=last));
                view.for_each_value(page, |offsets, values| {
                    found.extend(offsets.iter().copied().zip(values.iter().copied()));
                    Ok::<_, ::bitshelf::Error>(())
                })?;
            }
            Ok(found)
        })?;
        found_rows(found, rows, capacity, count)
    })
}

/// Fills `rows` with up to `capacity` offsets in order of value; equal values go by offset. `after`
/// is NULL for the first page, and then the last row of the page before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_page_of_values(
    handle: *mut bitshelf,
    keys: *const c_char,
    keys_length: usize,
    expr: *const c_char,
    expr_length: usize,
    descending: bool,
    after: *const bitshelf_row,
    rows: *mut bitshelf_row,
    capacity: usize,
    count: *mut usize,
) -> bitshelf_status {
    on(handle, || {
        let values = chosen(keys, keys_length, expr, expr_length)?;
        check_length(rows, capacity)?;
        let order = if descending {
            Order::Descending
        } else {
            Order::Ascending
        };
        let after = after.as_ref().map(|row| (row.offset, row.value));
        let found = read(handle, |view| {
            Ok(view.page_of_values(values, order, after, capacity)?)
        })?;
        found_rows(found, rows, capacity, count)
    })
}

/// Replaces a key with the values that bitshelf_sum_values() would add up. `count` is their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_store_values(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    keys: *const c_char,
    keys_length: usize,
    expr: *const c_char,
    expr_length: usize,
    count: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        let values = chosen(keys, keys_length, expr, expr_length)?;
        put(
            count,
            write(handle, |tx| Ok(tx.store_values(key, values)?))?,
        )
    })
}

unsafe fn chosen(
    keys: *const c_char,
    keys_length: usize,
    expr: *const c_char,
    expr_length: usize,
) -> Outcome<Values> {
    let values = Values::parse(text(keys, keys_length)?)?;
    Ok(match text(expr, expr_length)? {
        "" => values,
        _ => values.only(expression(expr, expr_length)?),
    })
}

unsafe fn found_rows(
    mut found: Vec<(u64, i64)>,
    rows: *mut bitshelf_row,
    capacity: usize,
    count: *mut usize,
) -> Outcome {
    found.truncate(capacity);
    put(count, found.len())?;
    fill(
        rows,
        found
            .into_iter()
            .map(|(offset, value)| bitshelf_row { offset, value }),
    )
}
