// Unpacks the PyInstaller folder appended to this program, once for each version, and runs it.
// PyInstaller's own one-file mode unpacks at every start, and leaves a copy behind at every kill.
// buildtools/payload.py writes the format that is read here.
#include "system.h"

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#include <stb/stb_image.h>

#include <cerrno>
#include <fstream>
#include <memory>
#include <sstream>
#include <vector>

namespace {

constexpr int TRAILER_BYTES = 64;

struct Entry {
    char kind; // 'f' for a file, 'l' for a symbolic link
    std::streamoff offset;
    int packed_size;
    int size;
    uint32_t checksum;
    fs::path path;
};

struct Damaged : std::exception {};

uint32_t adler32(const std::string & data) {
    constexpr uint32_t MODULUS = 65521;
    uint32_t sum = 1, sum_of_sums = 0;
    for (const unsigned char byte : data) {
        sum = (sum + byte) % MODULUS;
        sum_of_sums = (sum_of_sums + sum) % MODULUS;
    }
    return sum_of_sums << 16 | sum;
}

class Payload {
  public:
    std::string version;
    std::vector<Entry> entries; // the program first

    Payload() : file_(own_path(), std::ios::binary | std::ios::ate) {
        std::istringstream trailer(read(std::streamoff(file_.tellg()) - TRAILER_BYTES, TRAILER_BYTES));
        std::string mark;
        std::streamoff index_offset = 0;
        int index_size = 0;
        if (!(trailer >> mark >> version >> index_offset >> index_size) || mark != "koboldish") {
            throw Damaged();
        }
        std::istringstream index(read(index_offset, index_size));
        Entry entry{};
        std::string name;
        while (index >> entry.kind >> entry.offset >> entry.packed_size >> entry.size >> entry.checksum &&
               std::getline(index >> std::ws, name)) {
            entry.path = fs::u8path(name);
            entries.push_back(entry);
        }
        if (entries.empty()) {
            throw Damaged();
        }
    }

    std::string content(const Entry & entry) {
        const std::string packed = read(entry.offset, entry.packed_size);
        std::string plain(static_cast<size_t>(entry.size), '\0');
        const int size = stbi_zlib_decode_buffer(plain.data(), entry.size, packed.data(), entry.packed_size);
        if (size != entry.size || adler32(plain) != entry.checksum) {
            throw Damaged();
        }
        return plain;
    }

  private:
    std::ifstream file_;

    std::string read(std::streamoff offset, int size) {
        std::string data(static_cast<size_t>(size), '\0');
        if (!file_.seekg(offset).read(data.data(), size)) {
            throw Damaged();
        }
        return data;
    }
};

bool is_in_place(const Entry & entry, const fs::path & path) {
    std::error_code missing;
    return entry.kind == 'l' ? fs::is_symlink(path, missing)
                             : fs::file_size(path, missing) == static_cast<uintmax_t>(entry.size);
}

// Checking every file at every start also mends an interrupted unpacking or a half-cleaned cache.
void unpack_missing(Payload & payload, const fs::path & folder) {
    for (const Entry & entry : payload.entries) {
        const fs::path path = folder / entry.path;
        if (is_in_place(entry, path)) {
            continue;
        }
        const std::string content = payload.content(entry);
        const fs::path scratch = folder / ".unpacking";
        fs::create_directories(path.parent_path());
        fs::remove(scratch);
        if (entry.kind == 'l') {
            fs::create_symlink(fs::u8path(content), scratch);
        } else {
            std::ofstream file(scratch, std::ios::binary);
            if (!file.write(content.data(), entry.size).flush()) {
                throw std::system_error(errno, std::generic_category(), path.u8string());
            }
            fs::permissions(scratch, fs::perms::owner_all);
        }
        fs::rename(scratch, path);
    }
}

void remove_unused_versions(const fs::path & versions) {
    for (const fs::directory_entry & folder : fs::directory_iterator(versions)) {
        if (folder.is_directory() && FileLock(folder.path() / ".running", Lock::exclusive_if_free).held()) {
            std::error_code left_for_next_time;
            fs::remove_all(folder.path(), left_for_next_time);
        }
    }
}

int start(char ** arguments) {
    auto payload = std::make_unique<Payload>();
    const fs::path versions = cache_folder() / "program";
    const fs::path folder = versions / payload->version;
    const fs::path program = folder / payload->entries.front().path;
    fs::create_directories(versions);

    auto unpacking = std::make_unique<FileLock>(versions / ".unpacking", Lock::exclusive);
    fs::create_directories(folder);
    const FileLock running(folder / ".running", Lock::shared);
    remove_unused_versions(versions);
    unpack_missing(*payload, folder);
    unpacking.reset();
    payload.reset();
    return run(program, arguments);
}

} // namespace

int main(int, char ** arguments) {
    try {
        return start(arguments);
    } catch (const Damaged &) {
        show_failure("This copy of koboldish is cut short or damaged. Download it again.");
    } catch (const std::exception & error) {
        show_failure(std::string("koboldish cannot unpack itself: ") + error.what() + ". Set " +
                     CACHE_VARIABLE + " to a folder that it may write to and run from.");
    }
    return EXIT_FAILURE;
}
