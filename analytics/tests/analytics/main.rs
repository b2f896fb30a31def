//! Analytics through its public API.

mod buckets;
mod cases;
mod crashes;
mod forgetting;
mod formats;
mod imports;
mod keeping;
mod model;
mod page;
#[cfg(feature = "parquet")]
mod parquet_files;
mod properties;
mod reports;
mod rollups;
mod shards;
mod shelf;
mod times;
mod tracking;
