//! Writes an expression's result to a file.

use std::io::{self, BufWriter, Read, Write};

use super::portable::BITSET_BYTES;
use super::write::{Description, Writer};
use super::{BUFFER_BYTES, Format};
use crate::bitmap::Span;
use crate::bitmap::chunk::Piece;
use crate::bitmap::page::{Change, PAGE_WORDS, Page, bits, by_page};
use crate::query::{Direction, Plan, Slots};
use crate::{Error, Expr, Result, View};

const NARROW_BITS: u64 = 1 << 32;

impl View {
    /// Writes the result of `expr` to `out`, flushes it, and returns the count.
    ///
    /// An offset too wide for the format is an error, raised before anything is written. As Redis
    /// bytes, the result is as long as its longest input, as after `BITOP`. `out` needs no buffer.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// use bitshelf::Format;
    /// db.set_many("ids", &[7, 1 << 40])?;
    /// let mut file = Vec::new();
    /// assert!(db.snapshot()?.export("ids", Format::Roaring32, &mut file).is_err());
    /// assert_eq!(db.snapshot()?.export("ids", Format::Roaring64, &mut file)?, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn export(&self, expr: impl Into<Expr>, format: Format, out: impl Write) -> Result<u64> {
        let expr = expr.into();
        if format != Format::Roaring64
            && let Some(offset) = self.first_set(&expr, NARROW_BITS)?
        {
            let reason = format!("offset {offset} does not fit in 32 bits; use roaring64");
            return Err(Error::invalid(reason));
        }
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
        let count = match format {
            Format::Redis => self.export_redis(&expr, &mut out)?,
            _ => self.export_roaring(&expr, format == Format::Roaring64, &mut out)?,
        };
        out.flush().map_err(Error::stream)?;
        Ok(count)
    }

    fn export_roaring(&self, expr: &Expr, is_wide: bool, out: impl Write) -> Result<u64> {
        let mut pages = Vec::new();
        each_page(self.plan_of(expr)?, |number, page| {
            pages.push(Description::of(number, page));
            Ok(())
        })?;
        let mut writer = Writer::new(out, is_wide, &pages).map_err(Error::stream)?;
        each_page(self.plan_of(expr)?, |_, page| writer.push(page))?;
        Ok(pages.iter().map(|page| u64::from(page.count)).sum())
    }

    fn export_redis(&self, expr: &Expr, mut out: impl Write) -> Result<u64> {
        fn pad(out: &mut impl Write, zeros: u64) -> io::Result<()> {
            io::copy(&mut io::repeat(0).take(zeros), out).map(drop)
        }
        let plan = self.plan_of(expr)?;
        // An input may be longer than Redis allows. Then the result ends with its last set bit.
        let length = match plan.byte_len {
            length if length <= NARROW_BITS / 8 => length,
            _ => self.max(expr)?.map_or(0, |last| last / 8 + 1),
        };
        let (mut written, mut count) = (0, 0);
        each_page(plan, |number, page| {
            let mut words = [0; PAGE_WORDS];
            page.paint(&mut words, Change::Set);
            bits::reverse_each_byte(&mut words);
            let start = number * BITSET_BYTES as u64;
            pad(&mut out, start - written)?;
            written = length.min(start + BITSET_BYTES as u64);
            count += u64::from(page.count());
            out.write_all(&bytemuck::cast_slice(&words)[..(written - start) as usize])
        })?;
        pad(&mut out, length - written).map_err(Error::stream)?;
        Ok(count)
    }

    fn plan_of(&self, expr: &Expr) -> Result<Plan> {
        Plan::new(self, std::slice::from_ref(expr))
    }
}

/// Shows `visit` each page of the result that is not empty, in order, with its number.
fn each_page(plan: Plan, mut visit: impl FnMut(u64, Page<'_>) -> io::Result<()>) -> Result<()> {
    let mut slots = Slots::new(plan, Span::ALL, Direction::Ascending);
    let mut values = Vec::new();
    while let Some(slot) = slots.next()? {
        for (piece, _) in slots.load(&slot)?.pieces() {
            match piece {
                Piece::Page(number, page) => visit(number, page),
                Piece::List(list) => by_page(list).try_for_each(|(number, offsets)| {
                    values.clear();
                    values.extend(offsets.iter().map(|&offset| offset as u16));
                    visit(number, Page::Array(&values))
                }),
            }
            .map_err(Error::stream)?;
        }
    }
    Ok(())
}
