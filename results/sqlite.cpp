#include "results/sqlite.h"

#include <sqlite3.h>

#include <cmath>

#include "support/errors.h"

namespace jostle {
namespace {

void check(int status, sqlite3* database) {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  const char* path = sqlite3_db_filename(database, "main");
  const std::string message =
      concat(path != nullptr ? path : "results", ": ", sqlite3_errmsg(database));
  if (status == SQLITE_NOTADB || status == SQLITE_CORRUPT) {
    refuse(message, ". Restore the file, or use another folder.");
  }
  const bool out_of_room = status == SQLITE_FULL || status == SQLITE_IOERR;
  fail(message, out_of_room ? ". Free some disk space; the same command then resumes." : ".");
}

}  // namespace

Statement::Statement(sqlite3* database, const std::string& sql)
    : database_(database), statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* prepared = nullptr;
  check(sqlite3_prepare_v2(database, sql.c_str(), -1, &prepared, nullptr), database);
  statement_.reset(prepared);
}

Statement& Statement::with(int64_t value) {
  check(sqlite3_bind_int64(statement_.get(), ++filled_, value), database_);
  return *this;
}

Statement& Statement::with(double value) {
  check(sqlite3_bind_double(statement_.get(), ++filled_, value), database_);
  return *this;
}

Statement& Statement::with(const std::string& text) {
  check(sqlite3_bind_text64(statement_.get(), ++filled_, text.data(), text.size(), SQLITE_TRANSIENT,
                            SQLITE_UTF8),
        database_);
  return *this;
}

Statement& Statement::with(Bytes blob) {
  check(
      sqlite3_bind_blob64(statement_.get(), ++filled_, blob.data(), blob.size(), SQLITE_TRANSIENT),
      database_);
  return *this;
}

bool Statement::step() {
  const int status = sqlite3_step(statement_.get());
  if (status == SQLITE_ROW) return true;
  sqlite3_reset(statement_.get());
  sqlite3_clear_bindings(statement_.get());
  filled_ = 0;
  check(status, database_);
  return false;
}

int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

double Statement::real(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL
             ? NAN
             : sqlite3_column_double(statement_.get(), column);
}

std::string Statement::text(int column) const { return std::string(as_text(blob(column))); }

Bytes Statement::blob(int column) const {
  const auto* first = static_cast<const std::byte*>(sqlite3_column_blob(statement_.get(), column));
  return {first, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

Database::Database(const std::filesystem::path& path, bool writable)
    : database_(nullptr, sqlite3_close_v2) {
  sqlite3* opened = nullptr;
  const int access = writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
  const int status = sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &opened,
                                     access | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(opened);
  if (status != SQLITE_OK) {
    refuse(path.string(), ": ", sqlite3_errstr(status), ". Check its permissions.");
  }
  constexpr int kBusyMilliseconds = 30'000;
  sqlite3_busy_timeout(opened, kBusyMilliseconds);
}

void Database::execute(const std::string& sql) const {
  check(sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr), database_.get());
}

int64_t Database::integer(const std::string& sql) const {
  Statement query = prepare(sql);
  return query.step() ? query.integer(0) : 0;
}

void Database::transact(const std::function<void()>& work) const {
  execute("BEGIN");
  try {
    work();
    execute("COMMIT");
  } catch (...) {
    sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

}  // namespace jostle
