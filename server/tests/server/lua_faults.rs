//! The faults that Redis has mended in its Lua 5.1, and others of their kind. The server runs in
//! this process, so a crash ends the tests.

use bitshelf::Options;

use crate::support::{Client, Frame, Shelf};

#[track_caller]
fn expect(client: &mut Client, script: &str, part: &str) {
    let reply = client.call(&["EVAL_RO", script, "0"]).to_string();
    assert!(reply.contains(part), "{script:.200} => {reply:.200}");
}

#[test]
fn indexes_at_the_ends_of_an_int_overflow_nothing() {
    let shelf = Shelf::start();
    let client = &mut shelf.client();
    for range in ["0, 2147483647", "-2147483648, 2147483647", "-1, 8000"] {
        let script = format!("return unpack({{}}, {range})");
        expect(client, &script, "too many results to unpack");
    }
    for (script, reply) in [
        ("{unpack({[2^31 - 1] = 7}, 2^31 - 1, 2^31 - 1)}", "[:7]"),
        ("{unpack({1, [-2^31] = 7}, -2^31, -2^31)}", "[:7]"),
        ("{unpack({1}, 2^31 - 1, -2^31)}", "[]"),
        ("({1, 2})[-2^31]", "$-1"),
        ("bit.tohex(65535, -2^31)", "0000FFFF"),
    ] {
        expect(client, &format!("return {script}"), reply);
    }
}

#[test]
fn the_stacks_of_lua_and_of_the_thread_never_overflow() {
    let shelf = Shelf::start();
    let client = &mut shelf.client();
    let parameters: String = (0..190).map(|n| format!("p{n}, ")).collect();
    let many_parameters = format!("local function f({parameters}...) return 1 + f() end f()");
    let nest = |table| format!("local t = {{}} for i = 1, 5000 do t = {table} end");
    let words = "local t = {} for i = 1, 7990 do t[i] = tostring(i) end";
    for (script, reply) in [
        (many_parameters, "OOM"),
        (nest("{t}") + " return t", "stack limit"),
        (nest("{map = {[t] = {}}}") + " return t", "stack limit"),
        (nest("{set = {[t] = true}}") + " return t", "stack limit"),
        (nest("{a = t}") + " return cjson.encode(t)", "nesting"),
        ("cjson.decode(('['):rep(1e5))".into(), "nesting"),
        (format!("return {}1", "(".repeat(5000)), "syntax levels"),
        (
            format!("{words} return bit.bor(unpack(t))"),
            "too many arguments",
        ),
        (
            format!("{words} redis.log(0, unpack(t))"),
            "too many arguments",
        ),
        (
            format!("{words} return redis.call('exists', unpack(t))"),
            ":0",
        ),
        (
            "local function f() ('x'):gsub('x', f) end f()".into(),
            "stack overflow",
        ),
        (
            "local function f() coroutine.wrap(f)() end f()".into(),
            "stack overflow",
        ),
        (
            "return #('a'):rep(5000):match(('a?'):rep(5000))".into(),
            ":5000",
        ),
    ] {
        expect(client, &script, reply);
    }
}

#[test]
fn the_parser_keeps_what_it_needs_through_collections() {
    let shelf = Shelf::start();
    let client = &mut shelf.client();
    // `load` would run a reader, and so the collector, before the chunk's name is anchored.
    expect(client, "return load", "nonexistent global");
    let named = r"local text = ('local _ = {} '):rep(50) .. 'error(0)'
        for i = 1, 2000 do
            local _, problem = pcall(loadstring(text, '=name' .. i .. '\0rest'))
            assert(problem == 'name' .. i .. ':1: 0', problem)
        end
        return 1";
    expect(client, named, ":1");
    let brackets = "local level = ('='):rep(1e6)
        return loadstring('return [' .. level .. '[x]' .. level .. ']')()";
    expect(client, brackets, "\"x\"");
    let retune = "collectgarbage('setstepmul', 0) collectgarbage('stop')
        for i = 1, 3e6 do local _ = {i} end return 1";
    expect(client, retune, ":1");
}

#[test]
fn any_number_of_scripts_may_be_loaded() {
    let shelf = Shelf::start();
    let client = &mut shelf.client();
    for n in 0..9000 {
        expect(client, &format!("return {n}"), &format!(":{n}"));
    }
}

/// Lua makes some messages for a coroutine while no handler is in place. If that finds no memory,
/// it ends the process.
#[test]
fn a_coroutine_that_fails_with_no_memory_left_is_an_error() {
    let shelf = Shelf::with(Options::new(), |config| config.client_memory(0));
    let client = &mut shelf.client();
    let script = "local chain, kept = {}, nil
        local function fill(size) while true do kept = {kept, ('x'):rep(size)} end end
        local crumbs, count = {}, 0
        for i = 1, 1000 do crumbs[i] = false end
        local function crumb() while true do count = count + 1 crumbs[count] = count .. '' end end
        for i = 1, 250 do
            chain[i] = coroutine.wrap(function()
                pcall(pcall, pcall, type, 0) coroutine.yield() chain[i + 1]()
            end)
            chain[i]()
        end
        pcall(fill, 0) pcall(crumb)
        chain[1]()";
    let reply = client.call(&["EVAL_RO", script, "0"]);
    assert!(matches!(reply, Frame::Line('-', _)), "{reply}");
    expect(client, "return 1", ":1");
}

#[test]
fn no_script_leaves_anything_in_a_library_for_the_next() {
    let shelf = Shelf::start();
    let client = &mut shelf.client();
    expect(client, "table.insert(math, 7) table.insert(_G, 7)", "");
    expect(client, "return {#math, #_G}", "[:0 :0]");
}

#[test]
fn every_function_survives_awkward_arguments() {
    const FUNCTIONS: &str = "assert error getmetatable ipairs next pairs rawequal rawget rawset \
        select setmetatable tonumber tostring type unpack loadstring pcall xpcall string.byte \
        string.char string.find string.format string.gmatch string.gsub string.len string.lower \
        string.match string.reverse string.sub table.concat table.foreach table.foreachi \
        table.getn table.maxn table.remove table.setn table.sort math.fmod math.ldexp math.max \
        math.random coroutine.create coroutine.resume coroutine.status coroutine.wrap \
        coroutine.yield bit.band bit.lshift bit.tohex cjson.decode cjson.encode redis.call \
        redis.pcall redis.error_reply redis.setresp redis.sha1hex";
    const VALUES: &str = r"nil|true|0|1|-1|0/0|1/0|2^31-1|2^31|-2^31|2^32|2^53|-2^63|8000|''|'x'|
        '%'|'%99.99f'|'%b'|'%f['|'(()'|'%1'|'\0\255'|'\27Lua'|'get'|('ab'):rep(2e3)|{}|{3,1,2}|
        {err=1}|{map=_G}|cjson.null|error|unpack|coroutine.create(function() end)|
        function(...) return ... end|setmetatable({},{__index=error,__tostring=next})";
    let shelf = Shelf::start();
    let (mut client, mut rng) = (shelf.client(), fastrand::Rng::with_seed(1));
    let values: Vec<_> = VALUES.split('|').collect();
    for function in FUNCTIONS.split(' ') {
        for _ in 0..150 {
            let arguments = (0..rng.usize(..5)).map(|_| values[rng.usize(..values.len())]);
            let script = format!("return {function}({})", Vec::from_iter(arguments).join(","));
            let reply = client.call(&["EVAL_RO", &script, "0"]);
            assert!(reply != Frame::Closed, "{script}");
            assert!(!reply.to_string().contains("compiling"), "{script}");
        }
    }
}
