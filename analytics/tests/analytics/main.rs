//! Analytics through its public API.

mod buckets;
mod cases;
mod crashes;
mod forgetting;
mod import;
mod keeping;
mod layers;
mod merging;
mod mixed;
mod model;
mod ordered;
mod page;
mod periods;
mod properties;
mod reports;
mod rollups;
mod rows;
mod shards;
mod shelf;
mod tracking;
