#include "system.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace {

fs::path variable(const char * name) {
    const char * value = std::getenv(name);
    return value ? value : "";
}

fs::path home_folder() {
    if (fs::path home = variable("HOME"); home.is_absolute()) {
        return home;
    }
    const passwd * user = getpwuid(getuid());
    if (!user) {
        throw std::runtime_error("this user has no home folder");
    }
    return user->pw_dir;
}

} // namespace

// Without O_CLOEXEC, so that the program inherits the lock.
FileLock::FileLock(const fs::path & path, Lock kind) : file_(open(path.c_str(), O_RDWR | O_CREAT, 0600)) {
    if (file_ < 0) {
        throw std::system_error(errno, std::generic_category(), path.string());
    }
    const int wait = kind == Lock::exclusive_if_free ? LOCK_NB : 0;
    held_ = flock(file_, (kind == Lock::shared ? LOCK_SH : LOCK_EX) | wait) == 0;
}

FileLock::~FileLock() { close(file_); }

fs::path own_path() {
#ifdef __APPLE__
    char path[PATH_MAX];
    uint32_t size = sizeof path;
    if (_NSGetExecutablePath(path, &size) != 0) {
        throw std::runtime_error("its own path is too long");
    }
    return path;
#else
    return "/proc/self/exe";
#endif
}

const char * const CACHE_VARIABLE = "XDG_CACHE_HOME";

fs::path cache_folder() {
    if (fs::path chosen = variable(CACHE_VARIABLE); chosen.is_absolute()) {
        return chosen / "koboldish";
    }
#ifdef __APPLE__
    return home_folder() / "Library" / "Caches" / "koboldish";
#else
    return home_folder() / ".cache" / "koboldish";
#endif
}

int run(const fs::path & program, char ** arguments) {
    execv(program.c_str(), arguments);
    throw std::system_error(errno, std::generic_category(), program.string());
}

void show_failure(const std::string & message) {
    std::fprintf(stderr, "%s\n", message.c_str());
}
