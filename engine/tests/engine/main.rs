//! The engine, tested through its public API. docs/durability.md says how to run the longer forms.

mod against_model;
mod cases;
mod crash;
mod directory;
mod model;
mod processes;
mod promises;
mod support;
mod workload;
