/* Times calls of the C library beside CRoaring and SQLite, and checks that the answers are equal. */

#include <bitshelf.h>
#include <roaring.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { DAYS = 14, WEEK = 7, PROBES = 1000000, EVENTS = 300000 };

static void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s\n", what);
        exit(1);
    }
}

static void check(bitshelf_status status) {
    if (status != BITSHELF_OK) require(false, bitshelf_message());
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static uint32_t below(uint32_t end) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) * end >> 32;
}

static void print_time(double nanos) {
    int power = (nanos >= 1e3) + (nanos >= 1e6);
    const char *units[] = {"ns", "µs", "ms"};
    printf(" %.3g %s |", nanos / (double[]){1, 1e3, 1e6}[power], units[power]);
}

static void report(const char *job, uint32_t users, double ours, const char *peer, double theirs) {
    printf("| %s | %u |", job, users);
    print_time(ours);
    printf(" %s |", peer);
    print_time(theirs);
    printf(" %.2f× |\n", theirs / ours);
}

/* An eighth of the users come on a day. They are given in order, which suits CRoaring best. */
static void time_filling(bitshelf *db, roaring_bitmap_t **days, uint32_t users) {
    uint64_t *wide = malloc(users * sizeof *wide), changed;
    uint32_t *narrow = malloc(users * sizeof *narrow);
    double ours = 0, theirs = 0;
    for (int day = 0; day < DAYS; day++) {
        char key[16];
        sprintf(key, "week%d:%d", day / WEEK, day % WEEK);
        size_t count = 0;
        for (uint32_t user = 0; user < users; user++) {
            wide[count] = narrow[count] = user;
            count += below(8) == 0;
        }
        double start = now();
        check(bitshelf_set(db, BITSHELF_TEXT(key), wide, count, &changed));
        double middle = now();
        days[day] = roaring_bitmap_of_ptr(count, narrow);
        ours += middle - start, theirs += now() - middle;
        roaring_bitmap_run_optimize(days[day]);
        require(changed == roaring_bitmap_get_cardinality(days[day]), "the sets differ");
    }
    report("Durable `set` of a day", users, ours / DAYS, "CRoaring", theirs / DAYS);
    free(wide), free(narrow);
}

static void time_gets(bitshelf *db, const roaring_bitmap_t *day, uint32_t users) {
    static uint32_t probes[PROBES];
    for (int at = 0; at < PROBES; at++) probes[at] = below(users);
    bitshelf *snapshot;
    check(bitshelf_snapshot(db, &snapshot));
    long difference = 0;
    double start = now();
    for (int at = 0; at < PROBES; at++) {
        bool is_set;
        check(bitshelf_get(snapshot, BITSHELF_TEXT("week0:0"), probes[at], &is_set));
        difference += is_set;
    }
    double middle = now();
    for (int at = 0; at < PROBES; at++) difference -= roaring_bitmap_contains(day, probes[at]);
    report("`get`", users, (middle - start) / PROBES, "CRoaring", (now() - middle) / PROBES);
    require(difference == 0, "the gets differ");
    check(bitshelf_close(snapshot));
}

/* The two weeks take turns, so that the processor's cache does not hold a large one. */
static void time_unions(bitshelf *db, roaring_bitmap_t **days, uint32_t users) {
    const char *weeks[] = {"any(week0:*)", "any(week1:*)"};
    int rounds = users > 1000000 ? 100 : 10000;
    uint64_t difference = 0, count;
    double start = now();
    for (int round = 0; round < rounds; round++) {
        check(bitshelf_count(db, BITSHELF_TEXT(weeks[round % 2]), &count));
        difference += count;
    }
    double middle = now();
    for (int round = 0; round < rounds; round++) {
        roaring_bitmap_t *any = roaring_bitmap_or_many(WEEK, (void *)(days + round % 2 * WEEK));
        difference -= roaring_bitmap_get_cardinality(any);
        roaring_bitmap_free(any);
    }
    report("`count` of a week", users, (middle - start) / rounds, "CRoaring", (now() - middle) / rounds);
    require(difference == 0, "the unions differ");
}

static void run_sql(sqlite3 *db, const char *sql) {
    require(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK, sql);
}

/* Both tell whether an event is the user's first of the day, and commit after each `batch`. */
static void time_tracking(bitshelf *db, sqlite3 *sql, int batch, bool in_one_call, const char *job) {
    uint32_t users = 1000000;
    static bitshelf_bytes visitors[EVENTS];
    static bool are_first[EVENTS];
    static char ids[EVENTS][24];
    int events = batch == 1 ? EVENTS / 50 : EVENTS;
    for (int at = 0; at < events; at++) {
        visitors[at] = (bitshelf_bytes){ids[at], sprintf(ids[at], "user-%u", below(users))};
    }
    double start = now();
    for (int first = 0; first < events; first += batch) {
        bitshelf *tx;
        check(bitshelf_begin(db, &tx));
        if (in_one_call) {
            check(bitshelf_track_many(tx, BITSHELF_TEXT("login"), visitors + first, batch, NULL, 0,
                                      are_first + first));
        }
        for (int at = first; at < first + batch && !in_one_call; at++) {
            check(bitshelf_track(tx, BITSHELF_TEXT("login"), BITSHELF_TEXT(ids[at]), NULL, 0, are_first + at));
        }
        check(bitshelf_commit(tx));
    }
    double middle = now();
    sqlite3_stmt *insert;
    sqlite3_prepare_v2(sql, "INSERT OR IGNORE INTO events VALUES ('login', ?, ?)", -1, &insert, NULL);
    for (int first = 0; first < events; first += batch) {
        run_sql(sql, "BEGIN");
        for (int at = first; at < first + batch; at++) {
            sqlite3_bind_int(insert, 1, time(NULL) / 86400);
            sqlite3_bind_text(insert, 2, ids[at], -1, SQLITE_STATIC);
            require(sqlite3_step(insert) == SQLITE_DONE, "an insert failed");
            sqlite3_reset(insert);
            require(sqlite3_changes(sql) == are_first[at], "the first events differ");
        }
        run_sql(sql, "COMMIT");
    }
    report(job, users, (middle - start) / events, "SQLite", (now() - middle) / events);
    sqlite3_finalize(insert);
}

static bool add_count(void *sum, const char *key, size_t length, uint64_t count) {
    (void)key, (void)length;
    *(uint64_t *)sum += count;
    return true;
}

/* Five million tags on a million items, the Nth tag on 1/N as many as the first. Each round has a
 * filter of its own, with a tenth of the items. */
static void time_facets(void) {
    enum { TAGS = 300, FILTERS = 50, ITEMS = 1000000, FIRST_TAG = 796000 };
    static roaring_bitmap_t *sets[TAGS + FILTERS];
    static uint64_t members[ITEMS];
    char keys[TAGS + FILTERS][16];
    bitshelf *db;
    check(bitshelf_open(BITSHELF_TEXT("facets.db"), NULL, 0, &db));
    for (int set = 0; set < TAGS + FILTERS; set++) {
        uint32_t wanted = set < TAGS ? FIRST_TAG / (set + 1) : ITEMS / 10, count = 0;
        sprintf(keys[set], "%s:%d", set < TAGS ? "tag" : "filter", set);
        sets[set] = roaring_bitmap_create();
        for (uint32_t item = 0; item < ITEMS; item++) {
            if (below(ITEMS) < wanted) roaring_bitmap_add(sets[set], members[count++] = item);
        }
        roaring_bitmap_run_optimize(sets[set]);
        check(bitshelf_set(db, BITSHELF_TEXT(keys[set]), members, count, NULL));
    }
    double ours = 0, theirs = 0;
    for (int filter = TAGS; filter < TAGS + FILTERS; filter++) {
        uint64_t our_sum = 0, their_sum = 0;
        double start = now();
        check(bitshelf_facets(db, BITSHELF_TEXT(keys[filter]), BITSHELF_TEXT("tag:*"), SIZE_MAX,
                              add_count, &our_sum));
        double middle = now();
        for (int tag = 0; tag < TAGS; tag++) {
            their_sum += roaring_bitmap_and_cardinality(sets[filter], sets[tag]);
        }
        ours += middle - start, theirs += now() - middle;
        require(our_sum == their_sum, "the facets differ");
    }
    report("`facets` of 300 tags under a 10% filter", ITEMS, ours / FILTERS, "CRoaring", theirs / FILTERS);
    check(bitshelf_close(db));
}

int main(void) {
    puts("| Job | Users | bitshelf | Peer | Its time | Ratio |\n|---|--:|--:|---|--:|--:|");
    for (int size = 0; size < 2; size++) {
        uint32_t users = size == 0 ? 10000 : 80000000;
        char path[32];
        bitshelf *db;
        roaring_bitmap_t *days[DAYS];
        sprintf(path, "%u.db", users);
        check(bitshelf_open(BITSHELF_TEXT(path), NULL, 0, &db));
        time_filling(db, days, users);
        time_gets(db, days[0], users);
        time_unions(db, days, users);
        for (int day = 0; day < DAYS; day++) roaring_bitmap_free(days[day]);
        check(bitshelf_close(db));
    }

    bitshelf *db;
    sqlite3 *sql;
    check(bitshelf_open(BITSHELF_TEXT("events.db"), NULL, 0, &db));
    require(sqlite3_open("events.sqlite", &sql) == SQLITE_OK, "SQLite did not open");
    run_sql(sql, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -524288;"
                 "PRAGMA wal_autocheckpoint = 100000;"
                 "CREATE TABLE events (event, day, user, PRIMARY KEY (event, day, user)) WITHOUT ROWID");
    time_tracking(db, sql, 100, true, "`track_many` of 100, for each event");
    time_tracking(db, sql, 100, false, "`track`, 100 to a commit");
    time_tracking(db, sql, 1, false, "`track`, each durable");
    sqlite3_close(sql);
    check(bitshelf_close(db));
    time_facets();
    return 0;
}
