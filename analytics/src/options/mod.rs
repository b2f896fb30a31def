//! Options by name, for programs that take them as text.
//!
//! The options of each command of analytics are defined once, by the function that reads them.
//! The command line builds its flags from [`Options::flags`], Python and C their keywords, and all
//! of them get their values checked by [`Options::read`].
//!
//! ```
//! use bitshelf_analytics::Import;
//! use bitshelf_analytics::options::{Dialect, Flag};
//!
//! let texts = |flag: &Flag| Ok(Vec::from_iter((flag.name == "quoting").then(|| "odd".to_owned())));
//! let error = Import::OPTIONS.read(Dialect::CommandLine, texts).unwrap_err();
//! assert_eq!(error.to_string(), r#"--quoting cannot be "odd": it is one of rfc, backslash, none"#);
//! ```

mod dialect;
mod value;

use bytesize::ByteSize;

use crate::{Error, Result};

pub use dialect::Dialect;
pub use value::ValueKind;
pub(crate) use value::{Choice, Value};

/// The options of one command, which make a `T`.
pub struct Options<T> {
    /// The command's name, such as `import` or `funnel`.
    pub command: &'static str,
    /// Asks for every flag whatever was given, since that is also how the flags are listed.
    read: fn(&mut Given) -> Result<T>,
}

impl<T> Options<T> {
    pub(crate) const fn new(command: &'static str, read: fn(&mut Given) -> Result<T>) -> Self {
        Options { command, read }
    }

    /// The command's arguments and flags, in the order for its help.
    pub fn flags(&self) -> Vec<Flag> {
        let mut flags = Vec::new();
        let _ = self.read(Dialect::CommandLine, |flag| {
            flags.push(flag.clone());
            Ok(Vec::new())
        });
        flags
    }

    /// Reads and checks the options. `texts` gives what the caller wrote for a flag: nothing if it
    /// was left out, any one text for a switch that is on, and two for each [pair](ValueKind::Pair).
    pub fn read(
        &self,
        dialect: Dialect,
        mut texts: impl FnMut(&Flag) -> Result<Vec<String>>,
    ) -> Result<T> {
        let mut given = Given {
            command: self.command,
            dialect,
            texts: &mut texts,
            present: Vec::new(),
            missing: None,
        };
        let value = (self.read)(&mut given);
        match given.missing {
            Some(name) => Err(Error::Invalid(format!("{} is missing", dialect.name(name)))),
            None => value,
        }
    }
}

/// One option of a command.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Flag {
    /// Its name on the command line, without the dashes before it. [`Dialect::keyword`] gives others.
    pub name: &'static str,
    /// What it does, in a sentence or two.
    pub help: &'static str,
    /// What stands for its value in help, such as `COL`.
    pub value_name: &'static str,
    /// What its value is.
    pub kind: ValueKind,
    /// Whether it takes any number of values.
    pub is_repeated: bool,
    /// Whether leaving it out is an error.
    pub is_required: bool,
    /// How the command line takes it.
    pub place: Place,
    /// The one command that has it, if several share its definition.
    only_in: Option<&'static str>,
}

/// How the command line takes an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// As `--name`.
    Named,
    /// By its position.
    Positional,
    /// Not at all: only Python and C have it.
    KeywordOnly,
}

/// An option that takes a value.
pub(crate) fn flag(name: &'static str, value_name: &'static str) -> Flag {
    Flag {
        name,
        value_name,
        help: "",
        kind: ValueKind::Switch,
        is_repeated: false,
        is_required: false,
        place: Place::Named,
        only_in: None,
    }
}

/// An option that the command line takes by its position, and that must be given.
pub(crate) fn argument(name: &'static str, value_name: &'static str) -> Flag {
    flag(name, value_name).place(Place::Positional).required()
}

/// An option that is on or off.
pub(crate) fn switch(name: &'static str) -> Flag {
    flag(name, "")
}

impl Flag {
    pub(crate) fn help(self, help: &'static str) -> Flag {
        let help = help.trim();
        Flag { help, ..self }
    }

    pub(crate) fn place(self, place: Place) -> Flag {
        Flag { place, ..self }
    }

    pub(crate) fn required(mut self) -> Flag {
        self.is_required = true;
        self
    }

    pub(crate) fn only_in(self, command: &'static str) -> Flag {
        let only_in = Some(command);
        Flag { only_in, ..self }
    }
}

/// What a caller gave for one command.
pub(crate) struct Given<'a> {
    command: &'static str,
    dialect: Dialect,
    texts: &'a mut dyn FnMut(&Flag) -> Result<Vec<String>>,
    /// The flags that were asked for so far and had a value.
    present: Vec<&'static str>,
    /// The first required flag that had none.
    missing: Option<&'static str>,
}

impl Given<'_> {
    pub fn is_on(&mut self, flag: Flag) -> Result<bool> {
        Ok(!self.texts(&flag)?.is_empty())
    }

    pub fn one<T: Value>(&mut self, flag: Flag) -> Result<Option<T>> {
        Ok(self.values(flag)?.pop())
    }

    pub fn many<T: Value>(&mut self, mut flag: Flag) -> Result<Vec<T>> {
        flag.is_repeated = true;
        self.values(flag)
    }

    pub fn pairs<T: Value>(&mut self, mut flag: Flag) -> Result<Vec<(String, T)>> {
        (flag.is_repeated, flag.kind) = (true, ValueKind::Pair);
        let texts = self.texts(&flag)?;
        let parse = |[name, text]: &[String; 2]| Ok((name.clone(), self.parse(&flag, text)?));
        texts.as_chunks().0.iter().map(parse).collect()
    }

    /// The command line has no such flag, since it lends a share of `--cache`.
    pub fn memory(&mut self) -> Result<Option<usize>> {
        let help = "The memory that it may take besides the database's.";
        let size = self.one(flag("memory", "SIZE").help(help).place(Place::KeywordOnly))?;
        Ok(size.map(|ByteSize(bytes)| bytes.try_into().unwrap_or(usize::MAX)))
    }

    /// Refuses `name` together with any of `others`. All must have been read.
    pub fn excludes(&self, name: &str, others: &[&str]) -> Result<()> {
        match others.iter().find(|other| self.has(other)) {
            Some(other) if self.has(name) => {
                self.refuse(Some(&format!("--{name} and --{other} exclude each other")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses `name` without at least one of `others`. All must have been read.
    pub fn needs(&self, name: &str, others: &[&str]) -> Result<()> {
        let is_alone = self.has(name) && !others.iter().any(|other| self.has(other));
        let problem = || format!("--{name} needs --{}", others.join(" or --"));
        self.refuse(is_alone.then(problem).as_deref())
    }

    /// Fails with `problem`, if there is one, which names options as [`Dialect::spell`] expects.
    pub fn refuse(&self, problem: Option<&str>) -> Result<()> {
        self.dialect.refuse(problem)
    }

    fn has(&self, name: &str) -> bool {
        self.present.contains(&name)
    }

    fn texts(&mut self, flag: &Flag) -> Result<Vec<String>> {
        if flag.only_in.is_some_and(|only| only != self.command) {
            return Ok(Vec::new());
        }
        let texts = (self.texts)(flag)?;
        if !texts.is_empty() {
            self.present.push(flag.name);
        } else if flag.is_required {
            self.missing.get_or_insert(flag.name);
        }
        Ok(texts)
    }

    fn values<T: Value>(&mut self, mut flag: Flag) -> Result<Vec<T>> {
        flag.kind = T::kind();
        let texts = self.texts(&flag)?;
        texts.iter().map(|text| self.parse(&flag, text)).collect()
    }

    fn parse<T: Value>(&self, flag: &Flag, text: &str) -> Result<T> {
        T::parse(text).map_err(|why| {
            let name = self.dialect.name(flag.name);
            Error::Invalid(format!("{name} cannot be {text:?}: {why}"))
        })
    }
}

/// How a field of an [`options!`] struct gets its value: from one flag, or from a function that
/// reads several.
pub(crate) trait ReadField<T> {
    fn read(self, given: &mut Given, help: &'static str) -> Result<T>;
}

impl ReadField<bool> for Flag {
    fn read(self, given: &mut Given, help: &'static str) -> Result<bool> {
        given.is_on(self.help(help))
    }
}

impl<T: Value> ReadField<Option<T>> for Flag {
    fn read(self, given: &mut Given, help: &'static str) -> Result<Option<T>> {
        given.one(self.help(help))
    }
}

impl<T: Value> ReadField<Vec<T>> for Flag {
    fn read(self, given: &mut Given, help: &'static str) -> Result<Vec<T>> {
        given.many(self.help(help))
    }
}

impl<T, F: FnOnce(&mut Given) -> Result<T>> ReadField<T> for F {
    fn read(self, given: &mut Given, _: &'static str) -> Result<T> {
        self(given)
    }
}

/// Defines a struct whose fields are options, with `read` and `Default`. After each field's `=`
/// comes its flag, whose help is the field's comment, or a function that reads it.
macro_rules! options {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[doc = $help:literal])+ pub $field:ident: $type:ty = $reader:expr,)+
        }
    ) => {
        $(#[$attribute])*
        pub struct $name {
            $($(#[doc = $help])+ pub $field: $type,)+
        }

        impl $name {
            pub(crate) fn read(given: &mut $crate::options::Given) -> $crate::Result<Self> {
                use $crate::options::ReadField;
                Ok($name { $($field: ReadField::read($reader, given, concat!($($help),+))?,)+ })
            }
        }

        impl Default for $name {
            fn default() -> Self {
                let options = $crate::options::Options::new("", Self::read);
                let read = options.read($crate::options::Dialect::Rust, |_| Ok(Vec::new()));
                read.expect("none of these options is required")
            }
        }
    };
}
pub(crate) use options;
