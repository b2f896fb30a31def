//! Folds all inputs of one page into one result, picking the kernel that suits their encodings.

use smallvec::SmallVec;

use super::{Change, Page, Run, Tally, Words, array, bits, filter, fold, runs};

/// Up to this many steps, merging runs beats painting them.
const FEW_RUN_STEPS: usize = 128;
/// The same for one write, whose bitset would also have to be turned back into runs.
const FEW_RUNS_TO_EDIT: usize = 256;

type Inputs<'a> = SmallVec<[Page<'a>; 32]>;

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
    /// Whether the result is empty wherever this input is.
    pub fn requires(self, input: usize) -> bool {
        self == Self::All || (self == Self::Minus && input == 0)
    }

    /// Whether an offset that is in this many inputs can be in the result. For `Minus` and `All`
    /// that is not enough, since it also matters which inputs they are.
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
    suffixes: Vec<u16>,
    runs: Vec<Run>,
    spare_words: Words,
    spare_suffixes: Vec<u16>,
    spare_runs: Vec<Run>,
    tally: Tally,
}

impl PageBuf {
    /// Combines the inputs' pages, and asks for no more of them than it needs.
    #[inline]
    pub fn combine<'a, 'input: 'a>(
        &'a mut self,
        operator: Operator,
        inputs: impl IntoIterator<Item = Option<Page<'input>>>,
    ) -> Page<'a> {
        let mut pages = Inputs::new();
        self.gather(operator, inputs.into_iter(), &mut pages);
        self.finish(operator, &mut pages)
    }

    /// The count of what [`combine`](Self::combine) gives.
    #[inline]
    pub fn count<'a>(
        &mut self,
        operator: Operator,
        inputs: impl IntoIterator<Item = Option<Page<'a>>>,
    ) -> u32 {
        let mut pages = Inputs::new();
        self.gather(operator, inputs.into_iter(), &mut pages);
        match pages[..] {
            [] => self.suffixes.len() as u32,
            _ => count_bitsets(operator, &pages)
                .map_or_else(|| self.finish(operator, &mut pages).count(), |it| it as u32),
        }
    }

    /// How many suffixes two pages share.
    #[inline]
    pub fn count_shared(&mut self, a: Page<'_>, b: Page<'_>) -> u32 {
        let (short, long) = if a.encoded_len() <= b.encoded_len() {
            (a, b)
        } else {
            (b, a)
        };
        match short {
            Page::Array(suffixes @ ([_] | [_, _] | [_, _, _])) => suffixes
                .iter()
                .map(|suffix| u32::from(long.contains(*suffix)))
                .sum(),
            Page::Runs(runs @ ([_] | [_, _])) => {
                runs.iter().map(|run| long.count_between(*run)).sum()
            }
            Page::Array(suffixes)
                if let Page::Array(other) = long
                    && let Some(count) = filter::count_shared(suffixes, other) =>
            {
                count
            }
            _ => self.count(Operator::All, [Some(short), Some(long)]),
        }
    }

    /// Whether `page` has a suffix whose presence in `other` equals `wanted`.
    #[inline]
    pub fn has_any(&mut self, page: Page<'_>, other: Page<'_>, wanted: bool) -> bool {
        /// Filtering takes all of an array, and one of the first suffixes often settles it.
        const FIRST_FEW: usize = 2;
        let is_wanted = |suffix: &u16| other.contains(*suffix) == wanted;
        match (page, other) {
            (Page::Bits(words), Page::Bits(other)) => bits::has_any(words, other, wanted),
            (Page::Array(suffixes), _) if suffixes.iter().take(FIRST_FEW).any(is_wanted) => true,
            _ if wanted => self.count_shared(page, other) > 0,
            _ => self.count_shared(page, other) < page.count(),
        }
    }

    /// Collects the pages that are present. If it collects none, the result is in `suffixes`.
    #[inline]
    fn gather<'a>(
        &mut self,
        operator: Operator,
        mut inputs: impl Iterator<Item = Option<Page<'a>>>,
        pages: &mut Inputs<'a>,
    ) {
        self.suffixes.clear();
        if operator.requires(0) {
            match inputs.next().flatten() {
                None => return,
                Some(Page::Array(suffixes)) => {
                    return self.filter(suffixes, inputs, operator == Operator::All);
                }
                Some(page) => pages.push(page),
            }
        }
        for input in inputs {
            match input {
                Some(page) => pages.push(page),
                None if operator == Operator::All => return pages.clear(),
                None => {}
            }
        }
    }

    fn finish<'a, 'b: 'a>(&'a mut self, operator: Operator, pages: &mut [Page<'b>]) -> Page<'a> {
        match operator {
            _ if pages.is_empty() => Page::Array(&self.suffixes),
            _ if pages.len() == 1 && operator.admits(1) => pages[0],
            Operator::All => self.intersect(pages),
            Operator::Minus => self.subtract(pages),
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
        if let Page::Array(suffixes) = page {
            array::edit(suffixes, offsets, change, &mut self.suffixes);
            return Page::Array(&self.suffixes);
        }
        // New users have consecutive offsets, so their days are a few runs that grow bit by bit.
        if let Page::Runs(held) = page
            && held.len() + offsets.len() <= FEW_RUNS_TO_EDIT
        {
            self.suffixes.clear();
            self.suffixes.extend(offsets.iter().map(|it| *it as u16));
            self.spare_runs.clear();
            runs::from_suffixes(&self.suffixes, &mut self.spare_runs);
            let keep = |was_set, is_named| {
                if is_named {
                    change.apply(was_set)
                } else {
                    was_set
                }
            };
            runs::merge(held, &self.spare_runs, keep, &mut self.runs);
            return Page::Runs(&self.runs);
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

    fn intersect(&mut self, pages: &mut [Page<'_>]) -> Page<'_> {
        let array_len = |index: &usize| match pages[*index] {
            Page::Array(suffixes) => suffixes.len(),
            _ => usize::MAX,
        };
        let shortest = (0..pages.len()).min_by_key(array_len).unwrap_or(0);
        pages.swap(0, shortest);
        if let Page::Array(suffixes) = pages[0] {
            self.filter(suffixes, pages[1..].iter().copied().map(Some), true);
            return Page::Array(&self.suffixes);
        }
        if pages.iter().all(|page| matches!(page, Page::Runs(_))) {
            return self.merge_runs(pages, |a, b| a & b);
        }
        let extent = pages.iter().map(|page| page.extent()).min().unwrap_or(0);
        let words = self.words.reset(extent, u64::MAX);
        fold::keep(&bitsets(pages), words);
        for page in pages.iter().filter(|page| matches!(page, Page::Runs(_))) {
            let mask = self.spare_words.reset(extent, 0);
            page.paint(mask, Change::Set);
            fold::keep(&[mask], words);
        }
        Page::Bits(words)
    }

    fn subtract(&mut self, pages: &[Page<'_>]) -> Page<'_> {
        if has_few_runs(pages) {
            return self.merge_runs(pages, |a, b| a & !b);
        }
        self.paint(pages[0].extent(), &pages[..1], &pages[1..], Change::Clear)
    }

    /// Makes `self.suffixes` the `suffixes` that are in all `others`, or if not `wanted` in none.
    #[inline]
    fn filter<'a>(
        &mut self,
        suffixes: &[u16],
        mut others: impl Iterator<Item = Option<Page<'a>>>,
        wanted: bool,
    ) {
        let Some(first) = others.find(|other| wanted || other.is_some()) else {
            return self.suffixes.extend_from_slice(suffixes);
        };
        let Some(first) = first else { return };
        filter::filter(suffixes, first, wanted, &mut self.suffixes);
        while !self.suffixes.is_empty()
            && let Some(other) = others.next()
        {
            let other = other.unwrap_or(Page::EMPTY);
            filter::filter(&self.suffixes, other, wanted, &mut self.spare_suffixes);
            std::mem::swap(&mut self.suffixes, &mut self.spare_suffixes);
        }
    }

    fn paint(&mut self, extent: usize, base: &[Page], pages: &[Page], change: Change) -> Page<'_> {
        let words = self.words.reset(extent, 0);
        for page in base {
            page.paint(words, Change::Set);
        }
        fold::paint(&bitsets(pages), words, change);
        for page in pages.iter().filter(|page| !matches!(page, Page::Bits(_))) {
            page.paint(words, change);
        }
        Page::Bits(words)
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

/// A few bitsets of one length are counted as they are read, with nothing written.
pub fn count_bitsets(operator: Operator, pages: &[Page<'_>]) -> Option<u64> {
    let mut inputs = [&[][..]; fold::STREAMS];
    let inputs = inputs.get_mut(..pages.len())?;
    for (input, page) in inputs.iter_mut().zip(pages) {
        match page {
            Page::Bits(words) if words.len() == pages[0].encoded_len() => *input = words,
            _ => return None,
        }
    }
    (matches!(operator, Operator::Any | Operator::All) && !inputs.is_empty())
        .then(|| fold::count_combined(inputs, operator == Operator::Any))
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

fn has_few_runs(pages: &[Page<'_>]) -> bool {
    pages.iter().all(|page| matches!(page, Page::Runs(_)))
        && total_len(pages) * (pages.len() - 1) <= FEW_RUN_STEPS
}
