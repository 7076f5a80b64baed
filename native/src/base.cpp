#include "guard.h"

#include <ggml-backend.h>
#include <llama.h>
#include <log.h>
#include <mtmd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

// Nothing thread_local may have a destructor: MinGW frees a thread's storage before it runs them.
thread_local char last_error[2048];
thread_local char error_log[1024];
std::atomic<bool> log_shown{false};

void on_log(ggml_log_level level, const char * text, void *) {
    if (level == GGML_LOG_LEVEL_ERROR) {
        std::strncat(error_log, text, sizeof error_log - 1 - std::strlen(error_log));
    }
    if (log_shown && level != GGML_LOG_LEVEL_DEBUG) {
        std::fputs(text, stderr);
    }
}

// llama.cpp cannot go on without a worker, and gives up on a thread where nothing can catch it.
void on_abort(const char * message) {
    if (std::strstr(message, "Remote RPC server")) {
        std::fputs("Error: An RPC worker stopped or its connection broke, and it held part of the "
                   "model. Start the worker again, and then koboldish.\n", stderr);
        std::_Exit(EXIT_FAILURE);
    }
    std::fprintf(stderr, "Error: llama.cpp gave up: %s\n", message);
}

} // namespace

std::string kb::logged_errors() { return error_log; }

std::string kb::first_logged_error() { return {error_log, std::strcspn(error_log, "\n")}; }

void kb::forget_logged_errors() noexcept { error_log[0] = '\0'; }

kb_status kb::fail(kb_status status, const char * message) noexcept {
    std::snprintf(last_error, sizeof last_error, "%s", message);
    return status;
}

const char * kb_last_error(void) { return last_error; }

kb_status kb_start(const char * folder) {
    return kb::guard([&] {
        llama_log_set(on_log, nullptr);
        mtmd_log_set(on_log, nullptr);
        ggml_set_abort_callback(on_abort);
        kb_show_log(false);
        // Left to itself, llama_backend_init would also search the working directory.
        ggml_backend_load_all_from_path(folder);
        if (!ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU)) {
            throw std::runtime_error(std::string("no CPU back end in ") + folder +
                                     " runs on this processor; build koboldish on this machine");
        }
        llama_backend_init();
    });
}

void kb_show_log(bool shown) {
    log_shown = shown;
    common_log_set_verbosity_thold(shown ? LOG_LEVEL_INFO : -1);
}

const char * kb_bytes_data(const kb_bytes * bytes) { return bytes->data.data(); }
size_t kb_bytes_size(const kb_bytes * bytes) { return bytes->data.size(); }
void kb_bytes_free(kb_bytes * bytes) { delete bytes; }
