//! The calls of a [`Handle`], which the package's classes wrap and document.

use std::path::PathBuf;

use bitshelf_analytics::PageRequest;
use bitshelf_analytics::options::Dialect;
use bitshelf_analytics::{self as analytics, Result};
use bitshelf_binding::{Keywords, Opening};
use pyo3::prelude::*;

use crate::errors::{self, Outcome};
use crate::handle::{Handle, Pace};
use crate::import;
use crate::interrupt::long;
use crate::reports::{self, unreadable};

#[pymethods]
impl Handle {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, keywords: &str) -> Outcome<Handle> {
        Handle::open(py, path, keywords)
    }

    #[getter]
    fn path(&self) -> PathBuf {
        self.opening().path.clone()
    }

    fn snapshot(&self, py: Python<'_>) -> Outcome<Handle> {
        self.new_snapshot(py)
    }

    fn begin(&self, py: Python<'_>) -> Outcome<Handle> {
        self.new_transaction(py)
    }

    fn commit(&self, py: Python<'_>) -> Outcome<()> {
        self.end(py, true)
    }

    fn rollback(&self, py: Python<'_>) -> Outcome<()> {
        self.end(py, false)
    }

    fn is_pending(&self) -> bool {
        self.is_uncommitted()
    }

    fn close(&self, py: Python<'_>) -> Outcome<()> {
        self.release(py)
    }

    fn report(&self, py: Python<'_>, keywords: &str) -> Outcome<Py<PyAny>> {
        reports::report(py, self, keywords)
    }

    fn page(&self, py: Python<'_>, keywords: &str) -> Outcome<String> {
        let options = &PageRequest::OPTIONS;
        let page = Keywords::read(keywords, |it| it.options(options, Dialect::Python))?;
        self.read(py, Pace::Long, |view| page.render(view))
    }

    /// Imports paths, Arrow streams, and pairs of a name and an open file. Returns a summary as JSON.
    fn run_import(
        &self,
        py: Python<'_>,
        inputs: Vec<Bound<'_, PyAny>>,
        keywords: &str,
        of_users: bool,
        progress: Py<PyAny>,
    ) -> Outcome<String> {
        import::run(py, self, &inputs, keywords, of_users, progress)
    }

    fn imports(&self, py: Python<'_>) -> Outcome<String> {
        self.read(py, Pace::Long, |view| {
            let loads = analytics::loads(view).collect::<Result<Vec<_>>>()?;
            serde_json::to_string(&loads).map_err(unreadable)
        })
    }

    fn merge(
        &self,
        py: Python<'_>,
        sources: Vec<PathBuf>,
        keywords: &str,
    ) -> Outcome<Vec<(&'static str, u64)>> {
        let merge = Keywords::read_as(keywords, &analytics::Merge::OPTIONS, Dialect::Python)?;
        let summary = self.change_database(py, |db| merge.run(db, &sources))?;
        Ok(vec![
            ("sources", summary.sources),
            ("known_sources", summary.known_sources),
            ("events", summary.events),
            ("keys", summary.keys),
            ("new_ids", summary.new_ids),
            ("shared_ids", summary.shared_ids),
            ("dropped_days", summary.dropped_days),
            ("skipped_keys", summary.skipped_keys),
        ])
    }

    fn flush(&self, py: Python<'_>) -> Outcome<()> {
        self.change_database(py, |db| Ok(db.flush()?))
    }

    fn release_memory(&self, py: Python<'_>) -> Outcome<()> {
        self.change_database(py, |db| Ok(db.release_memory()?))
    }

    fn compact(&self, py: Python<'_>) -> Outcome<()> {
        self.change_database(py, |db| Ok(db.compact(drop)?))
    }

    fn rollup(&self, py: Python<'_>, events: Vec<String>) -> Outcome<()> {
        self.change_database(py, |db| match &events[..] {
            [] => analytics::upkeep(db),
            _ => events.iter().try_for_each(|it| analytics::roll_up(db, it)),
        })
    }

    fn backup(&self, py: Python<'_>, to: PathBuf) -> Outcome<()> {
        self.read_database(py, |db| Ok(db.backup(to).map(drop)?))
    }

    fn verify(&self, py: Python<'_>) -> Outcome<()> {
        let found = self.read_database(py, |db| Ok(db.verify()?))?;
        match Vec::from_iter(found.problems.iter().map(ToString::to_string)) {
            problems if problems.is_empty() => Ok(()),
            problems => Err(errors::damaged(problems.join("\n"))),
        }
    }

    fn stats(&self, py: Python<'_>) -> Outcome<Vec<(&'static str, u64)>> {
        self.read_database(py, |db| {
            let stats = db.stats()?;
            Ok(vec![
                ("ids", db.snapshot()?.id_count()?),
                ("disk_bytes", stats.page_file_bytes + stats.log_bytes),
                ("live_bytes", stats.live_bytes),
                ("cache_budget", stats.cache_budget),
                ("cache_bytes", stats.cache_bytes),
                ("cache_hits", stats.cache_hits),
                ("cache_misses", stats.cache_misses),
            ])
        })
    }
}

/// Copies what is sound in a damaged database to the new directory `to`, and returns a line for each
/// loss.
#[pyfunction]
pub fn salvage(py: Python<'_>, path: PathBuf, to: PathBuf) -> Outcome<Vec<String>> {
    let opening = Keywords::read("", |keywords| Opening::new(&path, keywords))?;
    let saved = long(py, || opening.salvage(&to))?;
    Ok(saved.lost.iter().map(ToString::to_string).collect())
}
