//! The functions of Lua's own library that Redis has replaced: `unpack`, `math.random` and
//! `math.randomseed`.
//!
//! They use Lua's C interface, so that their errors read as Lua's do. An error jumps out of a
//! function, so none of them holds anything with a destructor.

#![expect(unsafe_code, reason = "Lua calls these as C functions")]

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mlua::ffi::{self, lua_State};
use mlua::{Lua, Table};

/// The 48 bits of POSIX's `rand48` generator, which Redis uses on every platform. As in Redis, a
/// process has one, and a seed lasts until the next.
static RANDOM_STATE: AtomicU64 = AtomicU64::new(UNSEEDED);
const UNSEEDED: u64 = u64::MAX;

/// Puts the functions in place of Lua's.
pub fn install(lua: &Lua) -> mlua::Result<()> {
    let (globals, math): (_, Table) = (lua.globals(), lua.globals().get("math")?);
    // SAFETY: Each function keeps to the rules of Lua's stack, as its own comment says.
    unsafe {
        globals.set("unpack", lua.create_c_function(unpack)?)?;
        math.set("random", lua.create_c_function(random)?)?;
        math.set("randomseed", lua.create_c_function(randomseed)?)
    }
}

/// Lua 5.1 counts the results in an `int`. `unpack({}, 0, 2147483647)` overflows that, and then
/// writes past the stack.
unsafe extern "C-unwind" fn unpack(state: *mut lua_State) -> c_int {
    // SAFETY: The first argument is checked to be a table, and the stack is grown before the pushes.
    unsafe {
        ffi::luaL_checktype(state, 1, ffi::LUA_TTABLE);
        let first = int_or(state, 2, 1);
        let last = int_or(state, 3, ffi::lua_objlen(state, 1) as c_int);
        let count = (i64::from(last) - i64::from(first) + 1).max(0);
        match c_int::try_from(count) {
            Ok(count) if ffi::lua_checkstack(state, count) != 0 => {
                (first..=last).for_each(|index| ffi::lua_rawgeti_(state, 1, index));
                count
            }
            _ => fail(state, c"too many results to unpack"),
        }
    }
}

unsafe extern "C-unwind" fn random(state: *mut lua_State) -> c_int {
    let fraction = next_fraction();
    // SAFETY: A C function has room for the one value that this pushes.
    unsafe {
        let arguments = ffi::lua_gettop(state);
        let (low, high) = match arguments {
            0 => {
                ffi::lua_pushnumber(state, fraction);
                return 1;
            }
            1 => (1, int(state, 1)),
            2 => (int(state, 1), int(state, 2)),
            _ => return fail(state, c"wrong number of arguments"),
        };
        if low > high {
            return ffi::luaL_argerror(state, arguments, c"interval is empty".as_ptr());
        }
        let (low, high) = (f64::from(low), f64::from(high));
        ffi::lua_pushnumber(state, (fraction * (high - low + 1.0)).floor() + low);
    }
    1
}

unsafe extern "C-unwind" fn randomseed(state: *mut lua_State) -> c_int {
    // SAFETY: Lua has called this function with `state`.
    let seed = unsafe { int(state, 1) };
    RANDOM_STATE.store(u64::from(seed as u32) << 16 | 0x330e, Relaxed);
    0
}

/// A number from 0 up to, but not including, 1.
fn next_fraction() -> f64 {
    const LARGEST: u64 = i32::MAX as u64;
    let last = match RANDOM_STATE.load(Relaxed) {
        UNSEEDED => fastrand::u64(..),
        seeded => seeded,
    };
    let next = last.wrapping_mul(0x5_deec_e66d).wrapping_add(11) & ((1 << 48) - 1);
    RANDOM_STATE.store(next, Relaxed);
    ((next >> 17) % LARGEST) as f64 / LARGEST as f64
}

/// An argument as Lua's `luaL_checkint` reads it: the low 32 bits of its whole part.
unsafe fn int(state: *mut lua_State, index: c_int) -> c_int {
    // SAFETY: The caller is a C function that Lua has called with `state`.
    unsafe { ffi::luaL_checknumber(state, index) as i64 as c_int }
}

unsafe fn int_or(state: *mut lua_State, index: c_int, default: c_int) -> c_int {
    // SAFETY: As for `int`.
    unsafe {
        match ffi::lua_isnoneornil(state, index) {
            0 => int(state, index),
            _ => default,
        }
    }
}

unsafe fn fail(state: *mut lua_State, message: &CStr) -> c_int {
    // SAFETY: As for `int`. No message has a `%` in it.
    unsafe { ffi::luaL_error(state, message.as_ptr()) }
}
