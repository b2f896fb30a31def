//! The questions, put to Redis or Kvrocks as one pipeline each.

use anyhow::Result;

use super::{Arguments, Call, Question, WEEK, digest, pairs};
use crate::peers::{Peer, Pipeline, Server};
use crate::workload::key;

/// Loads the sets that the question needs. `None` where the server has no such command.
pub fn prepare<'a>(
    server: &'a mut Server,
    question: Question,
    with: &Arguments,
) -> Result<Option<Call<'a>>> {
    let Some((sets, pipeline, answer)) = script(question, with) else {
        return Ok(None);
    };
    // Kvrocks is slow to load and to answer, so it gets the queries on one week.
    let is_query = matches!(
        question,
        Question::Count | Question::Union(_) | Question::Intersection
    );
    if server.peer == Peer::Kvrocks && !(is_query && sets <= WEEK) {
        return Ok(None);
    }
    server.load(with.workload, sets)?;
    server
        .client
        .call(&format!("BITOP OR scratch {}", key(0)))?;
    Ok(Some(Box::new(move || {
        let replies = server.client.run(&pipeline)?;
        Ok(answer(replies.into_iter().map(|it| it as u64).collect()))
    })))
}

/// How many sets it reads, the commands, and how their replies make the answer.
type Script = (usize, Pipeline, fn(Vec<u64>) -> u64);

fn script(question: Question, with: &Arguments) -> Option<Script> {
    let (a, middle) = (key(0), with.middle);
    let (start, last) = (with.range.start, with.range.end - 1);
    let last_reply: fn(Vec<u64>) -> u64 = |mut replies| digest(replies.pop());
    let single = |command: String| (1, Pipeline::of(&command), last_reply);
    let count_of = |operation: &str, sets: usize| {
        let keys = (0..sets).map(key).collect::<Vec<_>>().join(" ");
        let mut pipeline = Pipeline::of(&format!("BITOP {operation} scratch {keys}"));
        pipeline.push("BITCOUNT scratch");
        (sets, pipeline, last_reply)
    };
    Some(match question {
        Question::Count => single(format!("BITCOUNT {a}")),
        Question::Union(sets) => count_of("OR", sets),
        Question::Store => count_of("OR", WEEK),
        Question::Intersection => count_of("AND", WEEK),
        Question::Xor => count_of("XOR", 2),
        Question::Difference => count_of("DIFF", 2),
        Question::ExactlyOne => count_of("ONE", WEEK),
        Question::Pairs(sets) => {
            let commands = pairs(sets).flat_map(|(a, b)| {
                let and = format!("BITOP AND scratch {} {}", key(a), key(b));
                [and, "BITCOUNT scratch".into()]
            });
            (sets, commands.collect(), |replies| {
                digest(replies.into_iter().skip(1).step_by(2))
            })
        }
        Question::GetBatch => {
            let commands = with.probes.chunks(1000).map(|probes| {
                let gets = probes.iter().map(|probe| format!(" GET u1 {probe}"));
                format!("BITFIELD_RO {a}{}", gets.collect::<String>())
            });
            (1, commands.collect(), |replies| replies.iter().sum())
        }
        Question::RangeCount => single(format!("BITCOUNT {a} {start} {last} BIT")),
        Question::Rank => single(format!("BITCOUNT {a} 0 {middle} BIT")),
        Question::FirstSet => single(format!("BITPOS {a} 1 {middle} -1 BIT")),
        Question::FirstClear => single(format!("BITPOS {a} 0 {middle} -1 BIT")),
        Question::Min => single(format!("BITPOS {a} 1")),
        Question::ReadBytes => {
            let last = start / 8 + with.bytes.len() as u64 - 1;
            single(format!("GETRANGE {a} {} {last}", start / 8))
        }
        Question::Copy => single(format!("COPY {a} scratch REPLACE")),
        Question::Rename => {
            let mut pipeline = Pipeline::of("RENAME scratch other");
            pipeline.push("RENAME other scratch");
            (1, pipeline, last_reply)
        }
        Question::WriteBytes => {
            let mut pipeline = Pipeline::default();
            pipeline.push_with(
                &format!("SETRANGE scratch {}", start / 8),
                Some(&with.bytes),
            );
            pipeline.push("BITCOUNT scratch");
            (1, pipeline, last_reply)
        }
        _ => return None,
    })
}
