//! An import, with inputs that may be Python's own.
//!
//! The import runs on another thread, and the calling thread runs its errands: it reads the inputs,
//! reports progress and looks for signals. So a generator or a database cursor behind an input is used
//! on its own thread, and Ctrl-C is seen whatever the import is waiting for.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Instant;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{RecordBatchIterator, RecordBatchReader};
use arrow_schema::ArrowError;
use bitshelf::Cancel;
use bitshelf_analytics::options::Dialect;
use bitshelf_analytics::{FileSummary, Import, ImportSummary, Input, Progress};
use bitshelf_binding::Keywords;
use parking_lot::Mutex;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use serde_json::json;

use crate::arguments::{arrow_error, arrow_stream};
use crate::errors::{self, Outcome};
use crate::handle::Handle;
use crate::interrupt::{LOOK_EVERY, call_python, should_stop};

type Errand = Box<dyn FnOnce() + Send>;

/// The way to the calling thread.
#[derive(Clone)]
struct Caller(Sender<Errand>);

impl Caller {
    /// The errand's result, unless the import is being stopped.
    fn ask<T: Send + 'static>(&self, errand: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (reply, answer) = mpsc::channel();
        let errand = Box::new(move || drop(reply.send(errand())));
        self.0.send(errand).ok()?;
        answer.recv().ok()
    }
}

/// Runs errands until nobody is left to send one, or an exception stops the import.
fn serve(errands: Receiver<Errand>, cancel: &Cancel) {
    while !should_stop() {
        match errands.recv_timeout(LOOK_EVERY) {
            Ok(errand) => errand(),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
    cancel.cancel();
}

/// Returns the summary as JSON.
pub fn run(
    py: Python<'_>,
    handle: &Handle,
    inputs: &[Bound<'_, PyAny>],
    keywords: &str,
    of_users: bool,
    progress: Py<PyAny>,
) -> Outcome<String> {
    let options = match of_users {
        true => Import::USER_OPTIONS,
        false => Import::OPTIONS,
    };
    let import = Keywords::read(keywords, |it| it.options(&options, Dialect::Python))?;
    let (sender, errands) = mpsc::channel();
    let (caller, cancel) = (Caller(sender), Cancel::new());
    let inputs = inputs.iter().map(|object| input(object, caller.clone()));
    let inputs = inputs.collect::<Outcome<Vec<_>>>()?;

    let (progress, mut shown) = (Arc::new(progress), Instant::now());
    let show = move |read: Progress| {
        if shown.elapsed() >= LOOK_EVERY {
            let (progress, sizes) = (progress.clone(), (read.bytes, read.total_bytes));
            caller.ask(move || call_python(|py| progress.call1(py, sizes).map(drop)));
            shown = Instant::now();
        }
    };
    let summary = handle.change_with_callbacks(py, |db| {
        let db = db.cancellable(&cancel);
        thread::scope(|scope| {
            let importing = scope.spawn(|| match of_users {
                true => import.run_users(&db, inputs, show),
                false => import.run(&db, inputs, show),
            });
            serve(errands, &cancel);
            importing
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })?;
    for warning in bitshelf_cli::import_warnings(&summary, Dialect::Python) {
        errors::warn(py, warning.trim_start_matches("warning: "), 3)?;
    }
    Ok(summary_as_json(&summary))
}

fn input(object: &Bound<'_, PyAny>, caller: Caller) -> Outcome<Input<'static>> {
    if object.is_instance_of::<PyTuple>() {
        let (name, file): (String, Py<PyAny>) = object.extract()?;
        return Ok(Input::reader(name, File(Arc::new(file), caller)));
    }
    if !object.hasattr("__arrow_c_stream__")? {
        return Ok(Input::file(object.extract::<PathBuf>()?));
    }
    let (name, stream) = (object.get_type().name()?.to_string(), arrow_stream(object)?);
    let reader = object
        .py()
        .detach(|| RecordBatchStreamReader::try_new(stream));
    let reader = reader.map_err(arrow_error)?;
    let (schema, reader) = (reader.schema(), Arc::new(Mutex::new(reader)));
    let batches = std::iter::from_fn(move || {
        let reader = reader.clone();
        let batch = caller.ask(move || {
            reader
                .lock()
                .next()
                .map(|it| it.inspect_err(pass_on_ctrl_c))
        });
        // A stream that was cut short must not look like one that has ended.
        batch.unwrap_or_else(|| Some(Err(io::Error::other("stopped").into())))
    });
    Ok(Input::arrow(
        name,
        RecordBatchIterator::new(batches, schema),
    ))
}

/// Arrow's interface keeps only the text of an exception that a producer raises.
fn pass_on_ctrl_c(error: &ArrowError) {
    if error.to_string().contains("KeyboardInterrupt") {
        call_python(|_| Err(PyKeyboardInterrupt::new_err(())));
    }
}

/// An object with a `read` that gives bytes. An exception from that stops the import.
struct File(Arc<Py<PyAny>>, Caller);

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (file, most) = (self.0.clone(), buffer.len());
        let bytes = self.1.ask(move || {
            let mut bytes = None;
            call_python(|py| {
                let read = file.call_method1(py, "read", (most,))?;
                bytes = Some(read.extract::<&[u8]>(py)?.to_vec());
                Ok(())
            });
            bytes
        });
        let bytes = bytes.flatten().filter(|bytes| bytes.len() <= most);
        bytes
            .ok_or_else(|| io::Error::other("its read failed"))?
            .as_slice()
            .read(buffer)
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
    let sample_columns = summary.samples.iter().map(|sample| {
        let amounts = sample
            .amounts
            .iter()
            .map(|(name, it)| (name.clone(), it.to_string()));
        std::collections::BTreeMap::from_iter(sample.properties.iter().cloned().chain(amounts))
    });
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
        "repeated": summary.repeated,
        "guests": summary.guests,
        "forgotten": summary.forgotten,
        "removed_rows": summary.removed.unwrap_or_default().rows,
        "removed_users": summary.removed.unwrap_or_default().users,
        "date_forms": summary.date_forms,
        "files": Vec::from_iter(summary.files.iter().map(file)),
        "samples": Vec::from_iter(samples),
        "sample_columns": Vec::from_iter(sample_columns),
    });
    summary.to_string()
}
