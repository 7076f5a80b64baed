// What the unpacker needs of the operating system.
#pragma once

#include <filesystem>
#include <string>

namespace fs = std::filesystem;

enum class Lock { shared, exclusive, exclusive_if_free };

// Held until it is destroyed, also through run(). The system releases it if the process dies.
class FileLock {
  public:
    FileLock(const fs::path & path, Lock kind);
    FileLock(const FileLock &) = delete;
    FileLock & operator=(const FileLock &) = delete;
    ~FileLock();

    bool held() const { return held_; }

  private:
#ifdef _WIN32
    void * file_;
#else
    int file_;
#endif
    bool held_ = false;
};

// The environment variable that moves cache_folder().
extern const char * const CACHE_VARIABLE;

fs::path own_path();
fs::path cache_folder();

// Runs `program` with this process's arguments, and gives its exit status.
int run(const fs::path & program, char ** arguments);

// Shows `message`, in a way that outlasts a console opened by a double click.
void show_failure(const std::string & message);
