//! Lists the commands by job in `bitshelf --help`, which clap cannot do by itself.

use std::fmt::Write;

use clap::Command;

#[rustfmt::skip]
const JOBS: [(&str, &[&str]); 9] = [
    ("Record events", &["import", "import-users", "imports", "track", "alias", "keep", "rollup"]),
    ("Report on events", &[
        "report", "events", "active", "retention", "lifecycle", "stickiness", "streaks", "funnel",
        "paths", "compare", "total", "top", "user",
    ]),
    ("Write bits", &["set", "clear", "flip", "op"]),
    ("Ask about bits", &[
        "get", "count", "list", "sample", "min", "max", "first", "rank", "select", "overlaps",
        "subset", "histogram", "pairwise", "facets", "runs",
    ]),
    ("Numbers, bytes and ids", &["values", "field", "bytes", "ids", "forget"]),
    ("Keys and files", &["keys", "delete", "rename", "copy", "expire", "load", "export"]),
    ("Redis clients", &["serve", "migrate"]),
    ("The database", &["info", "verify", "compact", "backup", "merge", "salvage"]),
    ("Shells", &["completions"]),
];

/// `program`, with a help that has its commands under the headings of their jobs.
pub fn grouped(program: Command) -> Command {
    let (heading, literal) = (
        *program.get_styles().get_header(),
        *program.get_styles().get_literal(),
    );
    let names = program.get_subcommands().map(Command::get_name);
    let width = names.map(str::len).max().unwrap_or(0);
    let mut list = String::new();
    for (job, names) in JOBS {
        let _ = writeln!(list, "{heading}{job}:{heading:#}");
        for command in names.iter().filter_map(|it| program.find_subcommand(it)) {
            let (name, about) = (command.get_name(), command.get_about());
            let about = about.map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(list, "  {literal}{name:width$}{literal:#}  {about}");
        }
        list.push('\n');
    }
    program.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}\
         {heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}

#[test]
fn every_command_has_one_job() {
    for command in <crate::Cli as clap::CommandFactory>::command().get_subcommands() {
        let name = command.get_name();
        let jobs = JOBS.iter().filter(|(_, names)| names.contains(&name));
        assert_eq!(jobs.count(), 1, "{name}");
    }
}
