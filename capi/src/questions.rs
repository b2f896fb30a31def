//! Questions about expressions.

use std::ffi::{c_char, c_void};

use ::bitshelf::{Runs, Space, View};

use crate::handle::{bitshelf, on, read};
use crate::pointers::{
    bitshelf_bytes, bytes, check_length, expression, expressions, fill, fill_from, put,
    put_if_found,
};
use crate::status::{Outcome, bitshelf_status, misuse};

/// The offsets from `start` up to but not including `stop`.
#[repr(C)]
pub struct bitshelf_run {
    pub start: u64,
    pub stop: u64,
}

/// Is shown a key's name and a count, as a bitshelf_visitor is shown a name.
pub type bitshelf_facet_visitor = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        key: *const c_char,
        length: usize,
        count: u64,
    ) -> bool,
>;

/// Counts the offsets of an expression, such as "any(login:*) - staff".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_count(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    count: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        put(count, read(handle, |view| Ok(view.count(expr)?))?)
    })
}

/// Counts the offsets of an expression from `start` up to but not including `stop`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_count_range(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    start: u64,
    stop: u64,
    count: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        put(
            count,
            read(handle, |view| Ok(view.count_range(expr, start..stop)?))?,
        )
    })
}

/// Fills `offsets` with up to `capacity` offsets of an expression, ascending from `start`. `count` is
/// how many it wrote. For more, call it again on a snapshot, from one past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_list(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    start: u64,
    offsets: *mut u64,
    capacity: usize,
    count: *mut usize,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        check_length(offsets, capacity)?;
        let list = |view: &View| {
            Ok(fill_from(
                offsets,
                capacity,
                view.iter_range(expr, start..)?,
            )?)
        };
        put(count, read(handle, list)?)
    })
}

/// The same, descending from `start`, which may be UINT64_MAX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_list_reverse(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    start: u64,
    offsets: *mut u64,
    capacity: usize,
    count: *mut usize,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        check_length(offsets, capacity)?;
        let list = |view: &View| {
            Ok(fill_from(
                offsets,
                capacity,
                view.iter_range_rev(expr, ..=start)?,
            )?)
        };
        put(count, read(handle, list)?)
    })
}

/// Fills `offsets` with a uniform random choice of `capacity` offsets, or with all if there are
/// fewer. The same seed draws the same sample from the same bits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_sample(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    seed: u64,
    offsets: *mut u64,
    capacity: usize,
    count: *mut usize,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        check_length(offsets, capacity)?;
        let sample = read(handle, |view| Ok(view.sample(expr, capacity, seed)?))?;
        put(count, sample.len())?;
        fill(offsets, sample)
    })
}

/// The lowest offset. Here and in its kin, where there is none, `is_found` is false and `offset` 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_min(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    offset: *mut u64,
    is_found: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        put_if_found(offset, is_found, read(handle, |view| Ok(view.min(expr)?))?)
    })
}

/// The highest offset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_max(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    offset: *mut u64,
    is_found: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        put_if_found(offset, is_found, read(handle, |view| Ok(view.max(expr)?))?)
    })
}

/// The first offset from `start` on that the expression has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_first_set(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    start: u64,
    offset: *mut u64,
    is_found: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        put_if_found(
            offset,
            is_found,
            read(handle, |view| Ok(view.first_set(expr, start)?))?,
        )
    })
}

/// The first offset from `start` on that the expression lacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_first_clear(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    start: u64,
    offset: *mut u64,
    is_found: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        put_if_found(
            offset,
            is_found,
            read(handle, |view| Ok(view.first_clear(expr, start)?))?,
        )
    })
}

/// The offset that has `n` lower ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_select(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    n: u64,
    offset: *mut u64,
    is_found: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        put_if_found(
            offset,
            is_found,
            read(handle, |view| Ok(view.select(expr, n)?))?,
        )
    })
}

/// Counts the offsets at or below `offset`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_rank(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    offset: u64,
    rank: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        put(rank, read(handle, |view| Ok(view.rank(expr, offset)?))?)
    })
}

/// Fills `runs` with up to `capacity` stretches of set bits, from `start` up to but not including
/// `stop`. For more, call it again on a snapshot, from the last one's `stop`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_runs(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    start: u64,
    stop: u64,
    runs: *mut bitshelf_run,
    capacity: usize,
    count: *mut usize,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        list_runs(handle, runs, capacity, count, |view| {
            view.runs(expr, start..stop)
        })
    })
}

/// The same for stretches of clear bits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_gaps(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    start: u64,
    stop: u64,
    runs: *mut bitshelf_run,
    capacity: usize,
    count: *mut usize,
) -> bitshelf_status {
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        list_runs(handle, runs, capacity, count, |view| {
            view.gaps(expr, start..stop)
        })
    })
}

unsafe fn list_runs(
    handle: *mut bitshelf,
    runs: *mut bitshelf_run,
    capacity: usize,
    count: *mut usize,
    find: impl FnOnce(&View) -> ::bitshelf::Result<Runs>,
) -> Outcome {
    check_length(runs, capacity)?;
    let found = read(handle, |view| {
        let ends = find(view)?.map(|run| {
            let (start, last) = run?.into_inner();
            Ok(bitshelf_run {
                start,
                stop: last + 1,
            })
        });
        Ok(fill_from(runs, capacity, ends)?)
    })?;
    put(count, found)
}

/// Shows `visit` how many of the expression's offsets each bitmap that matches `pattern` has: the
/// `limit` largest counts, largest first and without zeros. `limit` may be SIZE_MAX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_facets(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    pattern: *const c_char,
    pattern_length: usize,
    limit: usize,
    visit: bitshelf_facet_visitor,
    context: *mut c_void,
) -> bitshelf_status {
    on(handle, || {
        let (expr, pattern) = (
            expression(expr, expr_length)?,
            bytes(pattern, pattern_length)?,
        );
        let visit = visit.ok_or_else(|| misuse("the visitor is NULL"))?;
        for (key, count) in read(handle, |view| {
            Ok(view.facets(expr, Space::MAIN, pattern, limit)?)
        })? {
            if !visit(context, key.name().as_ptr().cast(), key.name().len(), count) {
                break;
            }
        }
        Ok(())
    })
}

/// Says whether some offset is in both expressions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_overlaps(
    handle: *mut bitshelf,
    a: *const c_char,
    a_length: usize,
    b: *const c_char,
    b_length: usize,
    do_overlap: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let (a, b) = (expression(a, a_length)?, expression(b, b_length)?);
        put(do_overlap, read(handle, |view| Ok(view.overlaps(a, b)?))?)
    })
}

/// Says whether every offset of `a` is in `b`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_is_subset(
    handle: *mut bitshelf,
    a: *const c_char,
    a_length: usize,
    b: *const c_char,
    b_length: usize,
    is_subset: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let (a, b) = (expression(a, a_length)?, expression(b, b_length)?);
        put(is_subset, read(handle, |view| Ok(view.is_subset(a, b)?))?)
    })
}

/// Writes to `counts[k]` how many offsets are in exactly `k` of the expressions. `counts` has room
/// for `count + 1` numbers, and the first is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_histogram(
    handle: *mut bitshelf,
    exprs: *const bitshelf_bytes,
    count: usize,
    counts: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let exprs = expressions(exprs, count)?;
        check_length(counts, count + 1)?;
        fill(counts, read(handle, |view| Ok(view.histogram(&exprs)?))?)
    })
}

/// Writes to `counts[r * column_count + c]` how many offsets the expressions `rows[r]` and
/// `columns[c]` share.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_intersections(
    handle: *mut bitshelf,
    rows: *const bitshelf_bytes,
    row_count: usize,
    columns: *const bitshelf_bytes,
    column_count: usize,
    counts: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let (rows, columns) = (
            expressions(rows, row_count)?,
            expressions(columns, column_count)?,
        );
        check_length(counts, row_count.saturating_mul(column_count))?;
        let matrix = read(handle, |view| Ok(view.intersections(&rows, &columns)?))?;
        fill(counts, matrix.concat())
    })
}
