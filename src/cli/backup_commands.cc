// The commands that copy the state: backup, restore and move-state.

#include <fcntl.h>

#include <cstdio>
#include <filesystem>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/server_flags.h"
#include "server/backup.h"
#include "server/data_folder.h"
#include "server/restore.h"

namespace lakegate::cli {
namespace {

// A backup gets its name only once it is whole and durable.
class BackupFile final : public ByteSink {
 public:
  explicit BackupFile(std::string folder)
      : folder_(std::move(folder)), path_(fmt::format("{}/{}", folder_, server::kBackupFileName)) {}
  BackupFile(const BackupFile&) = delete;
  ~BackupFile() override {
    if (file_) unlink(partial().c_str());
  }

  Status Open() {
    std::error_code error;
    if (std::filesystem::exists(path_, error))
      return Invalid("{} exists; choose a new folder", path_);
    std::filesystem::create_directories(folder_, error);
    file_ = FileDescriptor(open(partial().c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    return Check(static_cast<bool>(file_));
  }

  Status Write(std::string_view bytes) override {
    size_bytes_ += std::ssize(bytes);
    return Check(file_.WriteAll(bytes));
  }

  Status Finish() {
    const FileDescriptor folder(open(folder_.c_str(), O_RDONLY | O_CLOEXEC));
    return Check(fsync(file_.get()) == 0 && rename(partial().c_str(), path_.c_str()) == 0 &&
                 fsync(folder.get()) == 0);
  }

  int64_t size_bytes() const { return size_bytes_; }

 private:
  std::string partial() const { return path_ + ".partial"; }
  Status Check(bool succeeded) const {
    return succeeded ? Status() : Invalid("cannot write {}: {}", path_, ErrnoText(errno));
  }

  const std::string folder_;
  const std::string path_;
  FileDescriptor file_;
  int64_t size_bytes_ = 0;
};

Status BackUpFolder(const Arguments& arguments, ByteSink& sink) {
  const server::Options options = LG_TRY(ReadOptions(arguments));
  std::error_code error;
  if (!std::filesystem::exists(options.data_directory + "/state", error))
    return Invalid("{} holds no state", options.data_directory);
  const auto folder = LG_TRY(server::DataFolder::Open(options, /*exclusive=*/false));
  return server::SendBackup(LG_TRY(server::MakeBackup(folder.options, *folder.store)), sink);
}

Status Backup(const Arguments& arguments) {
  BackupFile file(arguments.Text("FOLDER"));
  LG_TRY(file.Open());
  if (arguments.Has("--data")) {
    LG_TRY(BackUpFolder(arguments, file));
  } else {
    LG_TRY(LG_TRY(Client::From(arguments))
               .Send({.method = "POST", .path = "/api/v1/backup", .output = &file}));
  }
  LG_TRY(file.Finish());
  PrintOutcome(arguments, {{"folder", arguments.Text("FOLDER")}, {"bytes", file.size_bytes()}},
               fmt::format("Backed up the state to {} ({})", arguments.Text("FOLDER"),
                           FormatSize(file.size_bytes())));
  return {};
}

Status Restore(const Arguments& arguments) {
  using enum server::RestoreMode;
  if (arguments.Has("--drill") && arguments.Has("--take-over"))
    return Invalid("give --drill or --take-over, not both");
  const server::RestoreMode mode = arguments.Has("--drill")       ? kDrill
                                   : arguments.Has("--take-over") ? kTakeOver
                                                                  : kByFolder;
  const Json report =
      LG_TRY(RestoreBackup(arguments.Text("FOLDER"), LG_TRY(ReadOptions(arguments)), mode));
  const std::string data = report.value("data", "");
  PrintOutcome(
      arguments, report,
      report.value("drill", false)
          ? fmt::format(
                "Restored {} as of {} into {}, as a drill: it reads the original's files and "
                "cannot change them. Try it with: lakegate serve --data {}",
                CountOf(report.value("tables", int64_t{0}), "table"), report.value("time", ""),
                data, data)
          : fmt::format(
                "Restored the state as of {}. Start the server, and then run: lakegate reconcile",
                report.value("time", "")));
  for (const Json& problem : report["problems"]) PrintNotice(PlainText(problem));
  if (report["problems"].empty()) return {};
  return Fail(ErrorKind::kCorrupt, "the drill found {}",
              CountOf(std::ssize(report["problems"]), "problem"));
}

Status MoveState(const Arguments& arguments) {
  if (!arguments.Has("--state")) return Invalid("--state must name the PostgreSQL database");
  const int64_t rows = LG_TRY(
      server::DataFolder::MoveState({.data_directory = arguments.Text("--data"),
                                     .state_url = arguments.Text("--state"),
                                     .secret_key_file = arguments.Text("--secret-key-file")}));
  std::puts(fmt::format("Moved {} rows. Start the server with the same --state.", rows).c_str());
  return {};
}

std::vector<Parameter> StateFlags(const char* help) {
  std::vector<Parameter> flags = WorkerFlags();
  std::erase_if(flags, [](const Parameter& flag) {
    return flag.name == "--admin-token-file" || flag.name == "--log-format";
  });
  flags.insert(flags.begin(), Parameter{.name = "FOLDER", .help = help});
  return flags;
}

}  // namespace

Command BackupCommand() {
  std::vector<Parameter> flags = StateFlags("A new folder for the backup");
  Parameter& data = *std::ranges::find(flags, "--data", &Parameter::name);
  data.help = "Read this data folder, instead of asking the server";
  data.fallback.clear();
  return {"backup", "Copy the state, while the server runs", WithClientFlags(std::move(flags)),
          Backup, "lakegate backup /backups/lakegate/monday"};
}

Command RestoreCommand() {
  std::vector<Parameter> flags = StateFlags("The folder of a backup");
  flags.push_back(
      {"--drill", "", "Only read the original's files (the default in another folder)"});
  flags.push_back(
      {"--take-over", "", "Become the owner of the original's files, in another folder"});
  flags.push_back({"--json", "", "Print JSON"});
  return {"restore", "Put a backup of the state back, or try it in another folder",
          std::move(flags), Restore, "lakegate restore /backups/lakegate/monday --data /tmp/drill"};
}

Command MoveStateCommand() {
  std::vector<Parameter> parameters = WorkerFlags();
  std::erase_if(parameters, [](const Parameter& parameter) {
    return parameter.name != "--data" && parameter.name != "--state" &&
           parameter.name != "--secret-key-file";
  });
  return {"move-state", "Move a stopped server's state from SQLite to PostgreSQL",
          std::move(parameters), MoveState};
}

}  // namespace lakegate::cli
