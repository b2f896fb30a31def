//! Redis's conversions between replies and Lua's values.

use mlua::{IntoLua, Lua, Table, Value};

use crate::commands::{Failure, Outcome};
use crate::protocol::{self, Reply};
use crate::session::Session;

/// Tables within tables of a script's result. One that holds itself ends here.
const DEEPEST: usize = 1000;

/// A table of one field, such as `{ err = "..." }`.
pub fn single(lua: &Lua, name: &str, value: impl IntoLua) -> mlua::Result<Value> {
    lua.create_table_from([(name, value)]).map(Value::Table)
}

/// The shortest text that reads back as the same number.
pub fn spell(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific
        .split_once('e')
        .map(|(digits, power)| (digits, power.parse::<i32>()))
    {
        Some((digits, Ok(power @ (..-6 | 19..)))) => format!("{digits}e{power:+}"),
        _ => number.to_string().to_lowercase(),
    }
}

/// Takes one reply, which this server has encoded, from the front of `encoded`.
pub fn value(lua: &Lua, encoded: &mut &[u8]) -> mlua::Result<Value> {
    let end = memchr::memchr(b'\r', encoded).expect("a reply begins with a line");
    let (marker, line) = (encoded[0], &encoded[1..end]);
    *encoded = &encoded[end + 2..];
    let number = protocol::integer(line).unwrap_or(-1);
    match (marker, usize::try_from(number)) {
        (b':', _) => Ok(Value::Number(number as f64)),
        (b'+', _) => single(lua, "ok", lua.create_string(line)?),
        (b'-', _) => single(lua, "err", lua.create_string(line)?),
        (b'(', _) => single(lua, "big_number", lua.create_string(line)?),
        (b'$' | b'=', Ok(len)) => {
            let text = &encoded[..len];
            *encoded = &encoded[len + 2..];
            if marker == b'$' {
                return lua.create_string(text).map(Value::String);
            }
            let (format, text) = (
                lua.create_string(&text[..3])?,
                lua.create_string(&text[4..])?,
            );
            let verbatim = lua.create_table_from([("format", format), ("string", text)])?;
            single(lua, "verbatim_string", verbatim)
        }
        (b'*', Ok(len)) => {
            let items = lua.create_table_with_capacity(len, 0)?;
            (1..=len).try_for_each(|index| items.raw_seti(index, value(lua, encoded)?))?;
            Ok(Value::Table(items))
        }
        (b'%', Ok(len)) => {
            let map = lua.create_table()?;
            (0..len).try_for_each(|_| map.raw_set(value(lua, encoded)?, value(lua, encoded)?))?;
            single(lua, "map", map)
        }
        (b'_', _) => Ok(Value::Nil),
        _ => Ok(Value::Boolean(false)),
    }
}

/// Replies with a script's result. `resp3` is whether the script has chosen that protocol.
pub fn reply(session: &mut Session, result: &Value, resp3: bool) -> Outcome {
    if let Value::Table(table) = result
        && let Value::String(message) = table.raw_get("err")?
    {
        return Err(Failure::Refused(message.to_string_lossy().into()));
    }
    // The script has run, so a reply that cannot be kept takes its writes along.
    add(&mut session.reply, result, resp3, 0).map_err(|failure| match failure {
        Failure::Refused(cause) => Failure::Undone(cause),
        other => other,
    })
}

fn add(reply: &mut Reply, value: &Value, resp3: bool, depth: usize) -> Outcome {
    match value {
        Value::String(text) => reply.long_bulk(&text.as_bytes())?,
        Value::Integer(number) => reply.integer(*number),
        // What does not fit comes out as C's conversion leaves it on x86-64.
        Value::Number(number) if number.abs() < i64::MAX as f64 => reply.integer(*number as i64),
        Value::Number(_) => reply.integer(i64::MIN),
        Value::Boolean(truth) if resp3 => reply.boolean(*truth),
        Value::Boolean(true) => reply.bit(true),
        Value::Table(_) if depth == DEEPEST => {
            return Err(Failure::fixed("ERR reached lua stack limit"));
        }
        Value::Table(table) => add_table(reply, table, resp3, depth + 1)?,
        _ => reply.null(),
    }
    Ok(reply.relieve()?)
}

fn add_table(reply: &mut Reply, table: &Table, resp3: bool, depth: usize) -> Outcome {
    let text = |table: &Table, name| match table.raw_get(name) {
        Ok(Value::String(text)) => Some(text.to_string_lossy()),
        _ => None,
    };
    let field = |name| table.raw_get::<Value>(name);
    let (start, mut count) = (reply.mark(), 0);
    let mut add_item = |reply: &mut Reply, item: Value| {
        count += 1;
        add(reply, &item, resp3, depth)
    };
    if let Some(message) = text(table, "err") {
        reply.error(&message);
    } else if let Some(status) = text(table, "ok") {
        reply.status(&status.replace(char::is_control, " "));
    } else if let number @ (Value::Integer(_) | Value::Number(_)) = field("double")? {
        let float = number
            .as_f64()
            .or(number.as_i64().map(|whole| whole as f64));
        reply.number_as_text(b',', &spell(float.unwrap_or_default()));
    } else if let Some(digits) = text(table, "big_number") {
        reply.number_as_text(b'(', &digits.replace(char::is_control, " "));
    } else if let Value::Table(verbatim) = field("verbatim_string")?
        && let Some(string) = text(&verbatim, "string")
    {
        reply.text(&string);
    } else if let Value::Table(map) = field("map")? {
        for pair in map.pairs() {
            let (key, value) = pair?;
            add_item(reply, key).and_then(|()| add_item(reply, value))?;
        }
        reply.insert_at(start, |reply| reply.map(count / 2));
    } else if let Value::Table(set) = field("set")? {
        (set.pairs::<Value, Value>()).try_for_each(|pair| add_item(reply, pair?.0))?;
        reply.insert_at(start, |reply| reply.set(count));
    } else {
        (table.sequence_values()).try_for_each(|item| add_item(reply, item?))?;
        reply.insert_at(start, |reply| reply.array(count));
    }
    Ok(())
}
