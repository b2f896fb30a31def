//! Random commands from templates, one in seven of them then damaged.

use fastrand::Rng;

pub type Request = Vec<Vec<u8>>;

/// Weights and templates. Parts are separated by commas; `?` makes a part optional and `*` repeats
/// it up to three times. `a|b` picks a word, and `word` fills in the `<placeholders>`.
const TEMPLATES: &[(usize, &str)] = &[
    (30, "SETBIT <key> <offset> 0|1|1"),
    (8, "GETBIT <key> <offset>"),
    (3, "BITCOUNT <key>"),
    (10, "BITCOUNT <key> <index> <index>, ?BIT|BYTE|bit"),
    (4, "BITPOS <key> 0|1, ?<index>"),
    (10, "BITPOS <key> 0|1 <index> <index>, ?BIT|BYTE"),
    (
        16,
        "BITFIELD <key>, ?OVERFLOW WRAP|SAT|FAIL, *SET|INCRBY <type> <place> <integer>, \
          ?OVERFLOW WRAP|SAT|FAIL, ?SET|INCRBY <type> <place> <integer>, *GET <type> <place>",
    ),
    (3, "BITFIELD_RO <key>, *GET <type> <place>, ?OVERFLOW SAT"),
    (
        14,
        "BITOP AND|OR|XOR|DIFF|DIFF1|ANDOR|ONE|or <key> <key>, *<key>",
    ),
    (3, "BITOP NOT <key> <key>"),
    (12, "GET|GET|GET|STRLEN|TYPE|DIGEST|GETDEL <key>"),
    (3, "MGET|EXISTS|TOUCH <key>, *<key>"),
    (5, "GETRANGE|SUBSTR <key> <index> <index>"),
    (6, "SET|SET|SETNX|GETSET|APPEND|APPEND <key> <value>"),
    (
        6,
        "SET <key> <value>, ?NX|XX, ?GET, ?EX|PX|EXAT|PXAT <time>",
    ),
    (
        3,
        "SET <key> <value>, *NX|XX|GET|KEEPTTL, ?IFEQ|IFNE|IFDEQ|IFDNE <operand>, ?XX|NX",
    ),
    (1, "DELEX <key>, ?IFEQ|IFNE|IFDEQ|IFDNE <operand>"),
    (1, "SETEX|PSETEX <key> <time> <value>"),
    (2, "GETEX <key>, ?PERSIST, ?EX|PX|EXAT|PXAT <time>"),
    (2, "MSET|MSETNX <key> <value>, *<key> <value>"),
    (4, "SETRANGE <key> <byte> <value>"),
    (3, "SET <counter> <integer>|<float>"),
    (3, "INCR|DECR <counter>|<key>"),
    (3, "INCRBY|DECRBY <counter> <integer>"),
    (3, "INCRBYFLOAT <counter> <float>|<integer>"),
    (2, "DEL|UNLINK <key>|<counter>, *<key>"),
    (3, "RENAME|RENAMENX <key> <key>"),
    (3, "COPY <key> <key>, ?DB <db>, ?REPLACE"),
    (1, "MOVE <key> <db>"),
    (
        6,
        "EXPIRE|PEXPIRE|EXPIREAT|PEXPIREAT <key> <time>, ?NX|XX|GT|LT, ?XX|GT|LT",
    ),
    (7, "TTL|PTTL|EXPIRETIME|PEXPIRETIME|PERSIST <key>"),
    (12, "HSET|HSET|HMSET <hash> <field> <cell>, *<field> <cell>"),
    (3, "HSETNX <hash> <field> <cell>"),
    (10, "HGET|HGET|HEXISTS|HSTRLEN <hash> <field>"),
    (5, "HMGET|HDEL <hash> <field>, *<field>"),
    (1, "HGETDEL <hash> FIELDS 1|2|2 <field>, ?<field>"),
    (5, "HLEN|HGETALL|HKEYS|HVALS|TYPE <hash>"),
    (3, "HINCRBY <hash> <field> <integer>"),
    (2, "HINCRBYFLOAT <hash> <field> <float>"),
    (2, "HSCAN <hash> 0, ?MATCH <glob>, ?NOVALUES, COUNT 1000"),
    (1, "HRANDFIELD <hash> 0|1000, ?WITHVALUES"),
    (1, "RENAME|COPY <hash> <hash>"),
    (1, "DEL|PERSIST|TTL <hash>"),
    (2, "KEYS <glob>"),
    (2, "SCAN 0, ?MATCH <glob>, ?TYPE string|hash, COUNT 1000"),
    (1, "MEMORY USAGE <key>, ?SAMPLES 0|5"),
    (1, "SELECT <db>"),
    (3, "MULTI"),
    (12, "EXEC|EXEC|EXEC|EXEC|EXEC|DISCARD|UNWATCH"),
    (4, "WATCH <key>, ?<key>"),
    (4, "INFO persistence"),
    (
        2,
        "DBSIZE|DBSIZE|DBSIZE|DBSIZE|PING|PING|RESET|FLUSHDB|FLUSHALL",
    ),
    (1, "ECHO|PING|AUTH|NOSUCH <operand>"),
    (1, "HELLO, ?2|3|3|4, ?SETNAME <operand>"),
    (1, "CLIENT GETNAME|SETNAME|SETINFO, ?LIB-NAME, ?<operand>"),
    (1, "SCRIPT|FUNCTION FLUSH, ?SYNC|ASYNC"),
];

const JUNK: &str = "|x|-1|0|1|2|-0|+1|01|1.5| 1|#|#-1|u64|i65|i0|NX|GET|BIT|EX|\
                    9223372036854775807|-9223372036854775808|18446744073709551616";

pub fn request(rng: &mut Rng) -> Request {
    let total: usize = TEMPLATES.iter().map(|(weight, _)| weight).sum();
    let mut weighted = TEMPLATES
        .iter()
        .flat_map(|&(n, text)| std::iter::repeat_n(text, n));
    let mut request = expand(weighted.nth(rng.usize(..total)).unwrap(), rng);
    if rng.u8(..7) == 0 && request[0] != b"INFO" {
        damage(&mut request, rng);
    }
    if rng.u8(..10) == 0 {
        request[0].make_ascii_lowercase();
    }
    request
}

fn expand(template: &str, rng: &mut Rng) -> Request {
    let mut request = Vec::new();
    for part in template.split(", ") {
        let times = match part.as_bytes()[0] {
            b'?' => rng.usize(..2),
            b'*' => rng.usize(..4),
            _ => 1,
        };
        for _ in 0..times {
            let choices = part.trim_start_matches(['?', '*']).split(' ');
            request.extend(choices.map(|choices| word(pick(choices, rng), rng)));
        }
    }
    request
}

fn damage(request: &mut Request, rng: &mut Rng) {
    let (at, junk) = (rng.usize(1..=request.len()), pick(JUNK, rng).into());
    match rng.u8(..4) {
        _ if at == request.len() => request.push(junk),
        0 => request.truncate(at),
        1 => drop(request.remove(at)),
        _ => request[at] = junk,
    }
}

fn pick<'a>(choices: &'a str, rng: &mut Rng) -> &'a str {
    rng.choice(choices.split('|').collect::<Vec<_>>()).unwrap()
}

fn word(placeholder: &str, rng: &mut Rng) -> Vec<u8> {
    let text = match placeholder {
        "<key>" => pick("a|b|c|d|e|key:1|key:2|[k]|", rng).into(),
        "<hash>" => pick("h|h|h|h|h|g|g|g|g|g|g|e", rng).into(),
        "<field>" if rng.bool() => rng.u8(..12).to_string(),
        "<field>" => pick(
            "|a|b|key:1|007|-1|0c9f3a52-7d1e-4b86-9a40-5e2f8c71d3b6",
            rng,
        )
        .into(),
        "<cell>" => return word(pick("<value>|<value>|<integer>|<float>|<field>", rng), rng),
        "<counter>" => pick("n|m", rng).into(),
        "<db>" => pick("0|0|0|1|15|16", rng).into(),
        "<glob>" => pick(r"*|?|key:*|[a-c]|[^a]*|\[k]|*:[21]|k*y*|[|", rng).into(),
        "<operand>" => pick("|0|ab|a b|2d06800538d394c2|2D06800538D394C2", rng).into(),
        "<offset>" => offset(rng).to_string(),
        "<byte>" => (offset(rng) / 8).to_string(),
        "<place>" if rng.bool() => format!("#{}", rng.u8(..20)),
        "<place>" => offset(rng).to_string(),
        "<index>" => {
            ((offset(rng) >> (3 * rng.u8(..2))) * if rng.bool() { 1 } else { -1 }).to_string()
        }
        "<type>" if rng.bool() => pick("u1|i1|u8|i8|u63|i63|i64", rng).into(),
        "<type>" => format!("{}{}", pick("u|i", rng), rng.u8(1..64)),
        "<integer>" if rng.u8(..8) == 0 => i64::MAX.wrapping_add(rng.i64(-2..4)).to_string(),
        "<integer>" => (rng.i64(..) >> rng.u8(..64)).to_string(),
        "<float>" if rng.u8(..8) == 0 => {
            pick("inf|-inf|nan|1e30|1e-30|.5|5.|1e5000|-0", rng).into()
        }
        "<float>" => format!("{:.*}", rng.usize(..5), (rng.f64() - 0.5) * 1000.0),
        // Long past or far off, whichever way it is read, and never the same twice.
        "<time>" if rng.u8(..6) == 0 => pick("0|-5|1000|9223372036854775807", rng).into(),
        "<time>" => rng.u64(1 << 43..1 << 45).to_string(),
        "<value>" => return value(rng),
        literal => literal.into(),
    };
    text.into()
}

/// Mostly small, often at a page's edge, now and then large enough to leave the writer lock.
fn offset(rng: &mut Rng) -> i64 {
    match rng.u8(..100) {
        0 => rng.i64(0..3_000_000),
        1..8 => rng.i64(1..4) * 65_536 + rng.i64(-70..70),
        8..14 => rng.i64(0..200_000),
        _ => rng.i64(0..100),
    }
}

fn value(rng: &mut Rng) -> Vec<u8> {
    let len = match rng.u8(..20) {
        0 => rng.usize(8000..20_000),
        1..4 => return pick("|0|ab", rng).into(),
        _ => rng.usize(..12),
    };
    match rng.u8(..4) {
        0 => vec![0xff; len],
        1 => (0..len).map(|_| u8::from(rng.u8(..20) == 0)).collect(),
        _ => (0..len).map(|_| rng.u8(..)).collect(),
    }
}
