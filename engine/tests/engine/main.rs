//! The engine, tested through its public API. docs/durability.md says how to run the longer forms.

mod against_model;
mod cases;
mod clock;
mod crash;
mod damage;
mod directory;
mod erasure;
mod hosts;
mod large;
mod layers;
mod many_keys;
mod model;
mod old_files;
mod processes;
mod promises;
mod purge;
mod readers;
mod rows;
mod shipping;
mod soak;
mod support;
mod values;
mod wide_queries;
mod workload;
