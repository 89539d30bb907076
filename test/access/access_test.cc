#include <fstream>

#include "access/authority.h"
#include "access/principals.h"
#include "access/secret_key.h"
#include "catalog/test_catalog.h"
#include "support/faulty_database.h"

namespace lakegate::access {
namespace {

using enum ErrorKind;
using enum Level;

Scope On(std::string_view text) { return Must(ParseScope(text)); }

TEST(Grants, CoverWhatLiesBeneathAndNothingBeside) {
  Caller caller("ann");
  caller.Allow(kWrite, On("sales.eu.*"));
  caller.Allow(kRead, On("sales.eu.*"));
  caller.Allow(kRead, On("hr.people"));
  for (const char* scope : {"sales.eu.*", "sales.eu.orders", "sales.eu.de.orders"})
    EXPECT_TRUE(caller.May(kWrite, On(scope))) << scope;
  for (const char* scope : {"*", "sales.*", "sales.eu", "sales.europe.t", "`sales.eu`.t", "hr.*",
                            "hr.people.t", "hr.pay"})
    EXPECT_FALSE(caller.May(kRead, On(scope))) << scope;
  EXPECT_TRUE(caller.May(kRead, On("hr.people")));
  EXPECT_TRUE(Refused(caller.Require(kAdmin, On("sales.eu.t")), kForbidden,
                      "ann lacks the grant: admin on sales.eu.t"));
  EXPECT_TRUE(caller.Sees({"sales"}) && caller.Sees({"hr"}));
  EXPECT_FALSE(caller.Sees({"sales", "us"}) || caller.Sees({"sale"}));
}

TEST(Grants, TellATableNamedStarFromItsNamespace) {
  for (const char* text : {"*", "db.*", "db.`*`", "`a.b`.*"}) EXPECT_EQ(ScopeText(On(text)), text);
  Caller caller("ann");
  caller.Allow(kAdmin, On("db.`*`"));
  EXPECT_FALSE(caller.May(kRead, On("db.t")));
  EXPECT_TRUE(Refused(ParseScope("db"), kInvalid, "db.*"));
}

class Tokens : public catalog::TestCatalog {
 protected:
  static constexpr const char* kAdminToken = "the-admins-own-token";

  Tokens() { std::ofstream(folder.path() + "/token") << kAdminToken << '\n'; }

  std::unique_ptr<Authority> Open(state::Database& state) {
    return Must(Authority::Open(state, store, "file:///lake", clock,
                                {.admin_token_file = folder.path() + "/token"}));
  }
  void SetUp() override { authority = Open(*database); }

  Status Change(const state::Step& step) {
    return authority->Change(step, {"admin", "change", {"subject"}});
  }
  std::string AddPrincipal(const std::string& name) {
    std::string token = NewToken();
    Must(Change([&](state::Sql& sql) { return CreatePrincipal(sql, name, token, 0); }));
    return token;
  }
  void Grant(const std::string& name, Level level, std::string_view scope) {
    Must(Change([&](state::Sql& sql) { return SetGrant(sql, name, On(scope), level); }));
  }
  Result<CallerPtr> HolderOf(std::string_view token) {
    return authority->Authenticate(fmt::format("Bearer {}", token));
  }

  std::unique_ptr<Authority> authority;
};

TEST_F(Tokens, NameTheirHolderOnEveryNodeAndNobodyElse) {
  const auto other_node = Open(*database);
  EXPECT_FALSE(other_node->Authenticate("Bearer " + NewToken()));
  const std::string token = AddPrincipal("ann");
  EXPECT_EQ(Must(other_node->Authenticate("bearer " + token))->name(), "ann");
  EXPECT_FALSE(Must(HolderOf(token))->May(kRead, On("db.t")));
  EXPECT_TRUE(Must(HolderOf(kAdminToken))->May(kAdmin, {}));
  EXPECT_TRUE(Refused(HolderOf(token + "0"), kForbidden, "not valid"));
  EXPECT_TRUE(Refused(authority->Authenticate("Basic " + token), kForbidden, "needs a token"));

  EXPECT_TRUE(other_node->IsNode("Bearer " + authority->node_token()));
  EXPECT_FALSE(authority->IsNode(fmt::format("Bearer {}", kAdminToken)));
  EXPECT_FALSE(HolderOf(authority->node_token()));
}

TEST_F(Tokens, AnAccessTokenExpiresAndCannotBeEdited) {
  const std::string token = AddPrincipal("ann");
  AddPrincipal("bob");
  EXPECT_FALSE(authority->Issue("bob", token));
  const std::string issued = Must(authority->Issue("ann", token)).text;
  EXPECT_FALSE(authority->Issue("ann", issued));
  EXPECT_FALSE(HolderOf(std::string(issued).replace(issued.find("616e6e"), 6, "626f62")));
  EXPECT_FALSE(HolderOf(std::string(issued).insert(issued.find("_18") + 1, "9")));

  clock.Advance(kHourMs - 1);
  const std::string renewed = Must(authority->Renew(issued)).text;
  clock.Advance(1);
  EXPECT_TRUE(Refused(HolderOf(issued), kForbidden, "expired"));
  EXPECT_FALSE(authority->Renew(issued));
  EXPECT_EQ(Must(HolderOf(renewed))->name(), "ann");
}

TEST_F(Tokens, RotationEndsThemAndADropEndsTheGrantsToo) {
  const std::string old = AddPrincipal("ann");
  Grant("ann", kRead, "db.*");
  const std::string issued = Must(authority->Issue("ann", old)).text;
  const std::string fresh = NewToken();
  Must(Change([&](state::Sql& sql) { return ReplaceToken(sql, "ann", fresh, 0); }));
  EXPECT_FALSE(HolderOf(old) || HolderOf(issued));
  EXPECT_TRUE(Must(HolderOf(fresh))->May(kRead, On("db.t")));

  Must(Change([&](state::Sql& sql) { return DropPrincipal(sql, "ann"); }));
  EXPECT_FALSE(HolderOf(fresh));
  EXPECT_FALSE(Must(HolderOf(AddPrincipal("ann")))->May(kRead, On("db.t")));
}

TEST_F(Tokens, ARefusedChangeQuotesNoTokenAndIsNotAudited) {
  const std::string token = AddPrincipal("ann");
  const Status pasted = Change([&](state::Sql& sql) { return DropPrincipal(sql, token); });
  ASSERT_TRUE(Refused(pasted, kInvalid, "looks like a token"));
  EXPECT_FALSE(pasted.error().message.contains(token));
  for (const char* name : {"admin", "ann", "", "user:ann", "a b"})
    EXPECT_FALSE(Change([&](state::Sql& sql) { return CreatePrincipal(sql, name, "t", 0); }));
  EXPECT_EQ(Must(authority->audit().List({.limit = 10})).size(), 1U);
}

TEST_F(Tokens, AnEventIsStoredWhenItsRecordingReturns) {
  // The log's own listing would flush first.
  const auto stored = [&](const char* action) {
    const auto entries = Must(database->Read(
        [&](state::Sql& sql) { return ListAuditEntries(sql, {.action = action, .limit = 100}); }));
    int64_t requests = 0;
    for (const state::AuditEntry& entry : entries) requests += entry.requests;
    return requests;
  };
  for (int round = 1; round <= 3; ++round) {
    const std::string table = fmt::format("db.t{}", round);
    authority->audit().Record({"ann", "ingest", {table}});
    EXPECT_EQ(stored("ingest"), round);
    authority->audit().Record({"ann", "scan", {table}, "", Outcome::kRefused});
    EXPECT_EQ(stored("scan"), round);
    authority->audit().Record({"ann", "move-consumer", {"db.t"}});
    EXPECT_EQ(stored("move-consumer"), round);
  }
  {
    std::vector<std::jthread> callers;
    callers.reserve(16);
    for (int i = 0; i < 16; ++i) {
      callers.emplace_back([&] {
        authority->audit().Record({"ann", "ingest", {"db.shared"}});
        EXPECT_GT(stored("ingest"), 3);
      });
    }
  }
  EXPECT_EQ(Must(authority->audit().List({.subject = "db.shared", .limit = 9})).at(0).requests, 16);
}

TEST_F(Tokens, NeitherAReadNorARequestDuringAnOutageWaitsForTheAuditLog) {
  std::atomic<bool> is_down = false;
  int writes = 0;  // Those of this thread, and not of the log's own.
  FaultyDatabase faulty(
      Must(state::OpenSqlite(folder.path() + "/faulty")),
      [&, caller = std::this_thread::get_id()](std::string_view operation, bool write) -> Status {
        if (!write || operation != "begin") return {};
        if (std::this_thread::get_id() == caller) ++writes;
        return is_down ? Fail(kUnavailable, "down") : Status();
      });
  AuditLog log(faulty, clock, kDayMs);
  log.Record({"ann", "ingest", {"db.t"}});
  writes = 0;
  for (int i = 0; i < 50; ++i) {
    log.Record({"ann", "ingest", {"db.t"}});
    log.Record({"ann", "sign", {}});
  }
  EXPECT_EQ(writes, 0);

  is_down = true;
  for (int i = 0; i < 50; ++i) log.Record({"ann", "take-lock", {"db.*"}});
  // A flush of the log's thread that ended just before the outage may allow a second attempt.
  EXPECT_LE(writes, 2);
  is_down = false;
  EXPECT_EQ(Must(log.List({.action = "take-lock", .limit = 9})).at(0).requests, 50);
}

TEST_F(Tokens, RevocationsOutlastARestoreOfTheState) {
  const std::string ann = AddPrincipal("ann");
  const std::string bob = AddPrincipal("bob");
  Grant("ann", kAdmin, "a.*");
  Grant("ann", kRead, "b.*");
  Grant("ann", kRead, "c.*");
  for (const std::string suffix : {"", "-wal"})
    std::filesystem::copy(folder.path() + "/state" + suffix, folder.path() + "/backup" + suffix);
  Grant("ann", kRead, "a.*");
  Must(Change([&](state::Sql& sql) { return RevokeGrant(sql, "ann", On("b.*")); }));
  Must(Change([&](state::Sql& sql) { return DropPrincipal(sql, "bob"); }));
  authority.reset();

  database = Must(state::OpenSqlite(folder.path() + "/backup"));
  authority = Open(*database);
  EXPECT_FALSE(HolderOf(bob));
  EXPECT_EQ(Must(HolderOf(ann))->grants(),
            (std::map<std::string, Level>{{"a.*", kRead}, {"c.*", kRead}}));
  EXPECT_EQ(Must(authority->audit().List({.action = "revoke-again", .limit = 10})).size(), 2U);
}

TEST_F(Tokens, ARevocationHoldsWhileStorageFailsAndARestartTrustsOnlyTheAdmin) {
  authority.reset();
  std::atomic<bool> is_down = false;
  store.intercept = [&](std::string_view, std::string_view) {
    return is_down ? Fail(kUnavailable, "down") : Status();
  };
  authority = Open(*database);
  const std::string ann = AddPrincipal("ann");
  const std::string bob = AddPrincipal("bob");
  is_down = true;
  EXPECT_TRUE(IsUnknownOutcome(Change([&](state::Sql& sql) { return DropPrincipal(sql, "bob"); })));
  EXPECT_TRUE(Refused(HolderOf(bob), kForbidden, "revoked"));

  authority = Open(*database);
  EXPECT_TRUE(Refused(HolderOf(ann), kUnavailable, "compared with storage"));
  EXPECT_TRUE(HolderOf(kAdminToken));
  is_down = false;
  EXPECT_TRUE(HolderOf(ann));
  authority.reset();
}

TEST(SecretKeyTest, OpensOnlyWhatItSealedForThatOwner) {
  const TempDir folder;
  const TempDir elsewhere;
  const SecretKey key(folder.path(), "");
  const std::string sealed = Must(key.Seal("hunter2", "source a"));
  EXPECT_NE(Must(key.Seal("hunter2", "source a")), sealed);
  EXPECT_EQ(Must(SecretKey(elsewhere.path(), key.path()).Open(sealed, "source a")), "hunter2");
  using enum std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(key.path()).permissions(), owner_read | owner_write);

  EXPECT_TRUE(Refused(key.Open(sealed, "source b"), kInvalid, "cannot decrypt"));
  std::string edited = sealed;
  edited.back() = edited.back() == '0' ? '1' : '0';
  EXPECT_TRUE(Refused(key.Open(edited, "source a"), kInvalid, "cannot decrypt"));
  EXPECT_TRUE(Refused(key.Open(sealed.substr(0, 30), "source a"), kInvalid, "damaged"));
  const SecretKey other(elsewhere.path(), "");
  Must(other.Seal("", ""));
  EXPECT_TRUE(Refused(other.Open(sealed, "source a"), kInvalid, "not their key"));
}

TEST(SecretKeyTest, NeverMakesAGivenFileAndRefusesAShortOne) {
  const TempDir folder;
  const SecretKey key(folder.path(), folder.path() + "/given");
  EXPECT_TRUE(Refused(key.Seal("secret", "owner"), kInvalid, "cannot read"));
  std::ofstream(key.path()) << "short";
  EXPECT_TRUE(Refused(key.Check(), kInvalid, "openssl rand"));
}

}  // namespace
}  // namespace lakegate::access
