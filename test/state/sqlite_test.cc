#include "state/sqlite.h"

#include "state/commit_log.h"
#include "state/entries.h"
#include "state/namespaces.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace lakegate::state {
namespace {

class Sqlite : public testing::Test {
 protected:
  bool Has(const std::string& name) {
    return Must(database->Read([&](Sql& sql) { return FindNamespace(sql, name); })).has_value();
  }

  TempDir folder;
  std::string path = folder.path() + "/state.db";
  std::unique_ptr<Database> database = Must(OpenSqlite(path));
};

TEST_F(Sqlite, KeepsTextAsTextAcrossAReopening) {
  const std::string name = "'); DROP TABLE namespaces; -- $2";
  Must(database->Write([&](Sql& sql) { return PutNamespace(sql, name, {}); }));
  database = Must(OpenSqlite(path));
  EXPECT_TRUE(Has(name));
}

TEST_F(Sqlite, AFailedStepUndoesTheWholeTransaction) {
  const auto put = [](Sql& sql) { return PutNamespace(sql, "a", {}); };
  EXPECT_TRUE(Refused(database->Write(put, [](Sql&) -> Status { return Invalid("no"); }),
                      ErrorKind::kInvalid, "no"));
  EXPECT_FALSE(database->Write(put, [](Sql&) -> Status { throw std::runtime_error("no"); }));
  EXPECT_FALSE(Has("a"));
}

TEST_F(Sqlite, RefusesTheStateOfALaterRelease) {
  Must(database->Write([](Sql& sql) { return sql.Execute("INSERT INTO versions VALUES (999)"); }));
  EXPECT_TRUE(Refused(OpenSqlite(path), ErrorKind::kInvalid, "upgrade Lakegate"));
}

TEST_F(Sqlite, TheCommitLogIsBounded) {
  Must(database->Write([](Sql& sql) -> Status {
    LG_TRY(PutNamespace(sql, "db", {}));
    LG_TRY(InsertEntry(sql, {1, "db", "t"}));
    std::vector<LoggedCommit> commits(kCommitLogLength + 1);
    for (int64_t id = 0; LoggedCommit& commit : commits) commit.snapshot_id = ++id;
    LG_TRY(LogCommits(sql, 1, commits, 0));
    EXPECT_TRUE(LG_TRY(FindCommit(sql, 1, 1)));
    LG_TRY(LogCommits(sql, 1, std::array{LoggedCommit{-1}}, kCommitLogMinAgeMs + 1));
    EXPECT_FALSE(LG_TRY(FindCommit(sql, 1, 1)));
    EXPECT_TRUE(LG_TRY(FindCommit(sql, 1, 3)));
    return {};
  }));
}

}  // namespace
}  // namespace lakegate::state
