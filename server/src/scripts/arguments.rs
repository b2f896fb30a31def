//! The arguments of `redis.call`, read where they lie on Lua's stack, and those of a script.
//!
//! mlua's own values register each string and release it again, which takes longer than a `SETBIT`.

use std::ffi::c_int;

use mlua::state::RawLua;
use mlua::{FromLuaMulti, Lua, MultiValue, Table, ffi};

use crate::protocol::Args;

/// It is only valid in the callback that it is given to, and until that calls into Lua.
pub struct Arguments {
    state: *mut ffi::lua_State,
    count: c_int,
}

pub enum Argument<'a> {
    Text(&'a [u8]),
    Number(f64),
    Other,
}

impl FromLuaMulti for Arguments {
    fn from_lua_multi(_: MultiValue, _: &Lua) -> mlua::Result<Self> {
        Err(mlua::Error::runtime("arguments are read from the stack"))
    }

    #[expect(unsafe_code, reason = "mlua declares it so")]
    unsafe fn from_stack_multi(count: c_int, lua: &RawLua) -> mlua::Result<Self> {
        let state = lua.state();
        Ok(Self { state, count })
    }
}

impl Arguments {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = Argument<'_>> {
        (-self.count..0).map(|index| self.at(index))
    }

    #[expect(unsafe_code, reason = "mlua has no safe way to borrow from the stack")]
    fn at(&self, index: c_int) -> Argument<'_> {
        // SAFETY: The callback's arguments are the top `count` values of this stack, which keeps
        // their strings alive. On a value of its own type, neither call allocates or raises an error.
        unsafe {
            match ffi::lua_type(self.state, index) {
                ffi::LUA_TNUMBER => Argument::Number(ffi::lua_tonumber(self.state, index)),
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let start = ffi::lua_tolstring(self.state, index, &mut len);
                    Argument::Text(std::slice::from_raw_parts(start.cast(), len))
                }
                _ => Argument::Other,
            }
        }
    }
}

/// A table of the words at `places`.
#[expect(unsafe_code, reason = "mlua's safe way takes twice as long")]
pub fn table_of(lua: &Lua, words: Args, places: std::ops::Range<usize>) -> mlua::Result<Table> {
    // SAFETY: The closure takes two of the three slots that `exec_raw` reserves, and leaves only the
    // table. A lack of memory jumps out of it, past nothing that has a destructor.
    unsafe {
        lua.exec_raw((), |state| {
            ffi::lua_createtable(state, places.len() as c_int, 0);
            for (index, place) in (1..).zip(places) {
                ffi::lua_pushlstring(state, words[place].as_ptr().cast(), words[place].len());
                ffi::lua_rawseti(state, -2, index);
            }
        })
    }
}
