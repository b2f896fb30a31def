/* A sensor recorder: one bit for each minute in which a door was open, and one for each minute in
 * which the recorder ran, so that a closed door can be told from an outage.
 *
 *     cc recorder.c $(pkg-config --cflags --libs bitshelf)
 */
#include <bitshelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define T BITSHELF_TEXT

enum { MINUTES_PER_DAY = 1440, DAYS_KEPT = 90, MOST_RUNS = 16 };

static void check(bitshelf_status status) {
    if (status != BITSHELF_OK) {
        fprintf(stderr, "%s\n", bitshelf_message());
        exit(1);
    }
}

/* A key holds one day, so that old days can expire. The offset is the minute since 1970. */
static void mark(bitshelf *tx, const char *signal, uint64_t minute) {
    int64_t day = (int64_t)(minute / MINUTES_PER_DAY);
    char key[32];
    snprintf(key, sizeof key, "%s:%" PRId64, signal, day);
    check(bitshelf_set(tx, T(key), &minute, 1, NULL));
    check(bitshelf_expire_at(tx, T(key), (day + DAYS_KEPT) * 86400000, NULL));
}

/* When this returns, the reading survives a power cut. */
static void record(bitshelf *db, uint64_t minute, bool is_open) {
    bitshelf *tx;
    check(bitshelf_begin(db, &tx));
    mark(tx, "alive", minute);
    if (is_open) {
        mark(tx, "open", minute);
    }
    check(bitshelf_commit(tx));
}

static void print(const char *what, const bitshelf_run *runs, size_t count, uint64_t start) {
    for (size_t at = 0; at < count; at++) {
        printf("%s from minute %" PRIu64 " for %" PRIu64 "\n", what, runs[at].start - start,
               runs[at].stop - runs[at].start);
    }
}

int main(void) {
    bitshelf *db, *now;
    check(bitshelf_open(T("door.db"), T("{\"cache\": \"2MiB\", \"threads\": 1}"), &db));

    /* The last two hours, with a power cut of ten minutes. */
    uint64_t stop = (uint64_t)time(NULL) / 60, start = stop - 120;
    for (uint64_t minute = 0; minute < 120; minute++) {
        if (minute < 70 || minute >= 80) {
            record(db, start + minute, minute % 50 >= 45);
        }
    }

    /* Both answers come from one moment, even while another thread records. */
    bitshelf_run runs[MOST_RUNS];
    size_t count;
    check(bitshelf_snapshot(db, &now));
    check(bitshelf_runs(now, T("any(open:*)"), start, stop, runs, MOST_RUNS, &count));
    print("open", runs, count, start);
    check(bitshelf_gaps(now, T("any(alive:*)"), start, stop, runs, MOST_RUNS, &count));
    print("not recording", runs, count, start);
    check(bitshelf_close(now));
    check(bitshelf_close(db));
    return 0;
}
