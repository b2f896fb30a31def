//! The `bit` library: operations on 32 bits, with signed results, as in LuaBitOp.

use mlua::{Lua, Table, Variadic};

/// The low 32 bits of the nearest whole number, for numbers within ±2^51.
fn bits(number: f64) -> u32 {
    // In this sum the fraction is rounded off, and the number is left in the lowest bits.
    (number + (3u64 << 51) as f64).to_bits() as u32
}

pub fn library(lua: &Lua) -> mlua::Result<Table> {
    type Unary = fn(u32) -> u32;
    type Binary = fn(u32, u32) -> u32;
    let unary: [(_, Unary); 3] = [
        ("tobit", |x| x),
        ("bnot", |x| !x),
        ("bswap", u32::swap_bytes),
    ];
    let folds: [(_, Binary); 3] = [
        ("band", |x, y| x & y),
        ("bor", |x, y| x | y),
        ("bxor", |x, y| x ^ y),
    ];
    let shifts: [(_, Binary); 5] = [
        ("lshift", u32::wrapping_shl),
        ("rshift", u32::wrapping_shr),
        ("arshift", |x, by| (x as i32).wrapping_shr(by) as u32),
        ("rol", u32::rotate_left),
        ("ror", u32::rotate_right),
    ];

    let library = lua.create_table()?;
    for (name, apply) in unary {
        let function = move |_: &Lua, x| Ok(apply(bits(x)) as i32);
        library.set(name, lua.create_function(function)?)?;
    }
    for (name, apply) in folds {
        let function = move |_: &Lua, (x, others): (f64, Variadic<f64>)| {
            Ok(others.into_iter().map(bits).fold(bits(x), apply) as i32)
        };
        library.set(name, lua.create_function(function)?)?;
    }
    for (name, apply) in shifts {
        let function = move |_: &Lua, (x, by)| Ok(apply(bits(x), bits(by)) as i32);
        library.set(name, lua.create_function(function)?)?;
    }
    library.set("tohex", lua.create_function(to_hex)?)?;
    Ok(library)
}

/// A negative number of digits asks for capitals.
fn to_hex(_: &Lua, (x, digits): (f64, Option<f64>)) -> mlua::Result<String> {
    let digits = digits.map_or(8, |digits| bits(digits) as i32);
    let hex = format!("{:08x}", bits(x)).split_off(8 - digits.unsigned_abs().min(8) as usize);
    Ok(if digits < 0 { hex.to_uppercase() } else { hex })
}
