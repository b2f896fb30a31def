//! `bitshelf._native`: the calls whose arguments or speed need Rust. The package around it, in
//! `python/bitshelf`, adds what is better said in Python.
//!
//! | Module | Holds |
//! |---|---|
//! | `arguments`, `arrays` | Python's values on the way in and out |
//! | `errors`, `interrupt` | Exceptions; releasing the GIL, and Ctrl-C |
//! | `handle` | What a handle stands for: a database, a snapshot or a transaction |
//! | `view`, `writer`, `database` | The calls that read, that write, and that only a database has |
//! | `import`, `reports` | Logs on the way in; tables, of one database or of shards |

#![allow(
    clippy::doc_lazy_continuation,
    reason = "a docstring's `>>>` looks like a quotation in Markdown"
)]

mod arguments;
mod arrays;
mod database;
mod errors;
mod handle;
mod import;
mod interrupt;
mod reports;
mod view;
mod writer;

use pyo3::prelude::*;

/// Runs the `bitshelf` command, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, words: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| bitshelf_cli::run(words))
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::{
        arrays::{Array, stream},
        command,
        database::salvage,
        handle::Handle,
        reports::{Outline, add_up},
        view::{View, escape, quote},
        writer::Writer,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
