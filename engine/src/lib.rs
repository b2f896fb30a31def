//! An embedded bitmap database.
