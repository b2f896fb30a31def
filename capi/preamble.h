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
