//! A retention table as a heat map that can stand inside another page, such as a notebook.

use maud::{PreEscaped, html};

use super::retention::{FIRST_SEEN, OFFSETS, heat_map};
use crate::{Cell, Cohort, CohortRule, Report, Request, Retention, RetentionCell, Table};

const MOST_SEGMENTS: usize = 12;

impl Request {
    /// HTML that draws the first offsets of this request's `table`, if it is one of retention.
    pub fn heat_map(&self, table: &Table) -> Option<String> {
        let Report::Retention { options, .. } = &self.report else {
            return None;
        };
        // With one event, offset 0 is everyone.
        let first_offset = usize::from(options.returning.is_none());
        let heading = match options.cohort {
            CohortRule::First => FIRST_SEEN,
            CohortRule::Any => "Active in",
        };
        let own = usize::from(self.split.is_some());
        let segments = table.rows.chunk_by(|a, b| a[..own] == b[..own]);
        let markup = html! {
            div.bitshelf {
                style { (PreEscaped(include_str!("notebook.css"))) }
                @for rows in segments.take(MOST_SEGMENTS) {
                    @if let [Cell::Text(name)] = &rows[0][..own] { h4 { (String::from_utf8_lossy(name)) } }
                    (heat_map(&triangle(rows.iter().map(|row| &row[own..])), self.by, heading, first_offset))
                }
            }
        };
        Some(markup.into_string())
    }
}

fn triangle<'a>(rows: impl Iterator<Item = &'a [Cell]>) -> Retention {
    use Cell::{Day, Flag, Integer};

    let mut cohorts: Vec<Cohort> = Vec::new();
    for row in rows {
        let [
            Day(period),
            Integer(size),
            Integer(offset),
            Integer(users),
            Flag(complete),
            ..,
        ] = *row
        else {
            continue;
        };
        if offset == 0 {
            let cells = Vec::new();
            cohorts.push(Cohort {
                period,
                size,
                cells,
            });
        }
        if let Some(cohort) = cohorts.last_mut().filter(|_| offset <= OFFSETS.into()) {
            cohort.cells.push(RetentionCell {
                users,
                complete,
                total: None,
            });
        }
    }
    Retention { cohorts }
}
