<?php
// A sign-in calendar as PHP applications write it. Usage: phpredis.php HOST PORT

function expect(mixed $found, mixed $wanted): void
{
    if ($found !== $wanted) {
        fwrite(STDERR, var_export($found, true) . ' is not ' . var_export($wanted, true) . "\n");
        exit(1);
    }
}

$redis = new Redis();
$redis->pconnect($argv[1], (int) $argv[2]);
expect($redis->select(1), true);
expect($redis->ping(), true);

$pipeline = $redis->pipeline();
foreach ([1, 3, 4] as $day) {
    $pipeline->setBit('sign:7', $day, true);
}
expect($pipeline->exec(), [0, 0, 0]);
expect($redis->get('sign:7'), 'X');
expect($redis->getBit('sign:7', 3), 1);
expect($redis->bitpos('sign:7', 1), 1);
expect($redis->rawCommand('BITFIELD', 'sign:7', 'GET', 'u7', 0), [44]);

$redis->watch('sign:7');
$replies = $redis->multi()
    ->setBit('sign:8', 12, true)
    ->bitOp('OR', 'sign:any', 'sign:7', 'sign:8')
    ->bitCount('sign:any')
    ->expire('sign:any', 60)
    ->exec();
expect($replies, [0, 2, 4, true]);
expect($redis->set('lock', 'me', ['nx', 'ex' => 10]), true);
expect($redis->set('lock', 'you', ['nx', 'ex' => 10]), false);
expect($redis->type('lock'), Redis::REDIS_STRING);

$cursor = null;
$found = [];
while (($keys = $redis->scan($cursor, 'sign:*', 1)) !== false) {
    array_push($found, ...$keys);
}
expect($found, ['sign:7', 'sign:8', 'sign:any']);
expect($redis->info()['redis_mode'], 'standalone');

foreach (['ann', 'bo', 'ann', 'ann', 'bo'] as $id) {
    if (!$redis->hExists('ids', $id)) {
        $redis->hSet('ids', $id, $redis->incr('last offset'));
    }
    $redis->setBit('login', (int) $redis->hGet('ids', $id), true);
}
expect($redis->bitCount('login'), 2);
expect($redis->hGetAll('ids'), ['ann' => '1', 'bo' => '2']);
expect($redis->type('ids'), Redis::REDIS_HASH);

$batch = "for _, offset in ipairs(ARGV) do redis.call('SETBIT', KEYS[1], offset, 1) end return #ARGV";
expect($redis->evalSha($redis->script('load', $batch), ['login', 7, 8, 9], 1), 3);
expect($redis->bitCount('login'), 5);
