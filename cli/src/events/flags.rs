//! Turns the options that the library defines into flags.

use bitshelf_analytics::options::{Dialect, Flag, Options, Place, ValueKind};
use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};

/// A command whose options the library defines.
pub trait Declared {
    type Value;
    const OPTIONS: Options<Self::Value>;
}

/// The flags of the command `C`, read and checked.
pub struct Flags<C: Declared>(pub C::Value);

impl<C: Declared> clap::Args for Flags<C> {
    fn augment_args(command: Command) -> Command {
        add(command, &C::OPTIONS)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<C: Declared> clap::FromArgMatches for Flags<C> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        read(matches, &C::OPTIONS).map(Flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

pub fn add<T>(command: Command, options: &Options<T>) -> Command {
    let both = |flag: &Flag| argument(flag).into_iter().chain(negation(flag));
    command.args(options.flags().iter().flat_map(both))
}

pub fn read<T>(matches: &ArgMatches, options: &Options<T>) -> Result<T, clap::Error> {
    let texts = |flag: &Flag| match flag.kind {
        _ if flag.place == Place::KeywordOnly => Vec::new(),
        ValueKind::Switch => Vec::from_iter(matches.get_flag(flag.name).then(String::new)),
        ValueKind::YesOrNo => {
            let (yes, no) = (
                matches.get_flag(flag.name),
                matches.get_flag(&format!("no-{}", flag.name)),
            );
            Vec::from_iter((yes || no).then(|| yes.to_string()))
        }
        ValueKind::Pair => {
            let pairs = matches
                .get_many::<[String; 2]>(flag.name)
                .into_iter()
                .flatten();
            pairs.flatten().cloned().collect()
        }
        _ => Vec::from_iter(matches.get_many(flag.name).into_iter().flatten().cloned()),
    };
    let value = options.read(Dialect::CommandLine, |flag| Ok(texts(flag)));
    value.map_err(|error| clap::Error::raw(ErrorKind::ValueValidation, format!("{error}\n")))
}

fn argument(flag: &Flag) -> Option<Arg> {
    let argument = Arg::new(flag.name)
        .help(flag.help.trim_end_matches('.'))
        .required(flag.is_required);
    let argument = match flag.place {
        Place::Named => argument.long(flag.name),
        Place::Positional => argument,
        Place::KeywordOnly => return None,
    };
    let argument = match &flag.kind {
        ValueKind::Switch | ValueKind::YesOrNo => return Some(argument.action(ArgAction::SetTrue)),
        ValueKind::Pair => argument.value_parser(pair),
        ValueKind::Word(words) => argument
            .value_parser(PossibleValuesParser::new(words.clone()))
            .ignore_case(true),
        _ => argument,
    };
    // A zone such as -05:00 and an id such as -1 look like flags.
    let may_start_with_dash = matches!(flag.value_name, "ZONE" | "ID");
    let argument = match flag.place {
        Place::Positional => argument.allow_negative_numbers(may_start_with_dash),
        _ => argument.allow_hyphen_values(may_start_with_dash),
    };
    let action = match flag.is_repeated {
        true => ArgAction::Append,
        false => ArgAction::Set,
    };
    Some(argument.value_name(flag.value_name).action(action))
}

/// The flag `--no-name` of an option that is yes or no.
fn negation(flag: &Flag) -> Option<Arg> {
    let name = (flag.kind == ValueKind::YesOrNo).then(|| format!("no-{}", flag.name))?;
    // clap takes only names that live as long as the program.
    let name: &str = name.leak();
    let argument = Arg::new(name).long(name).action(ArgAction::SetTrue);
    Some(
        argument
            .conflicts_with(flag.name)
            .help(format!("Turn --{} off", flag.name)),
    )
}

fn pair(text: &str) -> Result<[String; 2], &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("expected a name, `=` and a value")?;
    Ok([name.into(), value.into()])
}
