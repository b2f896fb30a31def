//! Finds the header of a table, below any title, and with it the separator.

use std::ops::Range;

use super::aligned::Ruler;
use super::chunks;
use super::separated::Dialect;
use super::{LINES_SEARCHED, MOST_COLUMNS};
use crate::{Chooser, Failure, Options, Remedy, Schema, Selection};

const SEPARATORS: [u8; 4] = *b",\t;|";

#[derive(Clone, Debug)]
pub enum Shape {
    Separated(Dialect),
    Aligned(Ruler),
}

pub struct Header {
    pub shape: Shape,
    pub names: Vec<String>,
    pub selection: Selection,
    /// Where the rows start.
    pub end: usize,
}

/// How near a line is to a header: the roles found, whether it has a separator, and its cells.
type Score = (usize, bool, usize);

/// One way to split one line.
struct Candidate {
    shape: Shape,
    cells: Vec<String>,
    line: Range<usize>,
}

impl Shape {
    fn name(&self) -> &'static str {
        match self {
            Shape::Separated(dialect) => match dialect.separator {
                b',' => "CSV",
                b'\t' => "TSV",
                b';' => "semicolon-separated",
                _ => "separated values",
            },
            Shape::Aligned(_) => "aligned columns",
        }
    }
}

impl Candidate {
    fn is_separated(&self) -> bool {
        matches!(self.shape, Shape::Separated(_)) && self.cells.len() > 1
    }

    fn times(&self, options: &Options) -> impl Iterator<Item = bool> {
        (self.cells.iter()).map(|cell| (options.is_time)(cell.as_bytes()))
    }

    fn into_header(self, chooser: &dyn Chooser) -> Result<Header, Failure> {
        Ok(Header {
            selection: chooser.select(&Schema::closed(self.shape.name(), self.cells.clone()))?,
            shape: self.shape,
            names: self.cells,
            end: self.line.end,
        })
    }
}

/// The header is the first line in which all columns are found. A title may name them as well, so
/// lines with a real separator go first. Without a header, the nearest miss gives the message.
pub fn find(head: &[u8], options: &Options, chooser: &dyn Chooser) -> Result<Header, Failure> {
    let mut lines: Vec<_> = chunks::lines(head).take(LINES_SEARCHED).collect();
    // Split at its commas or spaces, a JSON object would pass for a header.
    lines.retain(|line| !head[line.clone()].trim_ascii_start().starts_with(b"{"));
    if options.no_header {
        lines.retain(|line| head[line.start] != b'#');
        let first = first_row(head, &lines, options);
        let mut first = first.ok_or_else(|| Failure::unreadable("there is no first row"))?;
        first.cells = (1..=first.cells.len()).map(|n| n.to_string()).collect();
        first.line.end = first.line.start;
        return first.into_header(chooser);
    }

    let mut nearest: Option<(Score, Failure)> = None;
    let mut single = None;
    for candidate in candidates(head, &lines, options) {
        let is_aligned = matches!(candidate.shape, Shape::Aligned(_));
        if is_aligned && matches!(nearest, Some(((2, true, _), _))) {
            break;
        }
        let recognised = chooser.recognised(&candidate.cells);
        let score = (recognised, candidate.is_separated(), candidate.cells.len());
        match candidate.into_header(chooser) {
            Ok(header) if header.is_a_row(options) => return Err(no_header()),
            Ok(header) if header.names.len() > 1 => return Ok(header),
            // Folders may give all the other columns.
            Ok(header) => single = single.or(Some(header)),
            Err(failure) if nearest.as_ref().is_none_or(|(best, _)| score > *best) => {
                nearest = Some((score, failure));
            }
            Err(_) => {}
        }
    }
    match (single, nearest) {
        // The chooser has seen other lines since, and its last selection must be this one.
        (Some(header), _) => Ok(Header {
            selection: chooser
                .select(&Schema::closed(header.shape.name(), header.names.clone()))?,
            ..header
        }),
        // Its bytes would otherwise be listed as the names of columns.
        _ if head.iter().take(256).any(|&byte| byte == 0) => Err(Failure::unreadable(
            "this is in no format that an import reads, or is UTF-16 without a byte-order mark",
        )),
        (_, Some(((..2, ..), _))) if starts_with_rows(head, &lines, options) => Err(no_header()),
        (_, Some((_, failure))) => Err(failure),
        (_, None) => Err(Failure::Layout("there is no header line".into(), None)),
    }
}

impl Header {
    /// Whether the columns were named by the cells of the first row, which would then be lost.
    fn is_a_row(&self, options: &Options) -> bool {
        (self.selection.time).is_some_and(|time| (options.is_time)(self.names[time].as_bytes()))
    }
}

pub fn no_header() -> Failure {
    let problem = "the first line is a row with a time, not a header";
    Failure::Layout(problem.into(), Some(Remedy::NoHeader))
}

fn candidates(
    head: &[u8],
    lines: &[Range<usize>],
    options: &Options,
) -> impl Iterator<Item = Candidate> {
    let separators = options.separator.as_ref();
    let separators = separators.map_or(&SEPARATORS[..], std::slice::from_ref);
    let separated = lines.iter().flat_map(move |line| {
        separators.iter().map(move |&separator| {
            let quoting = options.quoting.unwrap_or_default();
            let dialect = Dialect { separator, quoting };
            let cells = dialect.split_line(&head[line.clone()]);
            (Shape::Separated(dialect), cells, line)
        })
    });
    let gaps = [2, 1].into_iter().filter(|_| options.separator.is_none());
    let aligned = gaps.flat_map(move |gap| {
        lines.iter().map(move |line| {
            let (ruler, cells) = Ruler::new(&head[line.clone()], gap);
            (Shape::Aligned(ruler), cells, line)
        })
    });
    let name = |cell: Vec<u8>| String::from_utf8_lossy(crate::trim(&cell)).into_owned();
    let all = separated.chain(aligned);
    all.filter(|(_, cells, _)| (1..=MOST_COLUMNS).contains(&cells.len()))
        .map(move |(shape, cells, line)| Candidate {
            shape,
            cells: cells.into_iter().map(name).collect(),
            line: line.clone(),
        })
}

/// The first line, split in the way that best suggests a row: at a separator, and around a time.
fn first_row(head: &[u8], lines: &[Range<usize>], options: &Options) -> Option<Candidate> {
    let score = |row: &Candidate| {
        let has_time = row.cells.len() > 1 && row.times(options).any(|is_time| is_time);
        let is_separated = row.is_separated();
        // Aligned cells may hold single spaces, so there the widest gap that works is the best.
        let cells = if is_separated {
            row.cells.len()
        } else {
            row.cells.len().min(2)
        };
        std::cmp::Reverse((is_separated, has_time, cells))
    };
    candidates(head, lines.get(..1)?, options).min_by_key(score)
}

/// Whether the first line has a time, and the second has one in the same place. A title may hold a
/// date too, but the line after it does not.
fn starts_with_rows(head: &[u8], lines: &[Range<usize>], options: &Options) -> bool {
    let times = |lines| {
        Some(
            first_row(head, lines, options)?
                .times(options)
                .collect::<Vec<_>>(),
        )
    };
    times(lines).is_some_and(|first| {
        first.contains(&true) && times(&lines[1..]).is_none_or(|second| second == first)
    })
}
