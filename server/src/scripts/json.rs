//! The `cjson` library. A Lua string is any bytes, which rules out the usual JSON crates.

use mlua::{Error, Lua, LuaString, Result, Table, Value};

const DEEPEST: usize = 1000;
/// A table with an index above this is written as an array only if it is at least half full.
const SHORT_ARRAY: usize = 10;
/// The bytes that have an escape of their own, and the letter of each.
const ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (0x08, b'b'),
    (0x0c, b'f'),
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
];

/// The running script's limit of memory, which also bounds the text being built for it.
pub struct Limit(pub usize);

pub fn library(lua: &Lua) -> Result<Table> {
    let encode = |lua: &Lua, value: Value| {
        let limit = lua
            .app_data_ref()
            .map_or(0, |limit: mlua::AppDataRef<Limit>| limit.0);
        let mut encoder = Encoder {
            lua,
            limit,
            out: Vec::new(),
        };
        encoder.value(&value, 0)?;
        lua.create_string(encoder.out)
    };
    let decode = |lua: &Lua, text: LuaString| {
        let text = text.as_bytes();
        let mut decoder = Decoder {
            lua,
            text: &text,
            at: 0,
        };
        let value = decoder.value(0)?;
        match decoder.peek() {
            None => Ok(value),
            Some(_) => Err(decoder.expected("the end")),
        }
    };
    let library = lua.create_table()?;
    library.set("encode", lua.create_function(encode)?)?;
    library.set("decode", lua.create_function(decode)?)?;
    library.set("null", Value::NULL)?;
    Ok(library)
}

struct Encoder<'a> {
    lua: &'a Lua,
    limit: usize,
    out: Vec<u8>,
}

fn unwritable(kind: &str, reason: &str) -> Error {
    Error::runtime(format!("Cannot serialise {kind}: {reason}"))
}

impl Encoder<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        match value {
            Value::Nil => self.out.extend(b"null"),
            _ if value.is_null() => self.out.extend(b"null"),
            Value::Boolean(truth) => self.out.extend(truth.to_string().bytes()),
            Value::Number(number) if !number.is_finite() => {
                return Err(unwritable("number", "must not be NaN or Inf"));
            }
            Value::Integer(_) | Value::Number(_) => self.out.extend(&*self.text(value)?.as_bytes()),
            Value::String(text) => self.string(&text.as_bytes())?,
            Value::Table(_) if depth == DEEPEST => {
                return Err(unwritable("table", "excessive nesting"));
            }
            Value::Table(table) => self.table(table, depth + 1)?,
            other => return Err(unwritable(other.type_name(), "type not supported")),
        }
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        match self.out.len() > self.limit {
            true => Err(Error::MemoryError("the JSON text is too long".into())),
            false => Ok(()),
        }
    }

    /// A string, or a number as Lua spells it.
    fn text(&self, value: &Value) -> Result<LuaString> {
        let text = self.lua.coerce_string(value.clone())?;
        text.ok_or_else(|| unwritable(value.type_name(), "table key must be a number or string"))
    }

    fn string(&mut self, text: &[u8]) -> Result<()> {
        self.out.push(b'"');
        for byte in text {
            match ESCAPES.iter().find(|(escaped, _)| escaped == byte) {
                Some((_, letter)) => self.out.extend([b'\\', *letter]),
                None if byte.is_ascii_control() => {
                    self.out.extend(format!("\\u{byte:04x}").bytes())
                }
                None => self.out.push(*byte),
            }
            self.check_size()?;
        }
        self.out.push(b'"');
        Ok(())
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        let closing = if let Some(len) = array_len(table)? {
            self.out.push(b'[');
            for index in 1..=len {
                self.value(&table.raw_get(index)?, depth)?;
                self.out.push(b',');
            }
            b']'
        } else {
            self.out.push(b'{');
            for pair in table.pairs::<Value, Value>() {
                let (key, value) = pair?;
                self.string(&self.text(&key)?.as_bytes())?;
                self.out.push(b':');
                self.value(&value, depth)?;
                self.out.push(b',');
            }
            b'}'
        };
        self.out.pop_if(|last| *last == b',');
        self.out.push(closing);
        Ok(())
    }
}

/// `None` for a table that is written as an object, as an empty one is.
fn array_len(table: &Table) -> Result<Option<usize>> {
    let (mut highest, mut items) = (0, 0);
    for pair in table.pairs::<Value, Value>() {
        let Some(index @ 1..) = pair?.0.as_usize() else {
            return Ok(None);
        };
        (highest, items) = (highest.max(index), items + 1);
    }
    if highest > SHORT_ARRAY.max(2 * items) {
        return Err(unwritable("table", "excessively sparse array"));
    }
    Ok((items > 0).then_some(highest))
}

struct Decoder<'a> {
    lua: &'a Lua,
    text: &'a [u8],
    at: usize,
}

impl Decoder<'_> {
    fn expected(&self, what: &str) -> Error {
        let place = self.at + 1;
        Error::runtime(format!(
            "Expected {what} but found invalid token at character {place}"
        ))
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        self.at = self.text.len() - self.text[self.at..].trim_ascii_start().len();
        self.text.get(self.at).copied()
    }

    fn takes(&mut self, word: &str) -> bool {
        self.peek();
        let found = self.text[self.at..].starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        match self.peek() {
            Some(b'"') => self.string().map(Value::String),
            Some(b'[' | b'{') if depth == DEEPEST => Err(self.expected("less nesting")),
            Some(opening @ (b'[' | b'{')) => {
                self.table(opening == b'[', depth + 1).map(Value::Table)
            }
            _ if self.takes("null") => Ok(Value::NULL),
            _ if self.takes("true") => Ok(Value::Boolean(true)),
            _ if self.takes("false") => Ok(Value::Boolean(false)),
            _ => {
                let rest = &self.text[self.at..];
                let in_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
                let digits = &rest[..rest.iter().take_while(in_number).count()];
                let number = String::from_utf8_lossy(digits).parse();
                let number = number.map_err(|_| self.expected("value"))?;
                self.at += digits.len();
                Ok(Value::Number(number))
            }
        }
    }

    fn table(&mut self, is_array: bool, depth: usize) -> Result<Table> {
        let (table, closing) = (self.lua.create_table()?, if is_array { "]" } else { "}" });
        self.at += 1;
        let mut items = 0;
        while !self.takes(closing) {
            if items > 0 && !self.takes(",") {
                return Err(self.expected("comma or end"));
            }
            items += 1;
            let key = match is_array {
                true => Value::Integer(items),
                false => Value::String(self.string()?),
            };
            if !is_array && !self.takes(":") {
                return Err(self.expected("colon"));
            }
            table.raw_set(key, self.value(depth)?)?;
        }
        Ok(table)
    }

    fn string(&mut self) -> Result<LuaString> {
        if !self.takes("\"") {
            return Err(self.expected("string"));
        }
        let mut out = Vec::new();
        loop {
            match self.text[self.at..] {
                [] | [b'\\'] => return Err(self.expected("end of string")),
                [b'"', ..] => {
                    self.at += 1;
                    return self.lua.create_string(out);
                }
                [b'\\', b'u', ..] => {
                    let units = std::iter::from_fn(|| self.code_unit());
                    let text: Option<String> =
                        char::decode_utf16(units).map(|unit| unit.ok()).collect();
                    let text = text.filter(|text| !text.is_empty());
                    out.extend(text.ok_or_else(|| self.expected("unicode escape"))?.bytes());
                }
                [b'\\', letter, ..] => {
                    let escape = ESCAPES.iter().find(|(_, known)| *known == letter);
                    out.push(escape.ok_or_else(|| self.expected("escape"))?.0);
                    self.at += 2;
                }
                [byte, ..] => {
                    out.push(byte);
                    self.at += 1;
                }
            }
        }
    }

    /// Takes a `\uXXXX`, if one comes next.
    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.text[self.at..].strip_prefix(b"\\u")?.get(..4)?;
        let digit =
            |unit: u16, digit: &u8| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16);
        let unit = digits.iter().try_fold(0, digit)?;
        self.at += 6;
        Some(unit)
    }
}
