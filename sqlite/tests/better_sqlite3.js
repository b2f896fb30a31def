// The extension in better-sqlite3, which has its own, newer SQLite and runs it in defensive mode.
// Usage: node better_sqlite3.js FILE
"use strict";
const assert = require("node:assert/strict");
const { Worker, isMainThread } = require("node:worker_threads");
const Database = require("better-sqlite3");

const file = process.argv[2];
const db = new Database(file, { timeout: 60000 });
db.loadExtension(process.env.BITSHELF_SQLITE);
db.pragma("journal_mode = wal");
db.exec("create virtual table if not exists tags using bitshelf");

const insert = db.prepare("insert into tags(key, member) values (?, ?)");
const count = db.prepare("select bitshelf_count('tags', ?)").pluck();
const tag = db.transaction((key, members) => members.forEach((member) => insert.run(key, member)));

function tagInTurns(key) {
  for (let member = 0; member < 200; member++) {
    tag.immediate(key, [member]);
    assert.equal(count.get(key), member + 1);
  }
}

if (isMainThread) {
  tag("tag:beach", [1, 2, 3, 2n ** 62n]);
  db.transaction(() => {
    tag("tag:private", [2]);
    // A nested transaction is a savepoint.
    assert.throws(() => tag("tag:private", [3, -1]), { code: "SQLITE_CONSTRAINT" });
  })();
  const members = db.prepare("select member from tags where tags match ?").pluck().safeIntegers();
  assert.deepEqual(members.all("tag:beach - tag:private"), [1n, 3n, 2n ** 62n]);
  const facets = db.prepare("select key, count from bitshelf_facets('tags', 'tag:beach', 'tag:*')");
  assert.deepEqual(facets.raw().all(), [["tag:beach", 4], ["tag:private", 1]]);
  assert.equal(db.prepare("delete from tags where member = 2").run().changes, 2);
  assert.throws(() => db.exec("delete from tags_log"), /may not be modified/);

  new Worker(__filename, { argv: [file] }).on("exit", (code) => {
    assert.deepEqual([code, count.get("main & worker")], [0, 200]);
    db.exec("insert into tags(tags) values ('rebuild'); alter table tags rename to old; drop table old");
    db.close();
    console.log("better-sqlite3: ok");
  });
  tagInTurns("main");
} else {
  tagInTurns("worker");
}
