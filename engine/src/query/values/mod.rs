//! Values in the evaluator: a node that compares them, and the totals that are taken over it.

mod groups;
mod plan;
mod source;
mod stream;
mod summary;

pub use groups::Membership;
pub(super) use plan::node;
pub use source::{Comparison, Relation, Values};
pub use stream::{ValueNode, ValueStream};
pub use summary::End;
