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
 *           transaction can go on after BITSHELF_INVALID; after any other failure, close it.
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

// What became of a call. After a failure, bitshelf_message() names the cause.
typedef enum {
  BITSHELF_OK = 0,
  // An argument makes no sense, or is past a limit.
  BITSHELF_INVALID = 1,
  // There is no such database, event or segment.
  BITSHELF_NOT_FOUND = 2,
  // Another writer did not finish in time. Try again.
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

// Is shown one name or id, which lasts until it returns and does not end in a zero. It returns
// whether to go on. It must not throw, jump out, or close the handle that called it.
typedef bool (*bitshelf_visitor)(void *context, const char *data, size_t length);

// Some bytes, such as one id of many. The length may be BITSHELF_STRLEN.
typedef struct {
  const char *data;
  size_t length;
} bitshelf_bytes;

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

// Counts the offsets of an expression, such as "any(login:*) - staff".
bitshelf_status bitshelf_count(bitshelf *handle,
                               const char *expr,
                               size_t expr_length,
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

// Replaces a key with the result of an expression. `count` is its size.
bitshelf_status bitshelf_store(bitshelf *handle,
                               const char *key,
                               size_t key_length,
                               const char *expr,
                               size_t expr_length,
                               uint64_t *count);

// Removes a key.
bitshelf_status bitshelf_delete(bitshelf *handle,
                                const char *key,
                                size_t key_length,
                                bool *existed);

// Shows `visit` the name of each key that matches a glob, in order.
bitshelf_status bitshelf_keys(bitshelf *handle,
                              const char *glob,
                              size_t glob_length,
                              bitshelf_visitor visit,
                              void *context);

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

// Runs the report that a JSON object describes, such as {"report":"active","event":"login"}. `json`
// is then an array with an object for each row. It ends in a zero, and the caller frees it with
// bitshelf_free().
bitshelf_status bitshelf_report(bitshelf *handle,
                                const char *request,
                                size_t request_length,
                                char **json,
                                size_t *json_length);

// Frees the result of bitshelf_report(), which must be as it was returned. It does nothing with NULL.
void bitshelf_free(char *json);

// Opens the database in the directory `path`, creating it if there is none. `options` is empty, or
// a JSON object with any of read_only, create, cache, durability, threads, timeout, exclusive, tz
// and ids.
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

// Erases users from every key of ids. Within the hour, nothing of them is left in the files either.
// `known` is how many of the ids were known. `undeclared` is how many keys were left as they are,
// since they are not declared to hold users; if some do, declare them and forget again.
bitshelf_status bitshelf_forget(bitshelf *handle,
                                const bitshelf_bytes *ids,
                                size_t count,
                                uint64_t *known,
                                uint64_t *undeclared);

// Why the last call that failed on this thread did so. The text is the library's, and lasts until
// another call fails on this thread.
const char *bitshelf_message(void);

// The library's version, such as "0.2.0".
const char *bitshelf_version(void);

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

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* BITSHELF_H */
