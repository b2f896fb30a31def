//! The commands that print one report. The library defines their flags.

use anyhow::Result;
use bitshelf_analytics::options::Dialect;
use bitshelf_analytics::{Answer, Question, Report};
use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::{compare, days, flags, funnel, retention, table, user, who};
use crate::database::Database;
use crate::output::{self, Format, FormatArg};

/// Each report's name, description and examples.
const HELP: [(&str, &str, &str); Question::REPORTS.len()] = [
    (
        "events",
        "List the events, with their days and users",
        "events --from 2025-01-01",
    ),
    (
        "active",
        "Count distinct users in each day, week or month",
        "active login --by week
         active '*' --last 30d
         active login --window 30 --where plan:pro
         active login --by month --period 2025-02-01 --list",
    ),
    (
        "retention",
        "Count how many users of each cohort came back",
        "retention login --by week
         retention signup --return purchase --by month --unbounded
         retention signup --return login --offsets 1,7,30
         retention purchase --by month --sum amount --cumulative
         retention login --by week --period 2025-02-17 --offset 4 --list",
    ),
    (
        "lifecycle",
        "Count new, returning, resurrected and dormant users in each period",
        "lifecycle login --by week
         lifecycle login --by week --period 2025-02-17 --stage dormant --store win-back",
    ),
    (
        "stickiness",
        "Count users by the number of days on which they were active",
        "stickiness login --from 2025-02-01 --to 2025-02-28
         stickiness login --min 20 --store regulars",
    ),
    (
        "streaks",
        "Count users by their longest run of consecutive days",
        "streaks login
         streaks login --min 7 --list",
    ),
    (
        "funnel",
        "Count the users who did one event after another\n\n\
         `users` took the steps in their true order, and `median_seconds` is their time from entry. \
         Events without times are counted by days instead, in two ways: allowing a step on the same \
         day as the one before, and requiring a later day.",
        "funnel view cart purchase --window 1h
         funnel signup create upgrade --window 14 --by week
         funnel signup create upgrade --step 2 --dropped --list",
    ),
    (
        "paths",
        "Count what users did after an event, or before it",
        "paths cart --steps 3
         paths cancel --before --gap 7d
         paths cart --path '(end)' --store abandoned",
    ),
    (
        "total",
        "Count events, or add up a column, in each day, week or month",
        "total login --by week
         total purchase --sum amount --by month --split country",
    ),
    (
        "top",
        "List the users with the most events, or the highest sums of a column",
        "top purchase --sum amount --last 30d --limit 100",
    ),
    (
        "compare",
        "Compare two groups, with a confidence interval\n\n\
         With one event, the share of each group that did it in the range. With several, the share of \
         those who entered that funnel and have had their whole window. The interval is Newcombe's. \
         With --sum or --count, the mean for each user, zeros included, and Welch's interval.",
        "compare purchase --control arm:a --variant arm:b --from 2025-03-01
         compare purchase --sum amount --control arm:a --variant arm:b
         compare signup upgrade --control platform:web --variant platform:ios",
    ),
    (
        "user",
        "Show one user's calendar, active days and streaks",
        "user ada@example.com login --from 2025-01-01",
    ),
];

/// Any of the reports, with its options read and checked.
pub struct ReportCommand {
    question: Question,
    format: Format,
}

impl ReportCommand {
    pub fn run(self, database: &Database) -> Result<()> {
        let (Question { request, answer }, format) = (&self.question, self.format);
        database.read(|view| {
            request
                .notes(view, Dialect::CommandLine)?
                .iter()
                .for_each(output::note);
            match (answer, &request.report) {
                (Answer::Store(_), _) => Ok(()),
                (Answer::List, _) => who::list(view, request, format),
                (_, Report::Stickiness(options) | Report::Streaks(options)) => {
                    days::print(view, request, options, format)
                }
                _ if format != Format::Table => table::print(view, request, format),
                (_, Report::Retention { .. }) => retention::print(view, request),
                (_, Report::Compare { .. } | Report::CompareMeans { .. }) => {
                    compare::print(view, request)
                }
                (_, Report::User { id, event }) => user::print(view, &request.scope, id, event),
                (
                    _,
                    Report::Funnel {
                        days_to_convert: false,
                        ..
                    },
                ) => funnel::print(view, request),
                _ => table::print(view, request, format),
            }
        })?;
        // Reading first also keeps a report on a missing database from creating one.
        match answer {
            Answer::Store(key) => who::store(database, request, key),
            _ => Ok(()),
        }
    }
}

impl clap::Subcommand for ReportCommand {
    fn augment_subcommands(program: Command) -> Command {
        program.subcommands(HELP.map(|(name, about, examples)| {
            let options = Question::options(name).expect("each help is that of a report");
            let examples = examples
                .lines()
                .map(|it| format!("\n  bitshelf {}", it.trim()));
            FormatArg::augment_args(flags::add(Command::new(name), options))
                .about(about.lines().next())
                .long_about(about.contains('\n').then_some(about))
                .after_help(format!("Examples:{}", String::from_iter(examples)))
        }))
    }

    fn augment_subcommands_for_update(program: Command) -> Command {
        Self::augment_subcommands(program)
    }

    fn has_subcommand(name: &str) -> bool {
        Question::options(name).is_ok()
    }
}

impl FromArgMatches for ReportCommand {
    fn from_arg_matches(program: &ArgMatches) -> Result<Self, clap::Error> {
        let report = (program.subcommand())
            .and_then(|(name, matches)| Some((Question::options(name).ok()?, matches)));
        let (options, matches) = report.ok_or(clap::Error::new(ErrorKind::InvalidSubcommand))?;
        Ok(ReportCommand {
            question: flags::read(matches, options)?,
            format: FormatArg::from_arg_matches(matches)?.format,
        })
    }

    fn update_from_arg_matches(&mut self, program: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(program).map(|command| *self = command)
    }
}
