//! The part of SQLite's C interface that is used here, as `sqlite3ext.h` lays it out.
//!
//! An extension links no SQLite. Its host hands it a table of functions, to which later versions
//! only add.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

pub const OK: c_int = 0;
/// As `OK`, and the library is never unloaded. Its threads may outlive the connection.
pub const OK_LOAD_PERMANENTLY: c_int = 256;
pub const ROW: c_int = 100;
pub const DONE: c_int = 101;

pub const INTEGER: c_int = 1;
pub const FLOAT: c_int = 2;
pub const BLOB: c_int = 4;
pub const NULL: c_int = 5;

pub const UTF8: c_int = 1;
/// It may be used in triggers and views, even those of a file that is not trusted.
pub const INNOCUOUS_FUNCTION: c_int = 0x20_0000;
pub const TABLE_SUPPORTS_CONSTRAINTS: c_int = 1;
pub const TABLE_IS_INNOCUOUS: c_int = 2;
/// In place of a destructor, this makes SQLite copy the bytes.
pub const COPY: isize = -1;

/// Declares pointers to types whose insides only SQLite knows.
macro_rules! opaque {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name(pub *mut c_void);
    )*};
}
opaque!(Db Statement Value Context);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Api(*const *const c_void);

/// Declares a method for each function, given its place in the table.
macro_rules! functions {
    ($($place:literal $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(clippy::too_many_arguments, reason = "they are SQLite's")]
        impl Api {$(
            pub unsafe fn $name(self, $($argument: $kind),*) $(-> $result)? {
                type Function = unsafe extern "C" fn($($kind),*) $(-> $result)?;
                // SAFETY: The table has this function at this place, in every version that is
                // accepted. The caller keeps to the function's own rules.
                unsafe { self.0.add($place).cast::<Function>().read()($($argument),*) }
            }
        )*}
    };
}

type Text = *const c_char;
type Destructor = Option<unsafe extern "C" fn(*mut c_void)>;
pub type Callback = unsafe extern "C" fn(Context, c_int, *const Value);

functions! {
    5 bind_int64(statement: Statement, index: c_int, value: i64) -> c_int;
    19 column_blob(statement: Statement, column: c_int) -> *const u8;
    20 column_bytes(statement: Statement, column: c_int) -> c_int;
    29 column_int64(statement: Statement, column: c_int) -> i64;
    50 declare_vtab(db: Db, sql: Text) -> c_int;
    53 errmsg(db: Db) -> Text;
    57 finalize(statement: Statement) -> c_int;
    58 free(memory: *mut c_void);
    65 last_insert_rowid(db: Db) -> i64;
    67 libversion_number() -> c_int;
    77 reset(statement: Statement) -> c_int;
    80 result_error(context: Context, message: *const u8, len: c_int);
    83 result_int64(context: Context, value: i64);
    94 step(statement: Statement) -> c_int;
    101 user_data(context: Context) -> *mut c_void;
    102 value_blob(value: Value) -> *const u8;
    103 value_bytes(value: Value) -> c_int;
    105 value_double(value: Value) -> f64;
    107 value_int64(value: Value) -> i64;
    108 value_numeric_type(value: Value) -> c_int;
    109 value_text(value: Value) -> *const u8;
    113 value_type(value: Value) -> c_int;
    116 prepare_v2(db: Db, sql: *const u8, len: c_int, statement: *mut Statement, tail: *mut Text) -> c_int;
    118 clear_bindings(statement: Statement) -> c_int;
    119 create_module_v2(db: Db, name: Text, module: *const Module, data: *mut c_void, destroy: Destructor) -> c_int;
    146 result_error_code(context: Context, code: c_int);
    162 create_function_v2(db: Db, name: Text, arguments: c_int, flags: c_int, data: *mut c_void, call: Callback, step: usize, finish: usize, destroy: Destructor) -> c_int;
    180 db_filename(db: Db, schema: Text) -> Text;
    193 bind_blob64(statement: Statement, index: c_int, bytes: *const u8, len: u64, destroy: isize) -> c_int;
    194 bind_text64(statement: Statement, index: c_int, bytes: *const u8, len: u64, destroy: isize, encoding: u8) -> c_int;
    197 malloc64(len: u64) -> *mut c_char;
    201 result_blob64(context: Context, bytes: *const u8, len: u64, destroy: isize);
    202 result_text64(context: Context, bytes: *const u8, len: u64, destroy: isize, encoding: u8);
    216 set_last_insert_rowid(db: Db, id: i64);
    219 bind_pointer(statement: Statement, index: c_int, pointer: *const c_void, kind: Text, destroy: Destructor) -> c_int;
    221 value_pointer(value: Value, kind: Text) -> *const c_void;
    224 vtab_collation(info: *mut IndexInfo, constraint: c_int) -> Text;
}

/// An SQL function is called with nothing that leads to the table but this.
static OF_PROCESS: AtomicPtr<*const c_void> = AtomicPtr::new(std::ptr::null_mut());

impl Api {
    /// Makes this the table of the process. Returns `false` if another copy of SQLite came first.
    pub fn adopt(self) -> bool {
        let first = OF_PROCESS.compare_exchange(std::ptr::null_mut(), self.0.cast_mut(), SeqCst, SeqCst);
        first.is_ok() || first == Err(self.0.cast_mut())
    }

    pub fn of_process() -> Self {
        Self(OF_PROCESS.load(SeqCst))
    }

    pub unsafe fn vtab_config(self, db: Db, option: c_int) -> c_int {
        type Function = unsafe extern "C" fn(Db, c_int, ...) -> c_int;
        // SAFETY: As for the other functions. An option that takes no value ignores this one.
        unsafe { self.0.add(177).cast::<Function>().read()(db, option, 1 as c_int) }
    }
}

#[repr(C)]
pub struct Table {
    pub module: *const Module,
    pub references: c_int,
    pub error: *mut c_char,
}

#[repr(C)]
pub struct Cursor {
    pub table: *mut Table,
}

pub type Connect = unsafe extern "C" fn(Db, *mut c_void, c_int, *const Text, *mut *mut Table, *mut *mut c_char) -> c_int;
type OnTable = unsafe extern "C" fn(*mut Table) -> c_int;
type OnSavepoint = unsafe extern "C" fn(*mut Table, c_int) -> c_int;
type OnCursor = unsafe extern "C" fn(*mut Cursor) -> c_int;

/// Version 3 of `sqlite3_module`.
#[repr(C)]
pub struct Module {
    pub version: c_int,
    pub create: Option<Connect>,
    pub connect: Connect,
    pub best_index: unsafe extern "C" fn(*mut Table, *mut IndexInfo) -> c_int,
    pub disconnect: OnTable,
    pub destroy: Option<OnTable>,
    pub open: unsafe extern "C" fn(*mut Table, *mut *mut Cursor) -> c_int,
    pub close: OnCursor,
    pub filter: unsafe extern "C" fn(*mut Cursor, c_int, Text, c_int, *const Value) -> c_int,
    pub next: OnCursor,
    pub eof: OnCursor,
    pub column: unsafe extern "C" fn(*mut Cursor, Context, c_int) -> c_int,
    pub row_id: unsafe extern "C" fn(*mut Cursor, *mut i64) -> c_int,
    pub update: Option<unsafe extern "C" fn(*mut Table, c_int, *const Value, *mut i64) -> c_int>,
    pub begin: Option<OnTable>,
    pub sync: Option<OnTable>,
    pub commit: Option<OnTable>,
    pub rollback: Option<OnTable>,
    pub find_function: usize,
    pub rename: Option<unsafe extern "C" fn(*mut Table, Text) -> c_int>,
    pub savepoint: Option<OnSavepoint>,
    pub release: Option<OnSavepoint>,
    pub rollback_to: Option<OnSavepoint>,
    pub shadow_name: Option<unsafe extern "C" fn(Text) -> c_int>,
}

/// The start of `sqlite3_index_info`.
#[repr(C)]
pub struct IndexInfo {
    pub constraint_count: c_int,
    pub constraints: *const Constraint,
    pub order_count: c_int,
    pub order: *const Order,
    pub usage: *mut Usage,
    pub plan_number: c_int,
    pub plan: *mut c_char,
    pub frees_plan: c_int,
    pub keeps_order: c_int,
    pub cost: f64,
    pub rows: i64,
}

#[repr(C)]
pub struct Constraint {
    pub column: c_int,
    pub operator: u8,
    pub is_usable: u8,
    _internal: c_int,
}

#[repr(C)]
pub struct Order {
    pub column: c_int,
    pub is_descending: u8,
}

#[repr(C)]
pub struct Usage {
    pub argument: c_int,
    pub omits_check: u8,
}
