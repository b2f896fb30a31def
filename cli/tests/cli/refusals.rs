//! Runs `tests/refusals.txt` through the Rust API, the command line and the server.

use std::io::BufRead;

use bitshelf::{Db, Expr, Field, Overflow, Transaction};

use crate::Shell;
use crate::served::{Client, Served};

/// An answer as text, or the message of a refusal.
type Outcome = Result<String, String>;

/// `start` gives a function that makes calls on a new database. That gives `None` for a call which
/// its interface lacks.
fn run_table<Call: FnMut(&[&str]) -> Option<Outcome>>(start: impl Fn() -> Call) {
    for paragraph in include_str!("../refusals.txt").split("\n\n").skip(1) {
        let mut call = start();
        for line in paragraph.lines().filter(|line| !line.starts_with('#')) {
            let (request, expected) = match (line.split_once(" => "), line.split_once(" !! ")) {
                (Some((request, answer)), _) => (request, Ok(Some(answer))),
                (_, Some((request, cause))) => (request, Err(cause)),
                _ => (line, Ok(None)),
            };
            let most_words = match request.split(' ').next() {
                Some("count" | "ids") => 2,
                Some("store") => 3,
                _ => usize::MAX,
            };
            match (
                call(&Vec::from_iter(request.splitn(most_words, ' '))),
                expected,
            ) {
                (None, _) | (Some(Ok(_)), Ok(None)) => {}
                (Some(Ok(answer)), Ok(Some(expected))) if answer == expected => {}
                (Some(Err(message)), Err(cause)) if message.contains(cause) => {}
                (Some(outcome), _) => panic!("{line}: {outcome:?}"),
            }
        }
    }
}

fn call_in_rust(tx: &mut Transaction, words: &[&str]) -> anyhow::Result<String> {
    Ok(match *words {
        ["set", key, offset] => tx.set(key, offset.parse()?)?.to_string(),
        ["set-range", key, start, end] => {
            (tx.set_range(key, start.parse::<u64>()?..end.parse()?)?).to_string()
        }
        ["write-bytes", key, text] => format!("{:?}", tx.write_bytes(key, 0, text.as_bytes())?),
        ["set-counter", key, field, index, value] => {
            let field: Field = field.parse()?;
            let at = field.offset_of(index.parse()?)?;
            format!(
                "{:?}",
                tx.set_field(key, field, at, value.parse()?, Overflow::Fail)?
            )
        }
        ["set-value", key, offset, value] => {
            format!("{:?}", tx.set_value(key, offset.parse()?, value.parse()?)?)
        }
        ["set-id", key, id] => tx.set_ids(key, &[id])?.to_string(),
        ["clear-id", key, id] => tx.clear_ids(key, &[id])?.to_string(),
        ["has-id", key, id] => u8::from(tx.has_id(key, id)?).to_string(),
        ["ids", expr] => {
            let mut ids = Vec::new();
            tx.for_each_id(Expr::parse(expr)?, |id| {
                str::from_utf8(id).map(|id| ids.push(id.to_owned()))?;
                anyhow::Ok(())
            })?;
            ids.join(" ")
        }
        ["count", expr] => tx.count(Expr::parse(expr)?)?.to_string(),
        ["store", key, expr] => tx.store(key, Expr::parse(expr)?)?.to_string(),
        ["copy", from, to] => tx.copy(from, to)?.to_string(),
        ["rename", from, to] => tx.rename(from, to)?.to_string(),
        ["declare", key] => tx.declare_users(key, None, None)?.to_string(),
        ["declare", key, ids] => tx.declare_users(key, None, Some(ids.parse()?))?.to_string(),
        ["track", event, id, day] => {
            bitshelf_analytics::track(tx, event, id, day.parse()?)?.to_string()
        }
        ["forget", id] => bitshelf_analytics::forget(tx, [id])?.known.to_string(),
        _ => panic!("{words:?} is no call"),
    })
}

#[test]
fn in_rust() {
    run_table(|| {
        let shell = Shell::new();
        let db = Db::open(shell.path("db")).unwrap();
        move |words| {
            let _keeps_its_files = &shell;
            // A refused call must have changed nothing, so its transaction is committed too.
            let mut tx = db.begin().unwrap();
            let outcome = call_in_rust(&mut tx, words);
            tx.commit().unwrap();
            Some(outcome.map_err(|error| error.to_string()))
        }
    });
}

#[test]
fn on_the_command_line() {
    run_table(|| {
        let shell = Shell::new();
        move |words| {
            let line = match *words {
                ["set-range", key, start, end] => format!("set {key} {start}..{end}"),
                ["write-bytes", key, _] => format!("bytes set {key} 0"),
                ["set-counter", key, field, index, value] => {
                    format!("field set {key} {field} {value} --index {index}")
                }
                ["set-value", key, offset, value] => format!("values set {key} {offset} {value}"),
                ["set-id", key, id] => format!("set {key} --ids {id}"),
                ["clear-id", key, id] => format!("clear {key} --ids {id}"),
                ["has-id", key, id] => format!("get {key} --ids {id}"),
                ["ids", expr] => format!("list '{expr}' --ids"),
                ["count", expr] => format!("count '{expr}'"),
                ["store", key, expr] => format!("op {key} '{expr}'"),
                ["declare", key] => format!("ids declare {key}"),
                ["declare", key, ids] => format!("ids declare {key} --ids {ids}"),
                ["track", event, id, day] => format!("track {event} {id} --at {day}"),
                _ => words.join(" "),
            };
            let output = shell.run(&line, words[words.len() - 1]);
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().replace('\n', " ");
            Some(match output.status.success() {
                true => Ok(text(&output.stdout)),
                false => Err(text(&output.stderr)),
            })
        }
    });
}

/// The integers and strings in the next reply.
fn read_reply(client: &mut Client) -> Result<Vec<String>, String> {
    let mut next_line = || (&mut client.0).lines().next().unwrap().unwrap();
    let line = next_line();
    match line.split_at(1) {
        ("-", message) => Err(message.into()),
        ("$", _) => Ok(vec![next_line()]),
        ("*", len) => (0..len.parse().unwrap()).try_fold(Vec::new(), |items, _: u32| {
            Ok([items, read_reply(client)?].concat())
        }),
        (_, text) => Ok(vec![text.into()]),
    }
}

#[test]
fn over_the_wire() {
    run_table(|| {
        let shell = Shell::new();
        let server = Served::start(shell.command("serve"));
        let mut client = server.client();
        move |words| {
            let _keeps_serving = (&server, &shell);
            let command = match *words {
                ["set", key, offset] => format!("SETBIT {key} {offset} 1"),
                ["set-range", key, start, end] => {
                    let offsets = start.parse::<u64>().unwrap()..end.parse().unwrap();
                    offsets.fold(format!("SHELF.SETBITS {key} 1"), |all, it| {
                        format!("{all} {it}")
                    })
                }
                ["write-bytes", key, text] => format!("SETRANGE {key} 0 {text}"),
                ["set-counter", key, field, index, value] => {
                    format!("BITFIELD {key} SET {field} #{index} {value}")
                }
                ["set-value", key, offset, value] => {
                    format!("SHELF.VALUES SET {key} {offset} {value}")
                }
                ["set-id", key, id] => format!("SHELF.SETIDS {key} {id}"),
                ["clear-id" | "has-id", ..] => return None,
                ["ids", expr] => format!("SHELF.LIST '{expr}' IDS"),
                ["count", expr] => format!("SHELF.COUNT '{expr}'"),
                ["store", key, expr] => format!("SHELF.STORE {key} '{expr}'"),
                ["declare" | "forget", ..] => format!("SHELF.{}", words.join(" ")),
                ["track", event, id, day] => format!("SHELF.TRACK {event} {id} AT {day}"),
                _ => words.join(" "),
            };
            client.exchange(&command, 0).unwrap();
            Some(read_reply(&mut client).map(|items| match words[0] {
                "forget" => items[1].clone(),
                _ => items.join(" "),
            }))
        }
    });
}
