//! Runs the scripts of `scripts.txt`, one on each line, on Redis and on bitshelf.

use crate::support::{Redis, Shelf};

#[test]
#[ignore = "needs redis-server"]
fn scripts_give_the_replies_of_redis() {
    let (redis, shelf) = (Redis::start(&[]), Shelf::start());
    let (mut theirs, mut ours) = (redis.client(), shelf.client());
    let mut differences = Vec::new();
    let mut compare = |request: &[&str]| {
        let (expected, found) = (theirs.call(request), ours.call(request));
        if expected != found && request[0] != "HELLO" {
            differences.push(format!(
                "{request:?}\n   Redis: {expected}\nbitshelf: {found}"
            ));
        }
        expected.to_string().replace('"', "")
    };
    for protocol in ["2", "3"] {
        compare(&["HELLO", protocol]);
        for line in include_str!("scripts.txt").lines() {
            // Outside quotes, `\n` stands for the end of a line.
            let script = match line.starts_with("#!") || line.starts_with("local function") {
                true => line.replace("\\n", "\n"),
                false => line.to_owned(),
            };
            compare(&["EVAL", &script, "1", "key", "first", ""]);
            let digest = compare(&["SCRIPT", "LOAD", &script]);
            compare(&[
                "EVALSHA_RO",
                &digest.to_uppercase(),
                "1",
                "key",
                "first",
                "",
            ]);
            compare(&["SCRIPT", "EXISTS", &digest, "other"]);
        }
        for keys in ["-1", "1", "x"] {
            compare(&["EVAL", "return 1", keys]);
            compare(&["EVALSHA", "short", keys]);
        }
        let digest = compare(&["SCRIPT", "LOAD", "return 1"]);
        compare(&["SCRIPT", "FLUSH"]);
        compare(&["EVALSHA", &digest, "0"]);
        compare(&["SCRIPT", "KILL"]);
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
