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

static void expect_report(bitshelf *handle, const char *request, const char *rows) {
    char *json;
    size_t length;
    OK(bitshelf_report(handle, T(request), &json, &length));
    EXPECT(strcmp(json, rows) == 0 && length == strlen(rows));
    bitshelf_free(json);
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
    FAILS(bitshelf_delete(db, T("a"), NULL), BITSHELF_BUSY, "in time");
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
    bitshelf_free(NULL);
}

int main(void) {
    bitshelf *db, *outliving;
    EXPECT(strchr(bitshelf_version(), '.') != NULL);
    OK(bitshelf_open(T("calls.db"), T("{\"cache\":\"8MiB\",\"timeout\":0.1}"), &db));
    bits(db);
    ids(db);
    values(db);
    events(db);
    transactions(db);
    mistakes(db);
    OK(bitshelf_snapshot(db, &outliving));
    OK(bitshelf_close(db));
    OK(bitshelf_close(outliving));
    return 0;
}
