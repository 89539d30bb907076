#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/result.h"

namespace lakegate {

class TempDir {
 public:
  TempDir() : path_(std::filesystem::temp_directory_path() / "lakegate-test-XXXXXX") {
    LG_CHECK(mkdtemp(path_.data()) != nullptr);
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string uri() const { return "file://" + path_; }

 private:
  std::string path_;
};

}  // namespace lakegate
