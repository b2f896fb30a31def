"""What the Java clients need, from Redis and from bitshelf alike.

Usage: java_clients.py BITSHELF [FOLDER_OF_JEDIS_JARS]

Jedis is really run, if its jars are given. Lettuce and Redisson are not: this sends the requests
that their sources show them to send, and scripts that lean on what Redisson's lean on.
"""

import hashlib
import random
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import redis
from servers import HOST, REDIS, expect, listening, run, serving

PASSWORD = "secret"
Request = Sequence[object]

# Redisson finds a bit set's length from the last byte, by commands in lower case. Its offsets are
# the results of division, and it can pass a negative one, which must fail.
LAST_SET_BIT = """
local byte = math.floor(redis.call('bitpos', KEYS[1], 0, -1) / 8)
while byte >= 0 and redis.call('bitpos', KEYS[1], 1, byte, byte) < 0 do byte = byte - 1 end
local last
for step = 0, 7 do
    if byte >= 0 and redis.call('getbit', KEYS[1], (byte + step / 8) * 8) == 1 then last = step end
end
return last and byte * 8 + last + 1 or 0
"""
BIT_AT_THE_END = (
    "return redis.call('getbit', KEYS[1], redis.call('bitpos', KEYS[1], 1, -1) / 4 * 4)"
)

HANDSHAKES = [
    # Lettuce, in RESP3 and in RESP2.
    f"HELLO 3 AUTH default {PASSWORD} SETNAME app; SELECT 2; CLIENT SETINFO lib-name Lettuce",
    f"AUTH {PASSWORD}; SELECT 2; CLIENT SETNAME app; CLIENT SETINFO lib-ver 7.0.0.RELEASE/abc",
    # Redisson, in RESP3 and in RESP2.
    f"AUTH default {PASSWORD}; HELLO 3; SELECT 2; CLIENT SETNAME app; PING",
    f"AUTH {PASSWORD}; PING",
]


def bit_set_requests(draw: random.Random) -> Iterator[Request]:
    """One round of each request that an `RBitSet` makes."""
    key, other = draw.sample(["a", "b", "c"], 2)
    offsets = [draw.randrange(400) for _ in range(3)]
    width, bit = (
        draw.choice(["i8", "i16", "i32", "i64", "i5", "u1", "u63"]),
        draw.randrange(2),
    )
    yield ["SETBIT", key, offsets[0], bit]
    yield ["GETBIT", key, offsets[1]]
    yield ["BITFIELD", key, "GET", width, offsets[2]]
    yield ["BITFIELD", key, "SET", width, offsets[2], -77]
    yield ["BITFIELD", key, "INCRBY", width, offsets[2], 2**40]
    yield [
        "BITFIELD",
        key,
        *(w for at in offsets for w in ("set", "u1", str(at), str(bit))),
    ]
    yield ["BITFIELD", key, *(w for at in offsets for w in ("get", "u1", str(at)))]
    yield from (["SETBIT", key, offsets[0] + step, bit] for step in range(20))
    operator = draw.choice(["AND", "OR", "XOR", "DIFF", "DIFF1", "ANDOR", "ONE"])
    yield draw.choice(
        [["BITOP", operator, key, key, other], ["BITOP", "NOT", key, key]]
    )
    yield draw.choice([["SET", other, draw.randbytes(3) + bytes(2)], ["DEL", other]])
    for name in (key, other):
        yield from ([command, name] for command in ("GET", "STRLEN", "BITCOUNT"))
        for script in (LAST_SET_BIT, BIT_AT_THE_END):
            digest = hashlib.sha1(script.encode()).hexdigest()
            yield ["EVALSHA_RO", digest, 1, name]
            yield ["SCRIPT", "LOAD", script]
            yield ["EVAL", script, 1, name]


def replies(port: int, handshake: str) -> list[object]:
    """The handshake goes out in one write, as both clients send it."""
    # redis-py has no types for its connections.
    connections: Any = redis.connection
    link = connections.Connection(host=HOST, port=port, protocol=2, driver_info=None)
    link.connect()

    def exchange(requests: list[Request]) -> Iterator[object]:
        link.send_packed_command(link.pack_commands(requests))
        for request in requests:
            try:
                reply = link.read_response()
            except redis.ResponseError as error:
                reply = (type(error), str(error))
            if request[0] == "HELLO":
                assert isinstance(reply[b"id"], int)
                reply = [reply[field] for field in (b"mode", b"role", b"proto")]
            yield reply

    if "HELLO" in handshake:
        link.set_parser(connections._RESP3Parser)
        link._parser.on_connect(link)
    found = list(exchange([list(request.split()) for request in handshake.split(";")]))
    assert not any(isinstance(reply, tuple) for reply in found), found
    # Lettuce asks for this too, and goes on after an error.
    list(exchange([["CLIENT", "MAINT_NOTIFICATIONS", "on"]]))
    found += exchange([["FLUSHALL"], ["SCRIPT", "FLUSH"]])
    draw = random.Random(handshake)
    for _ in range(100):
        found += exchange(list(bit_set_requests(draw)))
    return found


def main() -> None:
    binary, *jedis = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        password = Path(folder, "password")
        password.write_text(PASSWORD)
        guarded = ("--dir", folder, "--port", "PORT", "--requirepass", PASSWORD)
        with (
            listening(*REDIS, *guarded) as redis_port,
            serving(binary, "--password-file", password) as served,
        ):
            for handshake in HANDSHAKES:
                ours, theirs = (
                    replies(at, handshake) for at in (served.port, redis_port)
                )
                for found, wanted in zip(ours, theirs, strict=True):
                    expect(found, wanted)
            program = Path(__file__).with_name("JedisCheck.java")
            for port in (redis_port, served.port) if jedis else ():
                run("java", "-cp", f"{jedis[0]}/*", program, HOST, str(port), PASSWORD)
    print("Java clients' requests: ok" + ", and Jedis" * len(jedis))


if __name__ == "__main__":
    main()
