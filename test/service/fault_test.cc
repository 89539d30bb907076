#include "base/log.h"
#include "service/simulated_lake.h"
#include "state/staging.h"

namespace lakegate::service {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Rows with the ids from `first`.
std::string RowsOf(int64_t first, int64_t count, std::string_view more = "") {
  std::string rows;
  for (int64_t id = first; id < first + count; ++id)
    rows += std::format("{{\"id\":{},\"part\":{}{}}}\n", id, id % 2, more);
  return rows;
}

struct Batch {
  int64_t first;
  int64_t count;
  std::string more;
};

enum class Outcome { kUntried, kAccepted, kRefused, kUnknown };

template <typename T>
Outcome OutcomeOf(const Result<T>& result) {
  return result                                              ? Outcome::kAccepted
         : result.error().kind == ErrorKind::kUnknownOutcome ? Outcome::kUnknown
                                                             : Outcome::kRefused;
}

// A producer that creates the table, adds a column and sends a bulk request, beside an engine whose
// second append is stale.
class Story : public SimulatedLake {
 public:
  using SimulatedLake::SimulatedLake;

  void Play() {
    for (size_t i = 0; i < batches_.size(); ++i) {
      batch_outcomes_[i] = OutcomeOf(SendBatch(i));
      if (batch_outcomes_[i] != Outcome::kAccepted) break;
      if (i == 0) PlayEngine();
      if (i == 1) std::ignore = lake->Load(name);
    }
    std::ignore = lake->Drain();
  }

  void CheckWhatWasSaid() {
    Must(lake->Drain());
    const std::vector<int64_t> ids = IngestedIds();
    for (const auto& [batch, outcome] : std::views::zip(batches_, batch_outcomes_)) {
      const auto present = std::ranges::count_if(
          ids, [&](int64_t id) { return id >= batch.first && id < batch.first + batch.count; });
      ExpectPresence(outcome, present, batch.count);
    }
    for (const auto& [file, outcome] : std::views::zip(files_, commit_outcomes_)) {
      ExpectPresence(outcome, std::ranges::count(LivePaths(), file.path), 1);
    }
  }

  void ResendAllAndCheck() {
    for (size_t i = 0; i < batches_.size(); ++i) {
      const bool duplicate = Must(SendBatch(i)).duplicate;
      EXPECT_TRUE(duplicate == (batch_outcomes_[i] == Outcome::kAccepted) ||
                  batch_outcomes_[i] == Outcome::kUnknown);
      batch_outcomes_[i] = Outcome::kAccepted;
    }
    for (const auto& [body, file, outcome] : std::views::zip(bodies_, files_, commit_outcomes_)) {
      // The others' manifests may have gone with the power.
      if (!std::ranges::contains(LivePaths(), file.path)) continue;
      EXPECT_TRUE(Send(body));
      outcome = Outcome::kAccepted;
    }
    CheckWhatWasSaid();
  }

  bool all_accepted() const { return batch_outcomes_.back() == Outcome::kAccepted; }

 private:
  static void ExpectPresence(Outcome outcome, int64_t present, int64_t whole) {
    const bool landed =
        outcome == Outcome::kAccepted || (outcome == Outcome::kUnknown && present > 0);
    EXPECT_EQ(present, landed ? whole : 0);
  }

  Result<ingest::Acknowledgement> SendBatch(size_t i) {
    return Ingest(RowsOf(batches_[i].first, batches_[i].count, batches_[i].more),
                  {"producer", static_cast<int64_t>(i) + 1});
  }

  void PlayEngine() {
    const Result<commit::TablePtr> base = lake->tables().Load(name);
    for (int i = 0; base && i < 2; ++i) {
      iceberg::DataFile& file = files_.emplace_back(NewFile());
      file.partition.clear();
      commit_outcomes_.push_back(
          OutcomeOf(Send(bodies_.emplace_back(Prepare(*base, {{.added = {file}}})))));
    }
  }

  const std::array<Batch, 4> batches_ = {
      Batch{0, 3},
      {10, 3, R"(,"new":true)"},
      {100, 20, std::format(R"(,"wide":"{}")", std::string(100'000, 'x'))},
      {200, 3}};
  std::array<Outcome, 4> batch_outcomes_{};
  std::vector<iceberg::DataFile> files_;
  std::vector<Json> bodies_;
  std::vector<Outcome> commit_outcomes_;
};

// One delivery to two tables, with a bulk body and a bad row, whose step moves a source's position.
class StoryAcrossTables : public SimulatedLake {
 public:
  explicit StoryAcrossTables(uint64_t seed) : SimulatedLake(seed) {
    Must(lake->env().database.Write(
        [](state::Sql& sql) { return sql.Execute("CREATE TABLE moves (n BIGINT)"); }));
  }

  void Play() { outcome_ = OutcomeOf(Deliver()); }

  void CheckWhatWasSaid() {
    Must(lake->Drain());
    const auto moves = Must(lake->env().database.Read(
        [](state::Sql& sql) { return sql.Query("SELECT n FROM moves"); }));
    const bool landed =
        outcome_ == Outcome::kAccepted || (outcome_ == Outcome::kUnknown && !moves.empty());
    const auto if_landed = [&](const std::vector<int64_t>& all) {
      return landed ? all : std::vector<int64_t>();
    };
    constexpr int kPositionColumn = 6;
    EXPECT_EQ(moves.size(), landed ? 1 : 0);
    EXPECT_EQ(IngestedIds(), if_landed({1, 2, 3}));
    EXPECT_EQ(IngestedLongs(other_, 0).size(), landed ? 20 : 0);
    EXPECT_EQ(IngestedLongs(ingest::DeadLetterTableOf(name), kPositionColumn), if_landed({3}));
  }

  void ResendAllAndCheck() {
    const ingest::Acknowledgement answer = Must(Deliver());
    EXPECT_EQ(answer.rows, 23);
    EXPECT_EQ(answer.dead_letters, 1);
    outcome_ = Outcome::kAccepted;
    CheckWhatWasSaid();
  }

 private:
  Result<ingest::Acknowledgement> Deliver() {
    const std::string wide = std::format(R"(,"wide":"{}")", std::string(100'000, 'x'));
    std::vector<ingest::Prepared> prepared;
    for (const auto& [table, rows] :
         {std::pair(name, RowsOf(1, 2) + "{\"id\":}\n"), std::pair(other_, RowsOf(100, 20, wide)),
          std::pair(name, RowsOf(3, 1))}) {
      StringSource body(rows);
      prepared.push_back(LG_TRY(
          lake->gateway().Prepare(table, body, {"application/x-ndjson", {}, std::ssize(rows)},
                                  {.keeps_dead_letters = true})));
    }
    const auto move = [](state::Sql& sql) {
      return sql.Execute("INSERT INTO moves VALUES (1)").transform([](int64_t) {});
    };
    return lake->gateway().Accept(prepared, {{"producer", 1, "both tables"}, move});
  }

  const catalog::TableName other_{{"db"}, "other"};
  Outcome outcome_ = Outcome::kUntried;
};

// Fails the story's operations one at a time. In a crash all that follow fail too.
template <typename AnyStory>
void FailEachOperationInTurn(bool crash, int64_t min_operations) {
  for (int64_t failing = 0;; ++failing) {
    SCOPED_TRACE(std::format("operation {}", failing));
    std::atomic<int64_t> count = 0;
    std::atomic<bool> armed = true;
    AnyStory story(failing);
    const auto intercept = [&](std::string_view, auto) -> Status {
      const int64_t number = armed ? count++ : -1;
      if (number == failing || (crash && number > failing))
        return Fail(ErrorKind::kUnavailable, "injected");
      return {};
    };
    story.store.intercept = intercept;
    story.intercept_state = intercept;
    story.Play();
    if (crash) story.lake.reset();
    armed = false;
    if (!crash) story.CheckWhatWasSaid();
    story.Restart();
    story.CheckWhatWasSaid();
    story.ResendAllAndCheck();
    if (testing::Test::HasFailure()) return;
    if (count <= failing) {
      EXPECT_GT(failing, min_operations);
      return;
    }
  }
}

class Faults : public testing::Test {
 protected:
  void SetUp() override { SetLogThreshold(LogLevel::kError); }
};

TEST_F(Faults, OneFailedOperationLosesAndRepeatsNothing) {
  FailEachOperationInTurn<Story>(false, 150);
}

TEST_F(Faults, ACrashAtAnyOperationLosesAndRepeatsNothing) {
  FailEachOperationInTurn<Story>(true, 150);
}

TEST_F(Faults, SeveralTablesAndTheirStepLandTogetherOrNotAtAll) {
  FailEachOperationInTurn<StoryAcrossTables>(false, 50);
  FailEachOperationInTurn<StoryAcrossTables>(true, 50);
}

TEST_F(Faults, AFullDiskRefusesCleanlyAndRecovers) {
  int refusals = 0;
  for (int64_t capacity = 0; capacity < 64 * kKiB; capacity += 1500) {
    SCOPED_TRACE(std::format("{} bytes", capacity));
    Story story(capacity);
    story.store.SetCapacity(capacity);
    story.Play();
    refusals += story.all_accepted() ? 0 : 1;
    story.store.SetCapacity(INT64_MAX);
    story.CheckWhatWasSaid();
    story.ResendAllAndCheck();
  }
  EXPECT_GT(refusals, 5);
}

class Staging : public testing::Test, protected SimulatedLake {
 protected:
  std::vector<int64_t> Load() { return Must(lake->Load(name)), IngestedIds(); }
};

TEST_F(Staging, ADamagedBatchIsSetAsideAndCanBeReplayed) {
  Must(Ingest(RowsOf(1, 1)));
  const std::string uri = store.Uris("_staging").at(0);
  const std::string good = store.Peek(uri);
  store.PutUnsynced(uri, good.substr(0, good.size() - 1) + static_cast<char>(~good.back()));
  Must(Ingest(RowsOf(2, 1)));
  EXPECT_THAT(Load(), ElementsAre(2));

  EXPECT_TRUE(Refused(lake->Drop(name, false, nullptr), ErrorKind::kInvalid, "set aside"));

  store.PutUnsynced(uri, good);
  const int64_t id = Head()->id;
  EXPECT_EQ(lake->env().database.Write([&](state::Sql& sql) { return RestoreTickets(sql, id); }),
            1);
  EXPECT_THAT(Load(), ElementsAre(1, 2));
}

TEST_F(Staging, ARowThatNoManifestCanHoldDoesNotBlockTheOthers) {
  catalog::NewTable table{.create_namespace = true};
  table.schema.fields = {{1, "id", {iceberg::TypeId::kLong}},
                         {2, "d", {iceberg::TypeId::kDecimal, 2}}};
  table.spec.fields = {{2, 1000, "thousands", {iceberg::Transform::Kind::kTruncate, 1000}}};
  Must(lake->tables().Create(name, table, nullptr));
  for (int id = 1; id <= 5; ++id)
    Must(Ingest(std::format(R"({{"id":{},"d":{}}})", id, id == 4 ? -1 : 1)));
  EXPECT_THAT(Load(), ElementsAre(1, 2, 3, 5));
}

TEST_F(Staging, LoadsPublishWithinABurstAndThenAtTheRefillRate) {
  for (int id = 0; id < 25; ++id) {
    Must(Ingest(RowsOf(id, 1)));
    EXPECT_EQ(Load().size(), std::min(id + 1, 20));
  }
  clock.Advance(5 * kSecondMs);
  EXPECT_EQ(Load().size(), 25);
}

TEST_F(Staging, RowsArePublishedBeforeAChangeThatCouldStrandThem) {
  Must(Ingest(RowsOf(1, 1, R"(,"extra":1)")));
  iceberg::Schema schema = Head()->metadata.schema();
  schema.fields.pop_back();
  const commit::TablePtr changed = Must(Update(std::format(
      R"({{"action": "add-schema", "schema": {}}}, {{"action": "set-current-schema", "schema-id": -1}})",
      ToText(ToJson(schema)))));
  EXPECT_THAT(IngestedIds(), ElementsAre(1));
  EXPECT_EQ(changed->epoch, 1);
}

TEST_F(Staging, ATruncateCannotOvertakeAcknowledgedRows) {
  Must(Ingest(RowsOf(1, 1)));
  const commit::TablePtr base = Must(lake->Load(name));
  Must(Ingest(RowsOf(2, 1)));
  EXPECT_TRUE(
      FailedWith(Commit(base, {"delete", {}, {LiveFiles().at(0).file}}), ErrorKind::kConflict));
  EXPECT_THAT(IngestedIds(), ElementsAre(1, 2));
}

TEST_F(Staging, RowsThatCouldNotBeWrittenAreNotAcknowledged) {
  Create({{"write.parquet.compression-codec", "magic"}});
  EXPECT_TRUE(
      Refused(Ingest(RowsOf(1, 1)), ErrorKind::kInvalid, "write.parquet.compression-codec"));
  EXPECT_THAT(store.Uris("_staging"), IsEmpty());
}

TEST_F(Staging, AStepThatFailsRefusesTheRowsAndLeavesNoObject) {
  StringSource body("{\"id\":1}\n{\"id\":}\n");
  const auto fenced = [](state::Sql&) -> Status { return Fail(ErrorKind::kConflict, "fenced"); };
  EXPECT_TRUE(Refused(
      lake->gateway().Ingest(name, body, {}, {.also = fenced}, {.keeps_dead_letters = true}),
      ErrorKind::kConflict, "fenced"));
  EXPECT_THAT(Load(), IsEmpty());
  EXPECT_THAT(store.Uris("_staging"), IsEmpty());
}

TEST_F(Staging, AnIdleProducerIsRememberedForAWeek) {
  Must(Ingest(RowsOf(1, 1), {"p", 1}));
  clock.Advance(7 * kDayMs);
  Must(lake->gateway().ForgetIdleSenders());
  EXPECT_TRUE(Must(Ingest(RowsOf(1, 1), {"p", 1})).duplicate);
  clock.Advance(kDayMs);
  Must(lake->gateway().ForgetIdleSenders());
  EXPECT_TRUE(Refused(Ingest(RowsOf(2, 1), {"p", 2}), ErrorKind::kConflict, "expected 1"));
}

}  // namespace
}  // namespace lakegate::service
