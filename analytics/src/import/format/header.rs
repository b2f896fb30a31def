//! Finds the header of a table, below any title, and with it the separator.

use std::ops::Range;

use super::{aligned, chunks, delimited};
use crate::id;
use crate::import::Import;
use crate::import::columns::Columns;

const SEPARATORS: [u8; 4] = *b",\t;|";
const LINES_SEARCHED: usize = 100;

#[derive(Clone, Debug)]
pub enum Layout {
    Separated(u8),
    Aligned(aligned::Ruler),
}

impl Layout {
    pub fn name(&self) -> &'static str {
        match self {
            Layout::Separated(b',') => "CSV",
            Layout::Separated(b'\t') => "TSV",
            Layout::Separated(b';') => "semicolon-separated",
            Layout::Separated(_) => "separated values",
            Layout::Aligned(_) => "aligned columns",
        }
    }
}

pub struct Header {
    pub layout: Layout,
    pub columns: Columns,
    /// Where the rows start.
    pub end: usize,
}

struct Candidate {
    layout: Layout,
    names: Vec<String>,
    line: Range<usize>,
}

/// The header is the first line in which all columns are found. A title may name them as well, so
/// lines with a real separator go first. Without a header, the nearest miss gives the message.
pub fn find(head: &[u8], import: &Import) -> Result<Header, String> {
    let mut lines: Vec<_> = chunks::lines(head).take(LINES_SEARCHED).collect();
    // Split at its commas or spaces, a JSON object would pass for a header.
    lines.retain(|line| !head[line.clone()].trim_ascii_start().starts_with(b"{"));
    let separators = import
        .separator
        .map_or(SEPARATORS.to_vec(), |separator| vec![separator]);
    let mut candidates = Vec::new();
    let mut add = |layout, cells: Vec<Vec<u8>>, line: &Range<usize>| {
        let name = |cell: &Vec<u8>| String::from_utf8_lossy(id::trim(cell)).into_owned();
        let names = cells.iter().map(name).collect();
        candidates.push(Candidate {
            layout,
            names,
            line: line.clone(),
        });
    };
    for line in &lines {
        for &separator in &separators {
            let cells = delimited::split_line(&head[line.clone()], separator);
            add(Layout::Separated(separator), cells, line);
        }
    }
    for gap in [2, 1].into_iter().filter(|_| import.separator.is_none()) {
        for line in &lines {
            let (ruler, cells) = aligned::Ruler::new(&head[line.clone()], gap);
            add(Layout::Aligned(ruler), cells, line);
        }
    }

    let mut best: Option<((usize, bool, usize), String)> = None;
    for Candidate {
        layout,
        names,
        line,
    } in candidates
    {
        let separated = matches!(layout, Layout::Separated(_)) && names.len() > 1;
        let score = (Columns::recognised(&names, import), separated, names.len());
        if matches!(best, Some(((2, true, _), _))) && matches!(layout, Layout::Aligned(_)) {
            break;
        }
        match Columns::choose(names, import) {
            Ok(columns) if score.2 > 1 => {
                return Ok(Header {
                    layout,
                    columns,
                    end: line.end,
                });
            }
            Ok(_) => {}
            Err(problem) if best.as_ref().is_none_or(|(best, _)| score > *best) => {
                best = Some((score, problem));
            }
            Err(_) => {}
        }
    }
    Err(best.map_or_else(|| "there is no header line".into(), |(_, problem)| problem))
}
