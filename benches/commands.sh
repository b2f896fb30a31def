#!/usr/bin/env bash
# Times the bitmap commands as whole processes, on 7 days of 100 million random bits each.
# Usage: benches/commands.sh PATH_TO_BITSHELF. Needs hyperfine, and TMPDIR on a real disk.
set -euo pipefail
bitshelf=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

for day in {1..7}; do
    head -c 12500000 /dev/urandom >day.bytes
    "$bitshelf" load "d$day" day.bytes --as redis >/dev/null
done
shuf -i 0-99999999 -n 1000000 >offsets

# The command, and perhaps another to run before each turn.
time_it() {
    hyperfine --warmup 1 --runs 7 --export-csv time.csv --command-name it \
        --prepare "${2:-true}" "$bitshelf $1" >/dev/null 2>errors || { cat errors >&2 && exit 1; }
    awk -F, -v name="$1" 'NR == 2 { printf "| `%s` | %.1f ms |\n", name, $4 * 1000 }' time.csv
}

printf '| Command | Median |\n|---|--:|\n'
for command in 'get d1 5' 'count d1' 'min d1' 'max d1' 'first d1' 'rank d1 50000000' \
    'select d1 1000000' 'sample d1 100' 'overlaps d1 d2' 'subset d1 d2' keys info \
    "count 'any(d*)'" "count 'all(d*)'" "histogram 'd*'" "pairwise 'd*'" 'list d1' \
    'export d1 out --as roaring32' verify 'flip small 5'; do
    time_it "$command"
done
for command in 'set new - <offsets' "op new 'any(d*)'" 'copy d1 new' 'load new day.bytes --as redis'; do
    time_it "$command" "$bitshelf delete new"
done
time_it 'backup copy' 'rm -rf copy'
time_it compact
