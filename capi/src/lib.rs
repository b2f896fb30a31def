//! The C library. `cargo test -p bitshelf-capi` checks `include/bitshelf.h` against this crate, and
//! with `BITSHELF_WRITE_HEADER=1` writes it anew.
//!
//! Every function has the same conditions for safety, which `preamble.h` states.

#![allow(unsafe_code, reason = "C passes pointers")]
#![allow(
    unsafe_op_in_unsafe_fn,
    clippy::missing_safety_doc,
    reason = "the conditions are stated once, and each function only passes its pointers on"
)]
#![allow(non_camel_case_types, reason = "these are the names in C")]

mod bits;
#[cfg(feature = "analytics")]
mod events;
mod handle;
mod ids;
mod keys;
mod pointers;
mod questions;
mod status;
mod strings;
mod upkeep;
mod values;
