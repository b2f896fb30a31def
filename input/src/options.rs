//! What a caller may know about a file that its content does not show.

use encoding_rs::Encoding;

/// How to read text. By default, all but the encoding is told from the content.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether the first line of a table is a row. Its columns are then named `1`, `2` and so on.
    pub no_header: bool,
    /// The separator of cells.
    pub separator: Option<u8>,
    /// How cells are quoted.
    pub quoting: Option<Quoting>,
    /// The encoding of text that is not UTF-8 and has no byte-order mark.
    pub encoding: Option<&'static Encoding>,
    /// Whether the file is an access log, if that is known.
    pub is_access_log: Option<bool>,
    /// Whether a cell holds a time. This is what tells a row from a header.
    pub is_time: fn(&[u8]) -> bool,
}

/// How a table protects the separators and line ends inside its cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Quoting {
    /// With double quotes around the cell, and two for one inside it.
    #[default]
    Rfc,
    /// With those, or with a backslash before the character, as databases and Spark write it.
    Backslash,
    /// Not at all: a quote is a character like any other.
    None,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            no_header: false,
            separator: None,
            quoting: None,
            encoding: None,
            is_access_log: None,
            is_time: |_| false,
        }
    }
}
