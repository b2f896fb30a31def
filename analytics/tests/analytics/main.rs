//! Analytics through its public API.

mod buckets;
mod cases;
mod crashes;
mod formats;
mod imports;
mod keeping;
mod model;
mod page;
#[cfg(feature = "parquet")]
mod parquet_files;
mod properties;
mod rollups;
mod shelf;
mod times;
mod tracking;
