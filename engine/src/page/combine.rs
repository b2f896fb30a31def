//! Folds all inputs of one page into one result, picking the kernel that suits their encodings.

use smallvec::SmallVec;

use super::{Change, Page, Run, Tally, Words, array, bits, runs};

/// Up to this many values in all, sorting them beats clearing and counting a bitset.
const FEW_VALUES: usize = 24;
/// Up to this many steps, merging runs beats painting them.
const FEW_RUN_STEPS: usize = 128;

/// A way to combine sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Any,
    All,
    Odd,
    /// In the first input and in no other.
    Minus,
    /// In at least `min` inputs, which is never 0, and at most `max`.
    Between {
        min: u32,
        max: u32,
    },
}

impl Operator {
    /// The numbers of inputs that an offset of the result may be in. `Minus` and `All` depend on
    /// more than that number.
    pub fn admits(self, inputs: usize) -> bool {
        match self {
            Self::Odd => inputs % 2 == 1,
            Self::Between { min, max } => (min as usize..=max as usize).contains(&inputs),
            Self::Any | Self::All | Self::Minus => inputs > 0,
        }
    }
}

/// Room for one page's result, reused from page to page.
#[derive(Debug, Default)]
pub struct PageBuf {
    words: Words,
    values: Vec<u16>,
    runs: Vec<Run>,
    spare_words: Words,
    spare_values: Vec<u16>,
    spare_runs: Vec<Run>,
    tally: Tally,
}

impl PageBuf {
    pub fn run(&mut self, run: Run) -> Page<'_> {
        self.runs.clear();
        self.runs.push(run);
        Page::Runs(&self.runs)
    }

    /// Combines at least one page. Absent inputs are left out, so callers settle what that means
    /// for `All` and `Minus`.
    pub fn combine<'a>(&'a mut self, operator: Operator, pages: &mut [Page<'a>]) -> Page<'a> {
        match operator {
            _ if pages.len() == 1 && operator.admits(1) => pages[0],
            Operator::All => self.intersect(pages),
            Operator::Minus => self.subtract(pages),
            _ if has_few_values(pages) => self.sort_values(operator, pages),
            Operator::Any
                if pages
                    .iter()
                    .any(|page| matches!(page, Page::Runs([Run::FULL]))) =>
            {
                Page::Runs(&[Run::FULL])
            }
            Operator::Any if has_few_runs(pages) => self.merge_runs(pages, |a, b| a | b),
            Operator::Odd if has_few_runs(pages) => self.merge_runs(pages, |a, b| a ^ b),
            Operator::Any => self.paint(widest(pages), &[], pages, Change::Set),
            Operator::Odd => self.paint(widest(pages), &[], pages, Change::Flip),
            Operator::Between { min, max } => {
                self.tally.count(pages);
                self.tally.between(min, max, &mut self.words);
                Page::Bits(&self.words)
            }
        }
    }

    /// `page` with `change` applied to the low 16 bits of each of the ascending `offsets`.
    pub fn edit(&mut self, page: Page<'_>, offsets: &[u64], change: Change) -> Page<'_> {
        if let Page::Array(values) = page {
            super::edit_array(values, offsets, change, &mut self.values);
            return Page::Array(&self.values);
        }
        let reach = offsets
            .last()
            .map_or(0, |last| bits::extent_for(*last as u16));
        let words = self.words.reset(page.extent().max(reach), 0);
        page.paint(words, Change::Set);
        for offset in offsets {
            let word = &mut words[usize::from(*offset as u16) / 64];
            bits::paint_word(word, 1 << (offset % 64), change);
        }
        Page::Bits(words)
    }

    fn intersect<'a>(&'a mut self, pages: &mut [Page<'a>]) -> Page<'a> {
        let array_len = |index: &usize| match pages[*index] {
            Page::Array(values) => values.len(),
            _ => usize::MAX,
        };
        let shortest = (0..pages.len()).min_by_key(array_len).unwrap_or(0);
        pages.swap(0, shortest);
        if let Page::Array(values) = pages[0] {
            return self.filter(values, &pages[1..], true);
        }
        if pages.iter().all(|page| matches!(page, Page::Runs(_))) {
            return self.merge_runs(pages, |a, b| a & b);
        }
        let extent = pages.iter().map(|page| page.extent()).min().unwrap_or(0);
        let words = self.words.reset(extent, u64::MAX);
        bits::keep(&bitsets(pages), words);
        for page in pages.iter().filter(|page| matches!(page, Page::Runs(_))) {
            let mask = self.spare_words.reset(extent, 0);
            page.paint(mask, Change::Set);
            bits::keep(&[mask], words);
        }
        Page::Bits(words)
    }

    fn subtract<'a>(&'a mut self, pages: &[Page<'a>]) -> Page<'a> {
        match pages[0] {
            Page::Array(values) => self.filter(values, &pages[1..], false),
            _ if has_few_runs(pages) => self.merge_runs(pages, |a, b| a & !b),
            first => self.paint(first.extent(), &[first], &pages[1..], Change::Clear),
        }
    }

    fn filter(&mut self, values: &[u16], others: &[Page<'_>], wanted: bool) -> Page<'_> {
        array::filter(values, others[0], wanted, &mut self.values);
        for other in &others[1..] {
            if self.values.is_empty() {
                break;
            }
            array::filter(&self.values, *other, wanted, &mut self.spare_values);
            std::mem::swap(&mut self.values, &mut self.spare_values);
        }
        Page::Array(&self.values)
    }

    fn paint(&mut self, extent: usize, base: &[Page], pages: &[Page], change: Change) -> Page<'_> {
        let words = self.words.reset(extent, 0);
        for page in base {
            page.paint(words, Change::Set);
        }
        bits::paint(&bitsets(pages), words, change);
        for page in pages.iter().filter(|page| !matches!(page, Page::Bits(_))) {
            page.paint(words, change);
        }
        Page::Bits(words)
    }

    fn sort_values(&mut self, operator: Operator, pages: &[Page<'_>]) -> Page<'_> {
        self.values.clear();
        for page in pages {
            page.append_to(&mut self.values, |value| value);
        }
        self.values.sort_unstable();
        crate::sorted::keep_repeated(&mut self.values, |times| operator.admits(times));
        Page::Array(&self.values)
    }

    fn merge_runs(&mut self, pages: &[Page<'_>], keep: impl Fn(bool, bool) -> bool) -> Page<'_> {
        self.runs.clear();
        pages[0].append_runs(&mut self.runs);
        for page in &pages[1..] {
            if self.runs.is_empty() && !keep(false, true) {
                break;
            }
            if let Page::Runs(other) = page {
                runs::merge(&self.runs, other, &keep, &mut self.spare_runs);
                std::mem::swap(&mut self.runs, &mut self.spare_runs);
            }
        }
        Page::Runs(&self.runs)
    }
}

pub fn widest(pages: &[Page<'_>]) -> usize {
    pages.iter().map(|page| page.extent()).max().unwrap_or(0)
}

fn bitsets<'a>(pages: &[Page<'a>]) -> SmallVec<[&'a [u64]; 32]> {
    let words = |page: &Page<'a>| match page {
        Page::Bits(words) => Some(*words),
        _ => None,
    };
    pages.iter().filter_map(words).collect()
}

fn total_len(pages: &[Page<'_>]) -> usize {
    pages.iter().map(|page| page.encoded_len()).sum()
}

fn has_few_values(pages: &[Page<'_>]) -> bool {
    pages.iter().all(|page| matches!(page, Page::Array(_))) && total_len(pages) <= FEW_VALUES
}

fn has_few_runs(pages: &[Page<'_>]) -> bool {
    pages.iter().all(|page| matches!(page, Page::Runs(_)))
        && total_len(pages) * (pages.len() - 1) <= FEW_RUN_STEPS
}
