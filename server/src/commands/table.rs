//! Every command that is served.

use bitshelf::View;

use super::command::Handler::{Exec, Family, Local, Read, ReadRun, Store, Write, WriteRun};
use super::command::InMulti::{Refused, Runs};
use super::command::{Command, Handler, KeyPositions};
#[cfg(feature = "lua")]
use super::scripts;
use super::{
    admin, bit_run, bit_search, bitfield, client, conditional, counters, dump, events, expiry,
    forget, handshake, hash_scan, hashes, info, introspection, key_runs, keys, lookups, multi,
    replication, scan, settings, shelf, slowlog, store, strings, value, values,
};
use crate::protocol::Args;
use crate::session::Session;

const NO_KEY: KeyPositions = KeyPositions(0, 0, 0);
const KEY: KeyPositions = KeyPositions(1, 1, 1);
const TWO_KEYS: KeyPositions = KeyPositions(1, 2, 1);
const KEYS: KeyPositions = KeyPositions(1, -1, 1);
const PAIRS: KeyPositions = KeyPositions(1, -1, 2);

const fn on(name: &'static str, arity: i32, keys: KeyPositions, handler: Handler) -> Command {
    Command::new(name, arity, keys, handler)
}

pub const BITFIELD_RO: Command = on("bitfield_ro", -2, KEY, Read(bitfield::bitfield_ro));

#[rustfmt::skip]
pub static COMMANDS: &[Command] = &[
    on("setbit", 4, KEY, WriteRun(bit_run::setbit)),
    on("getbit", 3, KEY, ReadRun(lookups::getbit)),
    on("bitcount", -2, KEY, Read(bit_search::bitcount)).long_if(counts_a_large_range),
    on("bitpos", -3, KEY, Read(bit_search::bitpos)).long_if(key_is_large),
    on("bitfield", -2, KEY, Write(bitfield::bitfield)),
    BITFIELD_RO,
    on("bitop", -4, KeyPositions(2, -1, 1), Store(store::bitop)).long_if(sources_are_large),

    on("get", 2, KEY, ReadRun(lookups::get)).long_if(key_is_large),
    on("mget", -2, KEYS, Read(strings::mget)).uncounted().long_if(keys_are_large),
    on("getrange", 4, KEY, Read(strings::getrange)).long_if(key_is_large),
    on("substr", 4, KEY, Read(strings::getrange)).long_if(key_is_large),
    on("strlen", 2, KEY, Read(strings::strlen)),
    on("digest", 2, KEY, Read(conditional::digest)).long_if(key_is_large),
    on("set", -3, KEY, WriteRun(key_runs::set)),
    on("setex", 4, KEY, Write(strings::setex)),
    on("psetex", 4, KEY, Write(strings::setex)),
    on("setnx", 3, KEY, Write(strings::msetnx)),
    on("mset", -3, PAIRS, Write(strings::mset)),
    on("msetnx", -3, PAIRS, Write(strings::msetnx)),
    on("getset", 3, KEY, Write(strings::getset)),
    on("getdel", 2, KEY, Write(strings::getdel)),
    on("getex", -2, KEY, Write(conditional::getex)),
    on("delex", -2, KEY, Write(conditional::delex)),
    on("setrange", 4, KEY, Write(strings::setrange)),
    on("append", 3, KEY, Write(strings::append)),
    on("incr", 2, KEY, Write(counters::incr)),
    on("incrby", 3, KEY, Write(counters::incr)),
    on("decr", 2, KEY, Write(counters::decr)),
    on("decrby", 3, KEY, Write(counters::decr)),
    on("incrbyfloat", 3, KEY, Write(counters::incrbyfloat)),

    on("hget", 3, KEY, ReadRun(hashes::hget)),
    on("hexists", 3, KEY, ReadRun(hashes::hget)),
    on("hstrlen", 3, KEY, ReadRun(hashes::hget)),
    on("hmget", -3, KEY, Read(hashes::hmget)).long_if(has_many_words),
    on("hlen", 2, KEY, Read(hashes::hlen)),
    on("hset", -4, KEY, WriteRun(hashes::hset)),
    on("hmset", -4, KEY, WriteRun(hashes::hset)),
    on("hsetnx", 4, KEY, Write(hashes::hsetnx)),
    on("hdel", -3, KEY, Write(hashes::hdel)),
    on("hgetdel", -5, KEY, Write(hashes::hgetdel)),
    on("hincrby", 4, KEY, Write(hashes::hincrby)),
    on("hincrbyfloat", 4, KEY, Write(hashes::hincrbyfloat)),
    on("hgetall", 2, KEY, Read(hash_scan::hgetall)).long_if(key_is_large),
    on("hkeys", 2, KEY, Read(hash_scan::hgetall)).long_if(key_is_large),
    on("hvals", 2, KEY, Read(hash_scan::hgetall)).long_if(key_is_large),
    on("hscan", -3, KEY, Read(hash_scan::hscan)).long_if(key_is_large),
    on("hrandfield", -2, KEY, Read(hash_scan::hrandfield)).long(),

    on("del", -2, KEYS, WriteRun(key_runs::del)),
    on("unlink", -2, KEYS, WriteRun(key_runs::del)),
    on("exists", -2, KEYS, ReadRun(lookups::exists)),
    on("touch", -2, KEYS, Read(keys::exists)).uncounted(),
    on("type", 2, KEY, Read(keys::type_of)),
    on("rename", 3, TWO_KEYS, Write(keys::rename)),
    on("renamenx", 3, TWO_KEYS, Write(keys::rename)),
    on("copy", -3, TWO_KEYS, Write(keys::copy)),
    on("move", 3, KEY, Write(keys::move_to_database)),
    on("dump", 2, KEY, Read(dump::dump)).long_if(key_is_large),
    on("restore", -4, KEY, Write(dump::restore)),
    on("flushdb", -1, NO_KEY, Write(keys::flush)),
    on("flushall", -1, NO_KEY, Write(keys::flush)),
    on("keys", 2, NO_KEY, Read(scan::keys)).long(),
    on("scan", -2, NO_KEY, Read(scan::scan)).long(),
    on("dbsize", 1, NO_KEY, Read(scan::dbsize)).long(),
    on("randomkey", 1, NO_KEY, Read(scan::randomkey)).long(),
    on("memory", -2, NO_KEY, Family(&[
        on("memory|usage", -3, KeyPositions(2, 2, 1), Read(keys::memory_usage)).uncounted().long(),
        on("memory|help", 2, NO_KEY, Local(introspection::help)),
    ])),

    on("expire", -3, KEY, Write(expiry::expire)),
    on("pexpire", -3, KEY, Write(expiry::expire)),
    on("expireat", -3, KEY, Write(expiry::expire)),
    on("pexpireat", -3, KEY, Write(expiry::expire)),
    on("persist", 2, KEY, Write(expiry::persist)),
    on("ttl", 2, KEY, Read(expiry::ttl)),
    on("pttl", 2, KEY, Read(expiry::ttl)),
    on("expiretime", 2, KEY, Read(expiry::ttl)),
    on("pexpiretime", 2, KEY, Read(expiry::ttl)),

    on("multi", 1, NO_KEY, Local(multi::multi)).in_multi(Runs),
    on("exec", 1, NO_KEY, Exec).in_multi(Runs).private(),
    on("discard", 1, NO_KEY, Local(multi::discard)).in_multi(Runs),
    on("watch", -2, KEYS, Read(multi::watch)).uncounted().in_multi(Runs).in_scripts(false),
    on("unwatch", 1, NO_KEY, Local(multi::unwatch)),

    on("shelf.count", 2, NO_KEY, Read(shelf::count)).long(),
    on("shelf.list", -2, NO_KEY, Read(shelf::list)).long(),
    on("shelf.store", 3, KEY, Store(store::shelf_store)).long(),
    on("shelf.setbits", -4, KEY, Write(shelf::setbits)),
    on("shelf.getbits", -3, KEY, Read(shelf::getbits)).long_if(has_many_words),
    on("shelf.setids", -3, KEY, Write(shelf::setids)),
    on("shelf.counters", -6, KEY, Write(bitfield::counters)),
    on("shelf.values", -2, NO_KEY, Family(values::COMMANDS)),
    on("shelf.track", -3, NO_KEY, WriteRun(events::track)),
    on("shelf.alias", -3, NO_KEY, Write(events::alias)).moves_users(events::aliased_ids),
    on("shelf.forget", -2, NO_KEY, Write(forget::forget)).moves_users(forget::forgotten_ids).private(),
    on("shelf.declare", -2, KEY, Write(events::declare)),
    on("shelf.calendar", -3, NO_KEY, Read(events::calendar)).long(),
    on("shelf.streaks", -3, NO_KEY, Read(events::streaks)).long(),
    on("shelf.ship", 2, NO_KEY, Local(crate::standby::ship)).long().in_multi(Refused).private(),
    on("shelf.ack", 3, NO_KEY, Local(crate::standby::acknowledge)).long().in_multi(Refused).private(),
    on("shelf.offsets", -2, NO_KEY, Read(shelf::offsets_of)).long_if(has_many_words),
    on("shelf.ids", -2, NO_KEY, Read(shelf::ids_of)).long_if(has_many_words),

    on("role", 1, NO_KEY, Read(replication::role)).in_scripts(false),
    on("replicaof", 3, NO_KEY, Local(replication::replicaof)).in_multi(Refused).ends_batch(),
    on("slaveof", 3, NO_KEY, Local(replication::replicaof)).in_multi(Refused).ends_batch(),
    on("wait", 3, NO_KEY, Local(replication::wait)).once(replication::is_wait_over),
    on("waitaof", 4, NO_KEY, Local(replication::wait)).once(replication::is_wait_over),
    on("readonly", 1, NO_KEY, Local(handshake::readonly)),
    on("readwrite", 1, NO_KEY, Local(handshake::readonly)),

    on("hello", -1, NO_KEY, Local(handshake::hello)).before_auth().private(),
    on("auth", -2, NO_KEY, Local(handshake::auth)).before_auth().private(),
    on("quit", -1, NO_KEY, Local(handshake::quit)).before_auth().in_multi(Runs),
    on("reset", 1, NO_KEY, Local(handshake::reset)).before_auth().in_multi(Runs),
    on("ping", -1, NO_KEY, Local(handshake::ping)).in_scripts(true),
    on("echo", 2, NO_KEY, Local(handshake::echo)).in_scripts(true),
    on("select", 2, NO_KEY, Local(handshake::select)).in_scripts(true),
    on("client", -2, NO_KEY, Family(&[
        on("client|id", 2, NO_KEY, Local(client::id)),
        on("client|getname", 2, NO_KEY, Local(client::getname)),
        on("client|setname", 3, NO_KEY, Local(client::setname)),
        on("client|setinfo", 4, NO_KEY, Local(client::setinfo)),
        on("client|info", 2, NO_KEY, Local(client::info)),
        on("client|list", -2, NO_KEY, Local(client::list)).long(),
        on("client|kill", -3, NO_KEY, Local(client::kill)),
        on("client|no-evict", 3, NO_KEY, Local(client::exempt)),
        on("client|no-touch", 3, NO_KEY, Local(client::exempt)),
        on("client|help", 2, NO_KEY, Local(introspection::help)),
    ])),
    on("command", -1, NO_KEY, Family(&[
        on("command|count", 2, NO_KEY, Local(introspection::count)),
        on("command|list", 2, NO_KEY, Local(introspection::list)),
        on("command|info", -2, NO_KEY, Local(introspection::info)),
        on("command|getkeys", -3, NO_KEY, Local(introspection::getkeys)),
        on("command|help", 2, NO_KEY, Local(introspection::help)),
    ])),

    on("info", -1, NO_KEY, Read(info::info)).long(),
    on("time", 1, NO_KEY, Local(admin::time)).in_scripts(true),
    on("save", 1, NO_KEY, Local(admin::save)).long().in_multi(Refused),
    on("bgsave", -1, NO_KEY, Local(admin::bgsave)).long().in_multi(Refused),
    on("lastsave", 1, NO_KEY, Local(admin::lastsave)),
    on("shutdown", -1, NO_KEY, Local(admin::shutdown)).in_multi(Refused),
    on("config", -2, NO_KEY, Family(&[
        on("config|get", -3, NO_KEY, Local(settings::get)),
        on("config|set", -4, NO_KEY, Local(settings::set)),
        on("config|resetstat", 2, NO_KEY, Local(settings::resetstat)),
        on("config|help", 2, NO_KEY, Local(introspection::help)),
    ])),
    on("slowlog", -2, NO_KEY, Family(&[
        on("slowlog|get", -2, NO_KEY, Local(slowlog::get)),
        on("slowlog|len", 2, NO_KEY, Local(slowlog::len)),
        on("slowlog|reset", 2, NO_KEY, Local(slowlog::reset)),
        on("slowlog|help", 2, NO_KEY, Local(introspection::help)),
    ])),
    on("latency", -2, NO_KEY, Family(&[
        on("latency|latest", 2, NO_KEY, Local(slowlog::latency_latest)),
        on("latency|histogram", -2, NO_KEY, Local(slowlog::latency_histogram)),
        on("latency|help", 2, NO_KEY, Local(introspection::help)),
    ])),
    on("function", -2, NO_KEY, Family(&[on("function|flush", -2, NO_KEY, Local(admin::function_flush))])),

    #[cfg(feature = "lua")]
    on("eval", -3, NO_KEY, Write(scripts::eval)).in_scripts(false),
    #[cfg(feature = "lua")]
    on("evalsha", -3, NO_KEY, Write(scripts::eval)).in_scripts(false),
    #[cfg(feature = "lua")]
    on("eval_ro", -3, NO_KEY, Read(scripts::eval_ro)).in_scripts(false).long(),
    #[cfg(feature = "lua")]
    on("evalsha_ro", -3, NO_KEY, Read(scripts::eval_ro)).in_scripts(false).long(),
    on("script", -2, NO_KEY, Family(&[
        #[cfg(feature = "lua")]
        on("script|load", 3, NO_KEY, Local(scripts::load)),
        #[cfg(feature = "lua")]
        on("script|exists", -3, NO_KEY, Local(scripts::exists)),
        #[cfg(feature = "lua")]
        on("script|kill", 2, NO_KEY, Local(scripts::kill)),
        on("script|flush", -2, NO_KEY, Local(admin::script_flush)),
        on("script|help", 2, NO_KEY, Local(introspection::help)),
    ])),
];

/// See [`Command::on_standby`].
#[rustfmt::skip]
pub static ON_STANDBY: &[Command] = &[
    #[cfg(feature = "lua")]
    on("eval", -3, NO_KEY, Read(scripts::eval_on_standby)).in_scripts(false).long(),
    #[cfg(feature = "lua")]
    on("evalsha", -3, NO_KEY, Read(scripts::eval_on_standby)).in_scripts(false).long(),
];

/// `COMMAND` with no subcommand.
pub const BARE_COMMAND: Command = on("command", 1, NO_KEY, Local(introspection::info));

fn key_is_large(session: &Session, args: Args, view: &View) -> bool {
    are_large(session, args.iter_from(1).take(1), view)
}

fn counts_a_large_range(session: &Session, args: Args, view: &View) -> bool {
    args.len() > 2 && key_is_large(session, args, view)
}

fn keys_are_large(session: &Session, args: Args, view: &View) -> bool {
    are_large(session, args.iter_from(1), view)
}

fn sources_are_large(session: &Session, args: Args, view: &View) -> bool {
    are_large(session, args.iter_from(3), view)
}

fn has_many_words(_: &Session, args: Args, _: &View) -> bool {
    args.len() > 1000
}

fn are_large<'a>(session: &Session, names: impl Iterator<Item = &'a [u8]>, view: &View) -> bool {
    let len = |name| Some(view.info(session.key(name)).ok()??.byte_len);
    names.filter_map(len).fold(0, u64::saturating_add) > value::BUFFERED_BYTES
}
