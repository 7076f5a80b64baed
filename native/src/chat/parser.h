// What stands behind kb_chat_parser.
#pragma once

#include "chat_template.h"
#include "guard.h"

#include <chat.h>

struct kb_chat_parser {
    common_chat_parser_params params;
};

namespace kb {

// llama.cpp's chat code throws all sorts of types for what is always a fault in its input.
template <typename Work> auto blame_input(Work && work) {
    try {
        return work();
    } catch (const std::bad_alloc &) {
        throw;
    } catch (const std::exception & error) {
        throw InvalidInput(error.what());
    }
}

// `text` with its special tokens marked: some formats tell a token from its spelling.
common_chat_input mark_special_tokens(const common_peg_arena & format, const std::string & text,
                                      const int32_t * tokens, size_t count);

} // namespace kb
