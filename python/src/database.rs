//! The calls of a [`Source`], which the package's classes wrap and document.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use arrow_array::ffi_stream::RecordBatchStreamReader;
use bitshelf_analytics::{self as analytics, FileSummary, ImportSummary, Input, Progress, Result};
use bitshelf_binding::{Keywords, Opening};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use serde_json::json;

use crate::arguments::{arrow_error, arrow_stream};
use crate::errors::{self, Outcome};
use crate::interrupt::{call_python, long};
use crate::reports::{self, unreadable};
use crate::source::{Pace, Source};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[pymethods]
impl Source {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, keywords: &str) -> Outcome<Source> {
        Source::open(py, path, keywords)
    }

    #[getter]
    fn path(&self) -> PathBuf {
        self.opening().path.clone()
    }

    fn snapshot(&self, py: Python<'_>) -> Outcome<Source> {
        self.new_snapshot(py)
    }

    fn begin(&self, py: Python<'_>) -> Outcome<Source> {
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
        self.read(
            py,
            Pace::Long,
            Keywords::read(keywords, bitshelf_binding::page)?,
        )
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
        let import = Keywords::read(keywords, bitshelf_binding::import)?;
        let inputs = inputs.iter().map(input).collect::<Outcome<Vec<_>>>()?;
        let mut shown = Instant::now();
        let show = |read: Progress| {
            if shown.elapsed() >= PROGRESS_EVERY {
                call_python(|py| progress.call1(py, (read.bytes, read.total_bytes)).map(drop));
                shown = Instant::now();
            }
        };
        let summary = self.change_database(py, |db| match of_users {
            true => import.run_users(db, inputs, show),
            false => import.run(db, inputs, show),
        })?;
        for warning in bitshelf_cli::import_warnings(&summary) {
            errors::warn(py, warning.trim_start_matches("warning: "), 3)?;
        }
        Ok(summary_as_json(&summary))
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
        let merge = Keywords::read(keywords, bitshelf_binding::merge)?;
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

fn input(object: &Bound<'_, PyAny>) -> Outcome<Input<'static>> {
    if object.is_instance_of::<PyTuple>() {
        let (name, file): (String, Py<PyAny>) = object.extract()?;
        return Ok(Input::reader(name, File(file)));
    }
    if !object.hasattr("__arrow_c_stream__")? {
        return Ok(Input::file(object.extract::<PathBuf>()?));
    }
    let (name, stream) = (object.get_type().name()?.to_string(), arrow_stream(object)?);
    let batches = object
        .py()
        .detach(|| RecordBatchStreamReader::try_new(stream));
    Ok(Input::arrow(name, batches.map_err(arrow_error)?))
}

/// An object with a `read` that gives bytes.
struct File(Py<PyAny>);

impl std::io::Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let read = Python::attach(|py| {
            let bytes = self.0.call_method1(py, "read", (buffer.len(),))?;
            PyResult::Ok(bytes.extract::<&[u8]>(py)?.read(buffer))
        });
        read.map_err(|error| std::io::Error::other(error.to_string()))?
    }
}

fn summary_as_json(summary: &ImportSummary) -> String {
    let file = |file: &FileSummary| {
        json!({
            "name": file.name,
            "format": file.format,
            "preset": file.preset,
            "user": file.user,
            "anonymous": file.anonymous,
            "time": file.time,
            "event": file.event,
        })
    };
    let samples = summary
        .samples
        .iter()
        .map(|it| (&it.user, &it.event, it.day));
    let summary = json!({
        "rows": summary.rows,
        "users": summary.users,
        "events": summary.events,
        "first_day": summary.range.map(|range| range.0),
        "last_day": summary.range.map(|range| range.1),
        "skipped": summary.skipped,
        "filtered": summary.filtered,
        "joined": summary.joined,
        "repeat": summary.is_repeat,
        "date_forms": summary.date_forms,
        "files": Vec::from_iter(summary.files.iter().map(file)),
        "samples": Vec::from_iter(samples),
    });
    summary.to_string()
}
