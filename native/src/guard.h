// The boundary between C++ and C: no exception gets past `guard`.
#pragma once

#include "base.h"

#include <new>
#include <stdexcept>
#include <string>
#include <vector>

struct kb_bytes {
    std::string data;
};

namespace kb {

// The caller's data is at fault. Python raises InvalidInputError with this message.
struct InvalidInput : std::runtime_error {
    using std::runtime_error::runtime_error;
};

kb_status fail(kb_status status, const char * message) noexcept;

// The errors that llama.cpp has logged on this thread since the current entry began.
std::string logged_errors();
// The first error is the cause; the later ones only say that loading failed.
std::string first_logged_error();
void forget_logged_errors() noexcept;

template <typename Work> kb_status guard(Work && work) noexcept {
    try {
        forget_logged_errors();
        work();
        return KB_OK;
    } catch (const InvalidInput & error) {
        return fail(KB_INVALID_INPUT, error.what());
    } catch (const std::bad_alloc &) {
        return fail(KB_FAILED, "out of memory");
    } catch (const std::exception & error) {
        return fail(KB_FAILED, error.what());
    } catch (...) {
        return fail(KB_FAILED, "unknown failure in llama.cpp");
    }
}

template <typename Item> kb_bytes * pack(const std::vector<Item> & items) {
    const auto * begin = reinterpret_cast<const char *>(items.data());
    return new kb_bytes{std::string(begin, begin + items.size() * sizeof(Item))};
}

} // namespace kb
