/* Makes every call, rightly and wrongly. It is both C and C++. */
#include <bitshelf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define T BITSHELF_TEXT
#define EXPECT(condition) expect(condition, __LINE__)
#define OK(call) EXPECT((call) == BITSHELF_OK)
#define FAILS(call, status, cause) EXPECT((call) == (status) && strstr(bitshelf_message(), cause))

static void expect(bool holds, int line) {
    if (!holds) {
        fprintf(stderr, "line %d failed; the last message was: %s\n", line, bitshelf_message());
        exit(1);
    }
}

static uint64_t count(bitshelf *handle, const char *expr) {
    uint64_t found;
    OK(bitshelf_count(handle, T(expr), &found));
    return found;
}

static bool append(void *text, const char *data, size_t length) {
    strcat(strncat((char *)text, data, length), " ");
    return strlen((char *)text) < 12;
}

static void bits(bitshelf *db) {
    uint64_t offsets[] = {UINT64_MAX, 7, 3}, changed, page[2];
    size_t listed;
    bool flag;
    OK(bitshelf_set(db, T("a"), offsets, 3, &changed));
    EXPECT(changed == 3);
    OK(bitshelf_set_range(db, T("b"), 0, 5, NULL));
    OK(bitshelf_clear(db, T("b"), offsets, 3, &changed));
    OK(bitshelf_get(db, "ab", 1, 7, &flag));
    EXPECT(changed == 1 && flag && count(db, "a | b") == 7);
    OK(bitshelf_list(db, T("a"), 0, page, 2, &listed));
    EXPECT(listed == 2 && page[0] == 3 && page[1] == 7);
    OK(bitshelf_list(db, T("a"), 8, page, 2, &listed));
    EXPECT(listed == 1 && page[0] == UINT64_MAX);
    OK(bitshelf_store(db, T("c"), T("a ^ b"), &changed));
    OK(bitshelf_delete(db, T("b"), &flag));
    char names[64] = "";
    OK(bitshelf_keys(db, T("*"), append, names));
    EXPECT(changed == 7 && flag && strcmp(names, "a c ") == 0);
}

static void ids(bitshelf *db) {
    bitshelf_bytes staff[] = {{T("ada")}, {"bob", 2}, {T("a long name")}, {T("unseen")}};
    uint64_t offsets[4], known, undeclared;
    int64_t ages[] = {1, 2, 4, 8}, sum;
    bool is_held;
    char names[64] = "";
    OK(bitshelf_set_ids(db, T("staff"), staff, 4, NULL));
    OK(bitshelf_list_ids(db, T("staff"), append, names));
    EXPECT(strcmp(names, "ada bo a long name ") == 0);
    OK(bitshelf_allot(db, staff, 4, offsets));
    OK(bitshelf_clear_ids(db, T("staff"), staff, 1, NULL));
    OK(bitshelf_set_values(db, T("age"), offsets, ages, 4, NULL));
    OK(bitshelf_declare(db, T("age")));
    OK(bitshelf_forget(db, staff + 2, 2, &known, &undeclared));
    OK(bitshelf_sum_values(db, T("age"), NULL, 0, &sum));
    EXPECT(sum == 3 && undeclared == 2);
    FAILS(bitshelf_declare(db, T("a")), BITSHELF_INVALID, "does not hold");
    OK(bitshelf_has_id(db, T("staff"), T("bo"), &is_held));
    EXPECT(offsets[3] == 3 && known == 2 && is_held && count(db, "staff") == 1);
    FAILS(bitshelf_has_id(db, T("a"), T("bo"), NULL), BITSHELF_INVALID, "raw offsets");
}

static void values(bitshelf *db) {
    uint64_t offsets[] = {3, 4};
    int64_t amounts[] = {-5, 20}, huge[] = {INT64_MAX, INT64_MAX}, value;
    bool has_value;
    OK(bitshelf_set_values(db, T("v"), offsets, amounts, 2, NULL));
    OK(bitshelf_add_values(db, T("v"), offsets, amounts, 2, NULL));
    OK(bitshelf_sum_values(db, T("v"), T("a"), &value));
    EXPECT(value == -10 && count(db, "value(v) > 0") == 1);
    OK(bitshelf_clear_values(db, T("v"), offsets, 1, NULL));
    OK(bitshelf_value(db, T("v"), 3, &value, &has_value));
    EXPECT(!has_value);
    OK(bitshelf_set_values(db, T("v"), offsets, huge, 2, NULL));
    FAILS(bitshelf_sum_values(db, T("v"), NULL, 0, &value), BITSHELF_INVALID, "does not fit");
}

static bool add_facet(void *text, const char *key, size_t length, uint64_t found) {
    sprintf((char *)text + strlen((char *)text), "%.*s=%d ", (int)length, key, (int)found);
    return true;
}

static void questions(bitshelf *db) {
    uint64_t beach[] = {1, 2, 3, 9}, dog[] = {3, 4, 3}, out[4], number;
    bitshelf_bytes tags[] = {{T("tag:beach")}, {T("tag:dog")}};
    bitshelf_run runs[4];
    bool flags[3], flag;
    size_t listed;
    char text[64] = "";
    OK(bitshelf_set(db, T("tag:beach"), beach, 4, NULL));
    OK(bitshelf_set_each(db, T("tag:dog"), dog, 3, flags));
    EXPECT(flags[0] && flags[1] && !flags[2]);
    OK(bitshelf_get_many(db, T("tag:beach"), dog, 3, flags));
    EXPECT(flags[0] && !flags[1] && flags[2]);
    OK(bitshelf_facets(db, T("tag:dog"), T("tag:*"), SIZE_MAX, add_facet, text));
    EXPECT(strcmp(text, "tag:dog=2 tag:beach=1 ") == 0);
    OK(bitshelf_runs(db, T("tag:beach"), 2, UINT64_MAX, runs, 4, &listed));
    EXPECT(listed == 2 && runs[0].start == 2 && runs[0].stop == 4 && runs[1].stop == 10);
    OK(bitshelf_gaps(db, T("tag:beach"), 1, UINT64_MAX, runs, 4, &listed));
    EXPECT(listed == 2 && runs[0].start == 4 && runs[1].stop == UINT64_MAX);
    OK(bitshelf_list_reverse(db, T("tag:beach"), 8, out, 2, &listed));
    EXPECT(listed == 2 && out[0] == 3 && out[1] == 2);
    OK(bitshelf_sample(db, T("tag:dog"), 7, out, 4, &listed));
    EXPECT(listed == 2 && out[0] + out[1] == 7);
    OK(bitshelf_min(db, T("tag:beach"), &out[0], NULL));
    OK(bitshelf_max(db, T("tag:beach"), &out[1], NULL));
    OK(bitshelf_first_set(db, T("tag:beach"), 4, &out[2], NULL));
    OK(bitshelf_first_clear(db, T("tag:beach"), 1, &out[3], &flag));
    EXPECT(out[0] == 1 && out[1] == 9 && out[2] == 9 && out[3] == 4 && flag);
    OK(bitshelf_rank(db, T("tag:beach"), 3, &out[0]));
    OK(bitshelf_count_range(db, T("tag:beach"), 2, 9, &out[1]));
    OK(bitshelf_select(db, T("tag:beach"), 4, &out[2], &flag));
    EXPECT(out[0] == 3 && out[1] == 2 && !flag);
    OK(bitshelf_overlaps(db, T("tag:dog"), T("tag:beach"), &flags[0]));
    OK(bitshelf_is_subset(db, T("tag:dog"), T("tag:beach"), &flags[1]));
    OK(bitshelf_histogram(db, tags, 2, out));
    EXPECT(flags[0] && !flags[1] && out[1] == 4 && out[2] == 1);
    OK(bitshelf_intersections(db, tags, 1, tags, 2, out));
    EXPECT(out[0] == 4 && out[1] == 1);
    OK(bitshelf_clear_in(db, T("tag:*"), dog, 1, &number));
    OK(bitshelf_flip_range(db, T("tag:beach"), 0, 2));
    OK(bitshelf_clear_range(db, T("tag:beach"), 2, 10, &out[0]));
    EXPECT(number == 2 && out[0] == 2 && count(db, "tag:beach") == 1);
}

typedef struct {
    char bytes[64];
    size_t length;
} file;

static bool save(void *to, const char *data, size_t length) {
    file *saved = (file *)to;
    EXPECT(saved->length + length <= sizeof saved->bytes);
    memcpy(saved->bytes + saved->length, data, length);
    saved->length += length;
    return true;
}

static void keys(bitshelf *db) {
    file saved = {"", 0};
    bitshelf_key_info info;
    char text[32], names[64] = "";
    size_t length;
    OK(bitshelf_export(db, T("range(5..9)"), T("roaring32"), save, &saved));
    OK(bitshelf_load(db, T("loaded"), T("roaring32"), saved.bytes, saved.length, NULL));
    FAILS(bitshelf_load(db, T("loaded"), T("roaring32"), "x", 1, NULL), BITSHELF_INVALID, "Roaring");
    OK(bitshelf_expire_at(db, T("loaded"), 32503680000000, NULL));
    OK(bitshelf_copy(db, T("loaded"), T("copied"), NULL));
    OK(bitshelf_rename(db, T("copied"), T("a*\"\xff"), NULL));
    OK(bitshelf_info(db, T("a*\"\xff"), &info));
    EXPECT(strcmp(info.kind, "bitmap") == 0 && info.count == 4 && info.expires_at == 32503680000000);
    OK(bitshelf_quote(T("a*\"\xff"), text, sizeof text, NULL));
    EXPECT(count(db, text) == 4);
    OK(bitshelf_escape(T("a*"), text, sizeof text, &length));
    OK(bitshelf_keys(db, T(strcat(text, "*")), append, names));
    EXPECT(length == 3 && strcmp(names, "a*\"\xff ") == 0);
    FAILS(bitshelf_quote(T("abc"), text, 5, &length), BITSHELF_INVALID, "fit");
    OK(bitshelf_expire_at(db, T("loaded"), 1, NULL));
    OK(bitshelf_info(db, T("loaded"), &info));
    EXPECT(length == 5 && info.kind == NULL);
}

static void strings(bitshelf *db) {
    bitshelf_bytes fields[] = {{T("a")}, {T("b")}}, texts[] = {{T("1")}, {T("2")}};
    char bytes[3], shown[64] = "";
    int64_t old, sum, now;
    uint64_t added, removed;
    OK(bitshelf_write_bytes(db, T("text"), 0, "AB", 2));
    OK(bitshelf_set_field(db, T("text"), T("u8"), 0, 'C', NULL, 0, &old));
    OK(bitshelf_add_field(db, T("text"), T("u8"), 1, 257, T("wrap"), &sum));
    FAILS(bitshelf_add_field(db, T("text"), T("u8"), 1, 257, NULL, 0, NULL), BITSHELF_INVALID, "fit");
    OK(bitshelf_field(db, T("text"), T("u8"), 1, &now));
    OK(bitshelf_read_bytes(db, T("text"), 0, bytes, 3));
    EXPECT(old == 'A' && sum == 'C' && now == 'C' && strcmp(bytes, "CC") == 0);
    OK(bitshelf_hash_set(db, T("hash"), fields, texts, 2, &added));
    OK(bitshelf_hash_get(db, T("hash"), T("a"), append, shown));
    OK(bitshelf_hash_remove(db, T("hash"), fields, 1, &removed));
    OK(bitshelf_hash_items(db, T("hash"), append, shown));
    EXPECT(added == 2 && removed == 1 && strcmp(shown, "1 b 2 ") == 0);
}

static void pages(bitshelf *db) {
    uint64_t offsets[] = {1, 2, 3, 4}, stored;
    int64_t taken[] = {50, -7, 50}, found[4];
    bitshelf_row rows[2];
    bool have[4];
    size_t listed;
    double mean;
    OK(bitshelf_set_values(db, T("taken"), offsets, taken, 3, NULL));
    OK(bitshelf_page_of_values(db, T("taken"), NULL, 0, true, NULL, rows, 1, &listed));
    OK(bitshelf_page_of_values(db, T("taken"), NULL, 0, true, rows, rows, 2, &listed));
    EXPECT(listed == 2 && rows[0].offset == 3 && rows[1].value == -7);
    OK(bitshelf_list_values(db, T("taken"), NULL, 0, 2, rows, 1, &listed));
    EXPECT(listed == 1 && rows[0].offset == 2 && rows[0].value == -7);
    OK(bitshelf_values_at(db, T("taken"), offsets, 4, found, have));
    EXPECT(found[1] == -7 && have[2] && !have[3]);
    OK(bitshelf_min_value(db, T("taken"), NULL, 0, &found[0], NULL));
    OK(bitshelf_max_value(db, T("taken"), NULL, 0, &found[1], NULL));
    OK(bitshelf_quantile(db, T("taken"), NULL, 0, 0.5, &found[2], NULL));
    OK(bitshelf_mean_value(db, T("taken"), NULL, 0, &mean, NULL));
    OK(bitshelf_store_values(db, T("early"), T("taken"), T("range(0..3)"), &stored));
    EXPECT(found[0] == -7 && found[1] == 50 && found[2] == 50 && mean == 31 && stored == 2);
}

static void upkeep(void) {
    bitshelf *db;
    bitshelf_statistics stats;
    bitshelf_bytes ids[] = {{T("ada")}, {T("bo")}};
    uint64_t offsets[2], known;
    char shown[64] = "";
    OK(bitshelf_open(T(":memory:"), T("{\"durability\":\"close\"}"), &db));
    OK(bitshelf_set_ids(db, T("staff"), ids, 2, NULL));
    OK(bitshelf_declare_as(db, T("streak"), T("u6"), T("mapped")));
    OK(bitshelf_forget_without_trace(db, ids, 1, &known, NULL));
    OK(bitshelf_offsets_of(db, ids, 2, offsets));
    OK(bitshelf_ids_of(db, offsets + 1, 1, append, shown));
    EXPECT(known == 1 && offsets[0] == UINT64_MAX && strcmp(shown, "bo ") == 0);
    OK(bitshelf_flush(db));
    OK(bitshelf_purge(db));
    OK(bitshelf_compact(db));
    OK(bitshelf_release_memory(db));
    OK(bitshelf_verify(db));
    OK(bitshelf_stats(db, &stats));
    OK(bitshelf_backup(db, T("backup.db")));
    OK(bitshelf_close(db));
    OK(bitshelf_salvage(T("backup.db"), T("salvaged.db"), append, shown));
    OK(bitshelf_open(T("salvaged.db"), NULL, 0, &db));
    EXPECT(stats.ids == 1 && count(db, "staff") == 1 && strcmp(shown, "bo ") == 0);
    OK(bitshelf_close(db));
}

#ifdef BITSHELF_ANALYTICS
static void expect_report(bitshelf *handle, const char *request, const char *rows) {
    char *json;
    size_t length;
    OK(bitshelf_report(handle, T(request), &json, &length));
    EXPECT(strcmp(json, rows) == 0 && length == strlen(rows));
    bitshelf_free(json);
}

static void events(bitshelf *db) {
    const char *details = "{\"at\":\"2025-01-06\",\"property\":{\"to\":\"DE\"},\"sum\":{\"eur\":0.1}}";
    bool is_first;
    char *json;
    bitshelf_bytes visitors[] = {{T("ada")}, {T("bo")}, {T("ada")}, {T("")}};
    bool are_first[4] = {false, false, true, true};
    FAILS(bitshelf_track_many(db, T("visit"), visitors, 4, NULL, 0, NULL), BITSHELF_INVALID, "\"\"");
    OK(bitshelf_track_many(db, T("visit"), visitors, 3, T(details), are_first));
    EXPECT(are_first[0] && are_first[1] && !are_first[2] && are_first[3]);
    OK(bitshelf_track_many(db, T("visit"), NULL, 0, NULL, 0, NULL));
    for (int time = 0; time < 3; time++) {
        OK(bitshelf_track(db, T("buy"), "a\"\0\xff", 4, T(details), &is_first));
        EXPECT(is_first == (time == 0));
    }
    expect_report(db, "{\"report\":\"top\",\"event\":\"buy\",\"sum\":\"eur\",\"split\":\"to\"}",
                  "[{\"segment\":\"DE\",\"user\":\"a\\\"\\u0000\\\\xff\",\"total\":0.3}]");
    expect_report(db, "{\"report\":\"funnel\",\"steps\":[\"buy\",\"buy\"],\"list\":true}", "[]");
    expect_report(db, "{\"report\":\"active\",\"event\":\"buy\",\"store\":\"k\"}", "[{\"users\":1}]");
    FAILS(bitshelf_report(db, T("{\"report\":\"active\",\"event\":\"bye\"}"), &json, NULL),
          BITSHELF_NOT_FOUND, "bye");
    FAILS(bitshelf_report(db, T("{"), &json, NULL), BITSHELF_INVALID, "JSON");
    EXPECT(json == NULL);
    uint64_t joined;
    OK(bitshelf_alias(db, visitors + 1, visitors, 1, &joined));
    EXPECT(joined == 1);
}
#endif

static void *fail(void *db) {
    EXPECT(bitshelf_count((bitshelf *)db, T("a & !b"), NULL) == BITSHELF_INVALID);
    return NULL;
}

static void *commit(void *tx) {
    OK(bitshelf_commit((bitshelf *)tx));
    return NULL;
}

static bool reenter(void *tx, const char *data, size_t length) {
    FAILS(bitshelf_delete((bitshelf *)tx, data, length, NULL), BITSHELF_MISUSE, "another call");
    return false;
}

static void transactions(bitshelf *db) {
    bitshelf *tx, *before;
    pthread_t thread;
    OK(bitshelf_snapshot(db, &before));
    OK(bitshelf_begin(db, &tx));
    OK(bitshelf_set_range(tx, T("t"), 0, 9, NULL));
    FAILS(bitshelf_delete(db, T("a"), NULL), BITSHELF_BUSY, "wait for itself");
    OK(bitshelf_keys(tx, T("*"), reenter, tx));
    EXPECT(count(tx, "t") == 9);
    OK(bitshelf_close(tx));
    OK(bitshelf_begin(db, &tx));
    OK(bitshelf_set_range(tx, T("t"), 0, 2, NULL));
    EXPECT(pthread_create(&thread, NULL, commit, tx) == 0 && pthread_join(thread, NULL) == 0);
    EXPECT(count(db, "t") == 2 && count(before, "t") == 0);
    FAILS(bitshelf_delete(before, T("t"), NULL), BITSHELF_MISUSE, "snapshot");
    FAILS(bitshelf_commit(before), BITSHELF_MISUSE, "transaction");
    FAILS(bitshelf_begin(before, &tx), BITSHELF_MISUSE, "database");
    OK(bitshelf_close(before));
}

static void mistakes(bitshelf *db) {
    bitshelf *other;
    pthread_t thread;
    char message[8];
    EXPECT(pthread_create(&thread, NULL, fail, db) == 0 && pthread_join(thread, NULL) == 0);
    EXPECT(bitshelf_copy_message(db, message, 8) > 8 && strcmp(message, "nothing") == 0);
    FAILS(bitshelf_count(NULL, T("a"), NULL), BITSHELF_MISUSE, "NULL");
    FAILS(bitshelf_count(db, T(NULL), NULL), BITSHELF_MISUSE, "NULL");
    FAILS(bitshelf_count(db, "a", (size_t)-2, NULL), BITSHELF_MISUSE, "negative");
    FAILS(bitshelf_count(db, T("a &"), NULL), BITSHELF_INVALID, "column");
    FAILS(bitshelf_count(db, T("\xff"), NULL), BITSHELF_INVALID, "UTF-8");
    FAILS(bitshelf_list(db, T("a"), 0, NULL, 1, NULL), BITSHELF_MISUSE, "NULL");
    FAILS(bitshelf_keys(db, T("*"), NULL, NULL), BITSHELF_MISUSE, "NULL");
    FAILS(bitshelf_snapshot(db, NULL), BITSHELF_MISUSE, "NULL");
    FAILS(bitshelf_open(T("none"), T("{\"create\":false}"), &other), BITSHELF_NOT_FOUND, "none");
    FAILS(bitshelf_open(T("none"), T("{\"cash\":1}"), &other), BITSHELF_INVALID, "cache");
    OK(bitshelf_close(other));
    EXPECT(bitshelf_copy_message(NULL, message, 7) > 7 && strcmp(message, "\"cash\"") == 0);
}

int main(void) {
    bitshelf *db, *outliving;
    EXPECT(strchr(bitshelf_version(), '.') != NULL);
    OK(bitshelf_open(T("calls.db"), T("{\"cache\":\"8MiB\",\"timeout\":0.1}"), &db));
    bits(db);
    ids(db);
    values(db);
    questions(db);
    keys(db);
    strings(db);
    pages(db);
    upkeep();
#ifdef BITSHELF_ANALYTICS
    events(db);
    bitshelf_free(NULL);
#endif
    transactions(db);
    mistakes(db);
    OK(bitshelf_snapshot(db, &outliving));
    OK(bitshelf_close(db));
    OK(bitshelf_close(outliving));
    return 0;
}
