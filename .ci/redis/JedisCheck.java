// Runs Jedis, unchanged, against a server: `java -cp JARS JedisCheck.java HOST PORT PASSWORD`.

import java.util.*;
import redis.clients.jedis.*;
import redis.clients.jedis.args.*;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.params.*;

public class JedisCheck {
    static void expect(Object found, Object wanted) {
        if (!Objects.deepEquals(found, wanted)) {
            throw new AssertionError(found + " is not " + wanted);
        }
    }

    static void checkCommands(Jedis jedis) {
        expect(jedis.clientGetname(), "check");
        expect(List.of(jedis.setbit("k", 1, true), jedis.setbit("k", 1, true)), List.of(false, true));
        jedis.setbit("k", 4, true);
        expect(jedis.get("k"), "H");
        expect(jedis.get("missing"), null);
        expect(jedis.bitcount("k", 2, -1, BitCountOption.BIT), 1L);
        expect(jedis.bitpos("k", true), 1L);
        expect(jedis.bitop(BitOP.NOT, "others", "k"), 1L);
        String[] fields = "SET u6 #3 63 OVERFLOW FAIL INCRBY u6 #3 1".split(" ");
        expect(jedis.bitfield("f", fields), Arrays.asList(0L, null));
        expect(jedis.set("s", "v", SetParams.setParams().nx().ex(100)), "OK");
        expect(jedis.ttl("s") > 50, true);
        expect(jedis.incrByFloat("n", 1.5), 1.5);
        expect(jedis.hset("h", Map.of("a", "1", "b", "two")), 2L);
        expect(jedis.hgetAll("h"), Map.of("a", "1", "b", "two"));
        expect(jedis.hscan("h", ScanParams.SCAN_POINTER_START).getResult().size(), 2);
        expect(jedis.keys("[fh]"), Set.of("f", "h"));
        try {
            jedis.setbit("h", 0, true);
            expect("no error", "WRONGTYPE");
        } catch (JedisDataException error) {
            expect(error.getMessage().split(" ")[0], "WRONGTYPE");
        }
    }

    static void checkBatches(Jedis jedis, JedisPooled pool) {
        Pipeline pipeline = jedis.pipelined();
        for (long offset = 0; offset < 20_000; offset++) {
            pipeline.setbit("many", offset * 7, true);
        }
        Response<Long> count = pipeline.bitcount("many");
        pipeline.sync();
        expect(count.get(), 20_000L);

        for (boolean isDisturbed : List.of(false, true)) {
            jedis.watch("turns");
            if (isDisturbed) {
                pool.incr("turns");
            }
            Transaction transaction = jedis.multi();
            transaction.incr("turns");
            expect(transaction.exec(), isDisturbed ? null : List.of(1L));
        }

        String digest = jedis.scriptLoad(
                "for _, at in ipairs(ARGV) do redis.call('SETBIT', KEYS[1], at, 1) end "
                        + "return {redis.call('BITCOUNT', KEYS[1]), 'done'}");
        expect(pool.evalsha(digest, List.of("batch"), List.of("3", "5", "3")), List.of(2L, "done"));
    }

    public static void main(String[] words) {
        HostAndPort server = new HostAndPort(words[0], Integer.parseInt(words[1]));
        for (RedisProtocol protocol : Arrays.asList(null, RedisProtocol.RESP3)) {
            JedisClientConfig config = DefaultJedisClientConfig.builder()
                    .protocol(protocol).password(words[2]).database(3).clientName("check")
                    .timeoutMillis(60_000).build();
            try (Jedis jedis = new Jedis(server, config);
                    JedisPooled pool = new JedisPooled(server, config)) {
                jedis.flushDB();
                checkCommands(jedis);
                checkBatches(jedis, pool);
            }
        }
    }
}
