//! What scripts cannot do, and what becomes of one that is stopped.

use std::thread;

use bitshelf::Options;

use crate::support::{Client, Shelf};

fn eval(client: &mut Client, script: &str) -> String {
    client.call(&["EVAL", script, "0"]).to_string()
}

#[test]
fn a_script_reaches_nothing_outside_and_leaves_nothing_behind() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    let outside = "io os package require dofile loadfile load debug print getfenv newproxy";
    for name in outside.split(' ') {
        assert!(eval(&mut client, &format!("return {name}")).contains("nonexistent global"));
    }
    for change in [
        "leak = 1",
        "rawset(_G, 'leak', 1)",
        "rawset(math, 'leak', 1)",
        "setmetatable(_G, nil)",
        "getmetatable('').__index.leak = 1",
        "loadstring('leak = 1')()",
        "assert(loadstring('\\27Lua'))",
        "string.find('', ('a?'):rep(300000))",
    ] {
        assert!(eval(&mut client, change).starts_with("-ERR"), "{change}");
    }
    assert!(eval(&mut client, "\x1bLua").starts_with("-ERR Error compiling"));
    assert_eq!(eval(&mut client, "return {math.leak, string.leak}"), "[]");
}

#[test]
fn a_script_past_a_limit_is_stopped_and_undone() {
    let shelf = Shelf::with(Options::new(), |config| config.client_memory(0));
    let mut client = shelf.client();
    let mut assert_undone = |limit: &str, code: &str, cause: &str| {
        client.check(&format!("CONFIG SET script-time-limit {limit} => +OK"));
        let reply = eval(&mut client, &format!("redis.call('set', 'k', 1) {code}"));
        assert!(reply.contains(cause), "{code}: {reply}");
        assert!(reply.ends_with("nothing was changed"), "{code}: {reply}");
        client.check("EXISTS k => :0");
    };
    let spin = "function() while true do end end";
    for endless in [
        "while true do end".to_owned(),
        format!("while true do pcall({spin}) end"),
        format!("while true do xpcall({spin}, {spin}) end"),
        format!("while true do xpcall(error, {spin}) end"),
        format!("while true do coroutine.resume(coroutine.create({spin})) end"),
        "while true do redis.pcall('incr', 'k') end".to_owned(),
    ] {
        assert_undone("50", &endless, "script-time-limit");
    }
    for (greedy, cause) in [
        ("local t = {} for i = 1, 1e9 do t[i] = {i} end", "OOM"),
        ("return ('x'):rep(1e9)", "OOM"),
        (
            "local t = {} for i = 1, 60 do t = {t, t} end cjson.encode(t)",
            "OOM",
        ),
        ("local t = {} t[1] = t return t", "stack limit"),
        (
            "redis.call('setbit', 'k', 2e8, 1) redis.pcall('get', 'k')",
            "exceed",
        ),
    ] {
        assert_undone("60000", greedy, cause);
    }
    assert_eq!(eval(&mut client, "return 1"), ":1");
}

#[test]
fn a_stopped_script_takes_back_only_what_its_replies_say() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check("CONFIG SET script-time-limit 20 => +OK");
    client.send("SET before 1\r\nEVAL \"while true do end\" 0\r\n");
    let first = client.read().to_string();
    assert!(client.read().to_string().contains("script-time-limit"));
    let exists = shelf
        .db
        .snapshot()
        .unwrap()
        .info("before")
        .unwrap()
        .is_some();
    assert_eq!(exists, first == "+OK", "{first}");
    assert!(exists || first.ends_with("nothing was changed"));
}

#[test]
fn others_read_meanwhile_see_none_of_it_and_can_kill_it() {
    let shelf = Shelf::start();
    let (mut runner, mut other) = (shelf.client(), shelf.client());
    other.check("CONFIG SET script-time-limit 600000 => +OK");
    runner.send("EVAL \"redis.call('set', 'k', 1) while true do end\" 0\r\n");
    while other.ask("SCRIPT KILL") != "+OK" {
        other.check("EXISTS k => :0");
        thread::yield_now();
    }
    assert!(runner.read().to_string().starts_with("-ERR Script killed"));
    other.check("EXISTS k => :0");
}

#[test]
fn an_offset_that_lua_has_rounded_is_refused() {
    Shelf::start().client().check(
        r#"EVAL "return redis.call('setbit', 'k', tonumber(ARGV[1]), 1)" 0 9007199254740997 => -ERR a Lua number above 2^53...
        EVAL "return redis.call('setbit', 'k', ARGV[1], 1)" 0 9007199254740997 => :0
        SHELF.LIST k => [:9007199254740997]"#,
    );
}
