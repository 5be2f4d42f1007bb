// The little of SQLite that the store needs, with ownership and exceptions.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "support/files.h"

struct sqlite3;
struct sqlite3_stmt;

namespace jostle {

class Statement {
 public:
  Statement(sqlite3* database, const std::string& sql);

  // These fill the parameters in order. Those left out are NULL, as is NaN.
  Statement& with(int64_t value);
  Statement& with(double value);
  Statement& with(const std::string& text);
  Statement& with(Bytes blob);

  // True if there is a row to read. After the last, the statement can be filled and run again.
  bool step();

  int64_t integer(int column) const;
  double real(int column) const;
  std::string text(int column) const;
  Bytes blob(int column) const;

 private:
  sqlite3* database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  int filled_ = 0;
};

class Database {
 public:
  Database(const std::filesystem::path& path, bool writable);

  void execute(const std::string& sql) const;
  Statement prepare(const std::string& sql) const { return {database_.get(), sql}; }
  int64_t integer(const std::string& sql) const;

  // All of `work` is stored, or none.
  void transact(const std::function<void()>& work) const;

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
};

}  // namespace jostle
