/*
 * bitshelf: an embedded, crash-safe, compressed bitmap database.
 * This file is generated from capi/src. The manual is docs/c.md.
 *
 * Text      Each pointer comes with a length, which for text may be BITSHELF_STRLEN. It may be NULL
 *           if the length is 0. Keys and ids are any bytes, and all other text is UTF-8.
 * Results   Pass NULL for a result that is not wanted, unless it is a handle or a report.
 * Owners    The library keeps no pointer that it is given. The caller ends each handle with
 *           bitshelf_close() or bitshelf_commit(), and frees each report with bitshelf_free().
 * Threads   Any number of threads can use a database or a snapshot at once. A transaction can pass
 *           between threads, and takes one call at a time. No call on a handle may run during or
 *           after the call that ends it. A forked child opens the database again.
 * Failures  A write that fails changes nothing, unless its status is BITSHELF_UNKNOWN_OUTCOME. A
 *           transaction can go on after BITSHELF_INVALID; after any other failure, close it. The
 *           cause is kept for the thread, for bitshelf_message(), and for the handle, for
 *           bitshelf_copy_message().
 */

#ifndef BITSHELF_H
#define BITSHELF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of a text that ends in a zero. */
#define BITSHELF_STRLEN ((size_t)-1)
/* Such a text and its length, as two arguments. */
#define BITSHELF_TEXT(text) (text), BITSHELF_STRLEN

/* For a library without analytics, its pkg-config file defines this. */
#ifndef BITSHELF_NO_ANALYTICS
#define BITSHELF_ANALYTICS 1
#endif

// What became of a call. After a failure, bitshelf_message() names the cause.
typedef enum {
  BITSHELF_OK = 0,
  // An argument makes no sense, or is past a limit.
  BITSHELF_INVALID = 1,
  // There is no such database, event or segment.
  BITSHELF_NOT_FOUND = 2,
  // Another writer did not finish in time, or this thread has a transaction open. Try again.
  BITSHELF_BUSY = 3,
  // A pointer is NULL, or the handle cannot do that: it is read-only, of another kind, in use, or
  // its database is closed or was opened before a fork.
  BITSHELF_MISUSE = 4,
  // The file system failed. The handle recovers by itself once the cause has gone.
  BITSHELF_STORAGE = 5,
  // The database's files are damaged.
  BITSHELF_DAMAGED = 6,
  // The file system failed during a commit, which is whole or absent. A later read tells which.
  BITSHELF_UNKNOWN_OUTCOME = 7,
  // A bug in bitshelf.
  BITSHELF_INTERNAL = 8,
} bitshelf_status;

// A database, a snapshot or a transaction. Every read takes any of them. A write takes a
// transaction, or a database, where it is a durable transaction of its own.
typedef struct bitshelf bitshelf;

// Some bytes, such as one id of many. The length may be BITSHELF_STRLEN.
typedef struct {
  const char *data;
  size_t length;
} bitshelf_bytes;

// Is shown one name or id, which lasts until it returns and does not end in a zero. It returns
// whether to go on. It must not throw, jump out, or close the handle that called it.
typedef bool (*bitshelf_visitor)(void *context, const char *data, size_t length);

// What is known of a key. For a missing one, `kind` is NULL and the rest is zero.
typedef struct {
  // "bitmap", "values", "hash" or "rows". The text is the library's, and lasts.
  const char *kind;
  uint64_t count;
  // Its length as a string of bytes.
  uint64_t length;
  uint64_t disk_bytes;
  // In milliseconds since 1970, or 0 for never.
  int64_t expires_at;
  // Whether it is declared to hold users, and whether their offsets are the dictionary's.
  bool holds_users;
  bool has_mapped_ids;
} bitshelf_key_info;

// The offsets from `start` up to but not including `stop`.
typedef struct {
  uint64_t start;
  uint64_t stop;
} bitshelf_run;

// Is shown a key's name and a count, as a bitshelf_visitor is shown a name.
typedef bool (*bitshelf_facet_visitor)(void *context, const char *key, size_t length, uint64_t count);

// Sizes in bytes, and counts since the database was opened.
typedef struct {
  // How many ids the dictionary holds.
  uint64_t ids;
  uint64_t disk_bytes;
  // The part of the page file that is in use.
  uint64_t live_bytes;
  uint64_t cache_budget;
  uint64_t cache_bytes;
  uint64_t cache_hits;
  uint64_t cache_misses;
} bitshelf_statistics;

// An offset and its value.
typedef struct {
  uint64_t offset;
  int64_t value;
} bitshelf_row;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Sets bits given in any order. `changed` is how many were clear.
bitshelf_status bitshelf_set(bitshelf *handle,
                             const char *key,
                             size_t key_length,
                             const uint64_t *offsets,
                             size_t count,
                             uint64_t *changed);

// Clears bits given in any order. `changed` is how many were set.
bitshelf_status bitshelf_clear(bitshelf *handle,
                               const char *key,
                               size_t key_length,
                               const uint64_t *offsets,
                               size_t count,
                               uint64_t *changed);

// Sets the bits from `start` up to but not including `stop`. `changed` is how many were clear.
bitshelf_status bitshelf_set_range(bitshelf *handle,
                                   const char *key,
                                   size_t key_length,
                                   uint64_t start,
                                   uint64_t stop,
                                   uint64_t *changed);

// Reads one bit. A missing key has none set.
bitshelf_status bitshelf_get(bitshelf *handle,
                             const char *key,
                             size_t key_length,
                             uint64_t offset,
                             bool *is_set);

// Replaces a key with the result of an expression. `count` is its size.
bitshelf_status bitshelf_store(bitshelf *handle,
                               const char *key,
                               size_t key_length,
                               const char *expr,
                               size_t expr_length,
                               uint64_t *count);

// Sets bits given in any order, and says in `are_new`, which has room for `count` answers, whether
// each was clear. Of an offset that is given twice, only the first can be.
bitshelf_status bitshelf_set_each(bitshelf *handle,
                                  const char *key,
                                  size_t key_length,
                                  const uint64_t *offsets,
                                  size_t count,
                                  bool *are_new);

// Clears offsets in every bitmap and key of values that matches a pattern. `changed` is how many
// bits and values went.
bitshelf_status bitshelf_clear_in(bitshelf *handle,
                                  const char *pattern,
                                  size_t pattern_length,
                                  const uint64_t *offsets,
                                  size_t count,
                                  uint64_t *changed);

// Clears the bits from `start` up to but not including `stop`. `changed` is how many were set.
bitshelf_status bitshelf_clear_range(bitshelf *handle,
                                     const char *key,
                                     size_t key_length,
                                     uint64_t start,
                                     uint64_t stop,
                                     uint64_t *changed);

// Inverts the bits from `start` up to but not including `stop`.
bitshelf_status bitshelf_flip_range(bitshelf *handle,
                                    const char *key,
                                    size_t key_length,
                                    uint64_t start,
                                    uint64_t stop);

// Reads `count` bits into `are_set`, much faster than a call for each.
bitshelf_status bitshelf_get_many(bitshelf *handle,
                                  const char *key,
                                  size_t key_length,
                                  const uint64_t *offsets,
                                  size_t count,
                                  bool *are_set);

#if defined(BITSHELF_ANALYTICS)
// Records that a user did an event. `details` is empty for an event that happens now, or a JSON
// object with any of at, property, together, count and sum. `is_first` says whether it was the
// user's first of that name that day.
bitshelf_status bitshelf_track(bitshelf *handle,
                               const char *event,
                               size_t event_length,
                               const char *user,
                               size_t user_length,
                               const char *details,
                               size_t details_length,
                               bool *is_first);
#endif

#if defined(BITSHELF_ANALYTICS)
// Records the same event for `count` users, several times faster than a call for each. Unless
// `are_first` is NULL, it has room for `count` answers.
bitshelf_status bitshelf_track_many(bitshelf *handle,
                                    const char *event,
                                    size_t event_length,
                                    const bitshelf_bytes *users,
                                    size_t count,
                                    const char *details,
                                    size_t details_length,
                                    bool *are_first);
#endif

#if defined(BITSHELF_ANALYTICS)
// Runs the report that a JSON object describes, such as {"report":"active","event":"login"}. `json`
// is then an array with an object for each row. It ends in a zero, and the caller frees it with
// bitshelf_free().
bitshelf_status bitshelf_report(bitshelf *handle,
                                const char *request,
                                size_t request_length,
                                char **json,
                                size_t *json_length);
#endif

#if defined(BITSHELF_ANALYTICS)
// Frees the result of bitshelf_report(), which must be as it was returned. It does nothing with NULL.
void bitshelf_free(char *json);
#endif

#if defined(BITSHELF_ANALYTICS)
// Counts all that each of `count` anonymous ids did, and will do, for the user at the same place.
// `joined` is how many ids were newly joined.
bitshelf_status bitshelf_alias(bitshelf *handle,
                               const bitshelf_bytes *anonymous_ids,
                               const bitshelf_bytes *users,
                               size_t count,
                               uint64_t *joined);
#endif

// Opens the database in the directory `path`, creating it if there is none, or with ":memory:"
// a new one that has no files. `options` is empty, or a JSON object with any of read_only, create,
// cache, durability, threads, timeout and exclusive; with analytics also tz and ids.
bitshelf_status bitshelf_open(const char *path,
                              size_t path_length,
                              const char *options,
                              size_t options_length,
                              bitshelf **db);

// The database as it is now. It never changes, and makes no writer wait.
bitshelf_status bitshelf_snapshot(bitshelf *db, bitshelf **snapshot);

// Starts a transaction, once no other is under way. Its reads see its own writes.
bitshelf_status bitshelf_begin(bitshelf *db, bitshelf **transaction);

// Makes a transaction's writes durable and visible. It frees the transaction even if it fails.
bitshelf_status bitshelf_commit(bitshelf *transaction);

// Closes a database, lets go of a snapshot, or rolls a transaction back. It frees the handle even
// if it fails, and does nothing with NULL. End a database's transaction before closing it.
bitshelf_status bitshelf_close(bitshelf *handle);

// Copies why the last call that failed on this handle did so, whichever thread made it. The text is
// cut to `capacity`, ends in a zero, and its whole length is returned, as with snprintf().
//
// A commit's failure is told to its database. NULL stands for the calls that have no handle, or close
// one. Calls that run at once on one handle share its message, so give each a snapshot or a
// transaction of its own.
size_t bitshelf_copy_message(bitshelf *handle,
                             char *text,
                             size_t capacity);

// Adds users to a key by their own ids. `changed` is how many were new to it.
bitshelf_status bitshelf_set_ids(bitshelf *handle,
                                 const char *key,
                                 size_t key_length,
                                 const bitshelf_bytes *ids,
                                 size_t count,
                                 uint64_t *changed);

// Takes users out of a key. `changed` is how many it held.
bitshelf_status bitshelf_clear_ids(bitshelf *handle,
                                   const char *key,
                                   size_t key_length,
                                   const bitshelf_bytes *ids,
                                   size_t count,
                                   uint64_t *changed);

// Says whether a key holds an id.
bitshelf_status bitshelf_has_id(bitshelf *handle,
                                const char *key,
                                size_t key_length,
                                const char *id,
                                size_t id_length,
                                bool *is_held);

// Shows `visit` the id of each user in an expression.
bitshelf_status bitshelf_list_ids(bitshelf *handle,
                                  const char *expr,
                                  size_t expr_length,
                                  bitshelf_visitor visit,
                                  void *context);

// Writes the offset of each of `count` ids to `offsets`. An id that was never seen gets the next
// free one.
bitshelf_status bitshelf_allot(bitshelf *handle,
                               const bitshelf_bytes *ids,
                               size_t count,
                               uint64_t *offsets);

// Says that a key's offsets are those of the database's users, so that bitshelf_forget() reaches
// it. A key that is written by offset, as every key of values is, needs this once.
bitshelf_status bitshelf_declare(bitshelf *handle, const char *key, size_t key_length);

// Erases users from every key of ids. Their bytes leave the files within the hour, or on closing.
// With analytics, a salted hash of each id keeps imports and merges from bringing the user back.
// `known` is how many of the ids were known. `undeclared` is how many keys were left as they are,
// since they are not declared to hold users; if some do, declare them and forget again.
bitshelf_status bitshelf_forget(bitshelf *handle,
                                const bitshelf_bytes *ids,
                                size_t count,
                                uint64_t *known,
                                uint64_t *undeclared);

// The same, keeping no hash.
bitshelf_status bitshelf_forget_without_trace(bitshelf *handle,
                                              const bitshelf_bytes *ids,
                                              size_t count,
                                              uint64_t *known,
                                              uint64_t *undeclared);

// bitshelf_declare() in full. Unless `counter` is empty, each user has a packed counter of that
// kind. `ids` is "mapped", "direct", or empty for the database's own way.
bitshelf_status bitshelf_declare_as(bitshelf *handle,
                                    const char *key,
                                    size_t key_length,
                                    const char *counter,
                                    size_t counter_length,
                                    const char *ids,
                                    size_t ids_length);

// Writes the offset of each of `count` ids to `offsets`, or UINT64_MAX for one that was never seen.
bitshelf_status bitshelf_offsets_of(bitshelf *handle,
                                    const bitshelf_bytes *ids,
                                    size_t count,
                                    uint64_t *offsets);

// Shows `visit` the id of each of `count` offsets in turn. An offset that has none is a failure.
bitshelf_status bitshelf_ids_of(bitshelf *handle,
                                const uint64_t *offsets,
                                size_t count,
                                bitshelf_visitor visit,
                                void *context);

// Shows `visit` the name of each key that matches a pattern, in order.
bitshelf_status bitshelf_keys(bitshelf *handle,
                              const char *pattern,
                              size_t pattern_length,
                              bitshelf_visitor visit,
                              void *context);

// Describes a key.
bitshelf_status bitshelf_info(bitshelf *handle,
                              const char *key,
                              size_t key_length,
                              bitshelf_key_info *info);

// Removes a key.
bitshelf_status bitshelf_delete(bitshelf *handle,
                                const char *key,
                                size_t key_length,
                                bool *existed);

// Moves a key, with its expiry, in place of `to`.
bitshelf_status bitshelf_rename(bitshelf *handle,
                                const char *key,
                                size_t key_length,
                                const char *to,
                                size_t to_length,
                                bool *existed);

// Copies a key, with its expiry, in place of `to`.
bitshelf_status bitshelf_copy(bitshelf *handle,
                              const char *key,
                              size_t key_length,
                              const char *to,
                              size_t to_length,
                              bool *existed);

// Has a key vanish at a time in milliseconds since 1970, or with 0 never. Writing bits leaves that
// as it is.
bitshelf_status bitshelf_expire_at(bitshelf *handle,
                                   const char *key,
                                   size_t key_length,
                                   int64_t milliseconds,
                                   bool *exists);

// Shows `visit` an expression's result as a file, piece by piece. `format` is "roaring32",
// "roaring64" or "redis". If `visit` stops it, the call fails.
bitshelf_status bitshelf_export(bitshelf *handle,
                                const char *expr,
                                size_t expr_length,
                                const char *format,
                                size_t format_length,
                                bitshelf_visitor visit,
                                void *context);

// Replaces a key with such a file, which is in memory. `count` is its number of offsets.
bitshelf_status bitshelf_load(bitshelf *handle,
                              const char *key,
                              size_t key_length,
                              const char *format,
                              size_t format_length,
                              const void *file,
                              size_t file_length,
                              uint64_t *count);

// Writes the text that names exactly this key in an expression, and a zero. `length` is that of the
// text, even if the call fails because it does not fit. Four times `key_length` plus three is enough.
bitshelf_status bitshelf_quote(const char *key,
                               size_t key_length,
                               char *text,
                               size_t capacity,
                               size_t *length);

// The same for the pattern that matches exactly this name, to build a longer pattern from.
bitshelf_status bitshelf_escape(const char *key,
                                size_t key_length,
                                char *text,
                                size_t capacity,
                                size_t *length);

// Counts the offsets of an expression, such as "any(login:*) - staff".
bitshelf_status bitshelf_count(bitshelf *handle,
                               const char *expr,
                               size_t expr_length,
                               uint64_t *count);

// Counts the offsets of an expression from `start` up to but not including `stop`.
bitshelf_status bitshelf_count_range(bitshelf *handle,
                                     const char *expr,
                                     size_t expr_length,
                                     uint64_t start,
                                     uint64_t stop,
                                     uint64_t *count);

// Fills `offsets` with up to `capacity` offsets of an expression, ascending from `start`. `count` is
// how many it wrote. For more, call it again on a snapshot, from one past the last.
bitshelf_status bitshelf_list(bitshelf *handle,
                              const char *expr,
                              size_t expr_length,
                              uint64_t start,
                              uint64_t *offsets,
                              size_t capacity,
                              size_t *count);

// The same, descending from `start`, which may be UINT64_MAX.
bitshelf_status bitshelf_list_reverse(bitshelf *handle,
                                      const char *expr,
                                      size_t expr_length,
                                      uint64_t start,
                                      uint64_t *offsets,
                                      size_t capacity,
                                      size_t *count);

// Fills `offsets` with a uniform random choice of `capacity` offsets, or with all if there are
// fewer. The same seed draws the same sample from the same bits.
bitshelf_status bitshelf_sample(bitshelf *handle,
                                const char *expr,
                                size_t expr_length,
                                uint64_t seed,
                                uint64_t *offsets,
                                size_t capacity,
                                size_t *count);

// The lowest offset. Here and in its kin, where there is none, `is_found` is false and `offset` 0.
bitshelf_status bitshelf_min(bitshelf *handle,
                             const char *expr,
                             size_t expr_length,
                             uint64_t *offset,
                             bool *is_found);

// The highest offset.
bitshelf_status bitshelf_max(bitshelf *handle,
                             const char *expr,
                             size_t expr_length,
                             uint64_t *offset,
                             bool *is_found);

// The first offset from `start` on that the expression has.
bitshelf_status bitshelf_first_set(bitshelf *handle,
                                   const char *expr,
                                   size_t expr_length,
                                   uint64_t start,
                                   uint64_t *offset,
                                   bool *is_found);

// The first offset from `start` on that the expression lacks.
bitshelf_status bitshelf_first_clear(bitshelf *handle,
                                     const char *expr,
                                     size_t expr_length,
                                     uint64_t start,
                                     uint64_t *offset,
                                     bool *is_found);

// The offset that has `n` lower ones.
bitshelf_status bitshelf_select(bitshelf *handle,
                                const char *expr,
                                size_t expr_length,
                                uint64_t n,
                                uint64_t *offset,
                                bool *is_found);

// Counts the offsets at or below `offset`.
bitshelf_status bitshelf_rank(bitshelf *handle,
                              const char *expr,
                              size_t expr_length,
                              uint64_t offset,
                              uint64_t *rank);

// Fills `runs` with up to `capacity` stretches of set bits, from `start` up to but not including
// `stop`. For more, call it again on a snapshot, from the last one's `stop`.
bitshelf_status bitshelf_runs(bitshelf *handle,
                              const char *expr,
                              size_t expr_length,
                              uint64_t start,
                              uint64_t stop,
                              bitshelf_run *runs,
                              size_t capacity,
                              size_t *count);

// The same for stretches of clear bits.
bitshelf_status bitshelf_gaps(bitshelf *handle,
                              const char *expr,
                              size_t expr_length,
                              uint64_t start,
                              uint64_t stop,
                              bitshelf_run *runs,
                              size_t capacity,
                              size_t *count);

// Shows `visit` how many of the expression's offsets each bitmap that matches `pattern` has: the
// `limit` largest counts, largest first and without zeros. `limit` may be SIZE_MAX.
bitshelf_status bitshelf_facets(bitshelf *handle,
                                const char *expr,
                                size_t expr_length,
                                const char *pattern,
                                size_t pattern_length,
                                size_t limit,
                                bitshelf_facet_visitor visit,
                                void *context);

// Says whether some offset is in both expressions.
bitshelf_status bitshelf_overlaps(bitshelf *handle,
                                  const char *a,
                                  size_t a_length,
                                  const char *b,
                                  size_t b_length,
                                  bool *do_overlap);

// Says whether every offset of `a` is in `b`.
bitshelf_status bitshelf_is_subset(bitshelf *handle,
                                   const char *a,
                                   size_t a_length,
                                   const char *b,
                                   size_t b_length,
                                   bool *is_subset);

// Writes to `counts[k]` how many offsets are in exactly `k` of the expressions. `counts` has room
// for `count + 1` numbers, and the first is 0.
bitshelf_status bitshelf_histogram(bitshelf *handle,
                                   const bitshelf_bytes *exprs,
                                   size_t count,
                                   uint64_t *counts);

// Writes to `counts[r * column_count + c]` how many offsets the expressions `rows[r]` and
// `columns[c]` share.
bitshelf_status bitshelf_intersections(bitshelf *handle,
                                       const bitshelf_bytes *rows,
                                       size_t row_count,
                                       const bitshelf_bytes *columns,
                                       size_t column_count,
                                       uint64_t *counts);

// Why the last call that failed on this thread did so. The text is the library's, and lasts until
// another call fails on this thread.
const char *bitshelf_message(void);

// The library's version, such as "0.3.0".
const char *bitshelf_version(void);

// Reads `length` of a key's bytes from `start` on, in Redis's order of bits. Past its end they are
// 0.
bitshelf_status bitshelf_read_bytes(bitshelf *handle,
                                    const char *key,
                                    size_t key_length,
                                    uint64_t start,
                                    void *data,
                                    size_t length);

// Overwrites a key's bytes from `start` on.
bitshelf_status bitshelf_write_bytes(bitshelf *handle,
                                     const char *key,
                                     size_t key_length,
                                     uint64_t start,
                                     const void *data,
                                     size_t length);

// Reads the packed counter with this index. `kind` is "u1" to "u63", or "i1" to "i64".
bitshelf_status bitshelf_field(bitshelf *handle,
                               const char *key,
                               size_t key_length,
                               const char *kind,
                               size_t kind_length,
                               uint64_t index,
                               int64_t *value);

// Writes a packed counter. A value that does not fit is refused if `overflow` is empty; it may also
// be "wrap" or "saturate".
bitshelf_status bitshelf_set_field(bitshelf *handle,
                                   const char *key,
                                   size_t key_length,
                                   const char *kind,
                                   size_t kind_length,
                                   uint64_t index,
                                   int64_t value,
                                   const char *overflow,
                                   size_t overflow_length,
                                   int64_t *old_value);

// Adds to a packed counter.
bitshelf_status bitshelf_add_field(bitshelf *handle,
                                   const char *key,
                                   size_t key_length,
                                   const char *kind,
                                   size_t kind_length,
                                   uint64_t index,
                                   int64_t amount,
                                   const char *overflow,
                                   size_t overflow_length,
                                   int64_t *new_value);

// Gives each of `count` fields of a hash the value at the same place. `added` is how many were new.
bitshelf_status bitshelf_hash_set(bitshelf *handle,
                                  const char *key,
                                  size_t key_length,
                                  const bitshelf_bytes *fields,
                                  const bitshelf_bytes *values,
                                  size_t count,
                                  uint64_t *added);

// Removes fields from a hash. `removed` is how many it had.
bitshelf_status bitshelf_hash_remove(bitshelf *handle,
                                     const char *key,
                                     size_t key_length,
                                     const bitshelf_bytes *fields,
                                     size_t count,
                                     uint64_t *removed);

// Shows `visit` the value of a field, if the hash has it.
bitshelf_status bitshelf_hash_get(bitshelf *handle,
                                  const char *key,
                                  size_t key_length,
                                  const char *field,
                                  size_t field_length,
                                  bitshelf_visitor visit,
                                  void *context);

// Shows `visit` each field of a hash, and after each its value.
bitshelf_status bitshelf_hash_items(bitshelf *handle,
                                    const char *key,
                                    size_t key_length,
                                    bitshelf_visitor visit,
                                    void *context);

// Makes every write so far survive power loss, under a weaker durability.
bitshelf_status bitshelf_flush(bitshelf *db);

// Makes the files as small as they can be, now. Reads and writes go on meanwhile.
bitshelf_status bitshelf_compact(bitshelf *db);

// Leaves nothing that was deleted or forgotten in any file, now. It needs room for a second copy.
bitshelf_status bitshelf_purge(bitshelf *db);

// Gives back as much memory as it can, as when the system warns that it is short.
bitshelf_status bitshelf_release_memory(bitshelf *db);

// Makes the directory `to` a copy of the database, or brings an earlier copy up to date.
bitshelf_status bitshelf_backup(bitshelf *db, const char *to, size_t to_length);

// Checks every stored byte. If anything is wrong, the status is BITSHELF_DAMAGED, and the message
// has a line for each problem.
bitshelf_status bitshelf_verify(bitshelf *db);

// Measures the database.
bitshelf_status bitshelf_stats(bitshelf *db, bitshelf_statistics *stats);

// Copies what is sound in the damaged database at `from` to the new directory `to`, and shows `visit`
// a line for each loss.
bitshelf_status bitshelf_salvage(const char *from,
                                 size_t from_length,
                                 const char *to,
                                 size_t to_length,
                                 bitshelf_visitor visit,
                                 void *context);

// Gives each of `count` offsets the value at the same place.
bitshelf_status bitshelf_set_values(bitshelf *handle,
                                    const char *key,
                                    size_t key_length,
                                    const uint64_t *offsets,
                                    const int64_t *values,
                                    size_t count,
                                    uint64_t *changed);

// Adds to each offset's value, which starts from 0. If any result overflows, none is changed.
bitshelf_status bitshelf_add_values(bitshelf *handle,
                                    const char *key,
                                    size_t key_length,
                                    const uint64_t *offsets,
                                    const int64_t *values,
                                    size_t count,
                                    uint64_t *changed);

// Takes away the values of offsets. `changed` is how many had one.
bitshelf_status bitshelf_clear_values(bitshelf *handle,
                                      const char *key,
                                      size_t key_length,
                                      const uint64_t *offsets,
                                      size_t count,
                                      uint64_t *changed);

// Reads an offset's value. Where it has none, `value` is 0.
bitshelf_status bitshelf_value(bitshelf *handle,
                               const char *key,
                               size_t key_length,
                               uint64_t offset,
                               int64_t *value,
                               bool *has_value);

// Adds up the values of a key, or of the keys that match a glob. Unless `expr` is empty, only its
// offsets count. A sum that does not fit is refused.
bitshelf_status bitshelf_sum_values(bitshelf *handle,
                                    const char *keys,
                                    size_t keys_length,
                                    const char *expr,
                                    size_t expr_length,
                                    int64_t *sum);

// The lowest of the values that bitshelf_sum_values() would add up, if there are any.
bitshelf_status bitshelf_min_value(bitshelf *handle,
                                   const char *keys,
                                   size_t keys_length,
                                   const char *expr,
                                   size_t expr_length,
                                   int64_t *value,
                                   bool *has_value);

// The highest.
bitshelf_status bitshelf_max_value(bitshelf *handle,
                                   const char *keys,
                                   size_t keys_length,
                                   const char *expr,
                                   size_t expr_length,
                                   int64_t *value,
                                   bool *has_value);

// Their mean.
bitshelf_status bitshelf_mean_value(bitshelf *handle,
                                    const char *keys,
                                    size_t keys_length,
                                    const char *expr,
                                    size_t expr_length,
                                    double *value,
                                    bool *has_value);

// The lowest of them that has at least `share`, from 0 to 1, of all at or below it.
bitshelf_status bitshelf_quantile(bitshelf *handle,
                                  const char *keys,
                                  size_t keys_length,
                                  const char *expr,
                                  size_t expr_length,
                                  double share,
                                  int64_t *value,
                                  bool *has_value);

// Reads the values of `count` offsets, much faster than a call for each. Unless `have_values` is
// NULL, it has room for `count` answers.
bitshelf_status bitshelf_values_at(bitshelf *handle,
                                   const char *key,
                                   size_t key_length,
                                   const uint64_t *offsets,
                                   size_t count,
                                   int64_t *values,
                                   bool *have_values);

// Fills `rows` with up to `capacity` offsets and their values, by ascending offset from `start`.
bitshelf_status bitshelf_list_values(bitshelf *handle,
                                     const char *keys,
                                     size_t keys_length,
                                     const char *expr,
                                     size_t expr_length,
                                     uint64_t start,
                                     bitshelf_row *rows,
                                     size_t capacity,
                                     size_t *count);

// Fills `rows` with up to `capacity` offsets in order of value; equal values go by offset. `after`
// is NULL for the first page, and then the last row of the page before.
bitshelf_status bitshelf_page_of_values(bitshelf *handle,
                                        const char *keys,
                                        size_t keys_length,
                                        const char *expr,
                                        size_t expr_length,
                                        bool descending,
                                        const bitshelf_row *after,
                                        bitshelf_row *rows,
                                        size_t capacity,
                                        size_t *count);

// Replaces a key with the values that bitshelf_sum_values() would add up. `count` is their number.
bitshelf_status bitshelf_store_values(bitshelf *handle,
                                      const char *key,
                                      size_t key_length,
                                      const char *keys,
                                      size_t keys_length,
                                      const char *expr,
                                      size_t expr_length,
                                      uint64_t *count);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* BITSHELF_H */
