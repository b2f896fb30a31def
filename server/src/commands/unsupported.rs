//! Errors for commands that are not served. Those that Redis has get a reason.

use super::failure::{Failure, excerpt};
use super::parse;
use crate::protocol::Args;

/// A reason, and the commands it is given for.
const REASONS: &[(&str, &str)] = &[
    (
        "bitshelf has no expiry of single fields; EXPIRE works on the whole hash",
        "hexpire hexpireat hexpiretime hgetex hpersist hpexpire hpexpireat hpexpiretime hpttl \
         hsetex httl",
    ),
    (
        "bitshelf has no lists, only bitmaps, strings and hashes",
        "blmove blpop brpop brpoplpush lindex linsert llen lmove lpop lpos lpush lpushx lrange \
         lrem lset ltrim rpop rpoplpush rpush rpushx sort",
    ),
    (
        "bitshelf has no sets; a bitmap written with SHELF.SETIDS is one",
        "sadd scard sdiff sdiffstore sinter sintercard sinterstore sismember smembers smismember \
         smove spop srandmember srem sscan sunion sunionstore",
    ),
    (
        "bitshelf has no sorted sets or streams, only bitmaps, strings and hashes",
        "geoadd geosearch xack xadd xdel xgroup xlen xrange xread xreadgroup xtrim zadd zcard \
         zcount zincrby zpopmax zpopmin zrange zrangebyscore zrank zrem zrevrange zscan zscore",
    ),
    (
        "bitshelf has no HyperLogLog; SHELF.TRACK and SHELF.COUNT count exactly",
        "pfadd pfcount pfmerge",
    ),
    (
        "bitshelf has no functions; EVAL runs the same code",
        "fcall fcall_ro function",
    ),
    #[cfg(not(feature = "lua"))]
    (
        "this bitshelf was built without Lua",
        "eval eval_ro evalsha evalsha_ro script",
    ),
    (
        "bitshelf has no publish and subscribe",
        "monitor psubscribe publish pubsub punsubscribe spublish ssubscribe subscribe unsubscribe",
    ),
    (
        "bitshelf has no cluster or Sentinel, and its standby is `bitshelf serve --follow`",
        "asking cluster failover psync replconf sentinel sync",
    ),
    (
        "bitshelf connects to no server for a client; use `bitshelf migrate --to`, or DUMP",
        "migrate",
    ),
    (
        "bitshelf takes its settings from the command line",
        "acl config",
    ),
    (
        "bitshelf does not have this Redis command",
        "bgrewriteaof debug increx lcs module msetex object swapdb",
    ),
];

fn reason(command: &[u8]) -> Option<&'static str> {
    let name = parse::keyword(command);
    let lists = |names: &str| names.split(' ').any(|known| *known.as_bytes() == *name);
    (REASONS.iter()).find_map(|&(reason, names)| lists(names).then_some(reason))
}

/// The word of a request that names nothing served.
pub enum Unknown {
    Command,
    Subcommand,
}

impl Unknown {
    /// As `INFO` spells commands, such as `lpush` or `client|pause`.
    pub fn name(&self, args: Args) -> String {
        let name = match self {
            Self::Command => excerpt(&args[0]).into_owned(),
            Self::Subcommand => format!("{}|{}", excerpt(&args[0]), excerpt(&args[1])),
        };
        name.to_lowercase()
    }

    pub fn failure(&self, args: Args) -> Failure {
        match self {
            Self::Command => command(args),
            Self::Subcommand => subcommand(args),
        }
    }
}

/// Begins as Redis's own error does, since clients detect features by that.
fn command(args: Args) -> Failure {
    let mut message = format!("ERR unknown command '{}'", excerpt(&args[0]));
    if let Some(reason) = reason(&args[0]) {
        message += &format!(": {reason}");
    } else if args.len() > 1 {
        message += ", with args beginning with: ";
        let end = message.len() + 128;
        for word in args.iter_from(1) {
            let Some(room @ 1..) = end.checked_sub(message.len()) else {
                break;
            };
            message += &format!("'{}' ", excerpt(&word[..word.len().min(room)]));
        }
    }
    Failure::Refused(message.into())
}

fn subcommand(args: Args) -> Failure {
    let advice = match reason(&args[0]) {
        Some(reason) => format!(": {reason}"),
        None => format!(". Try {} HELP.", excerpt(&args[0]).to_uppercase()),
    };
    Failure::Refused(format!("ERR unknown subcommand '{}'{advice}", excerpt(&args[1])).into())
}
