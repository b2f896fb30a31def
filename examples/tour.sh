#!/bin/sh
# Builds bitshelf, imports the sample log, writes report.html, and prints its counts and a funnel.
set -eu
cd "$(dirname "$0")/.."
cargo build --release --locked -p bitshelf-cli
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Each command is a process of its own, which opens the database and closes it again.
bitshelf() {
    printf '\n$ bitshelf %s\n' "$*"
    "${CARGO_TARGET_DIR:-target}/release/bitshelf" --db "$scratch/tour.db" "$@"
}

bitshelf import examples/events.csv --segment platform
bitshelf active login --from 2025-03-01 --to 2025-03-31
bitshelf count 'any(login:2025-03-*)'
bitshelf count 'all(login:2025-03-*)'
bitshelf retention login --by month
bitshelf report --funnel signup,share,upgrade --split platform -o report.html
bitshelf funnel signup share upgrade --window 7d
