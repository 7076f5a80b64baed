// From a reply's text to its content, reasoning and tool calls.
#include "parser.h"

#include <limits>

namespace {

// The parser only asks where a token starts and whether it is a special one.
constexpr llama_token ORDINARY = std::numeric_limits<llama_token>::max();

void append_ordinary(common_chat_input & input, std::string_view text) {
    input.text += text;
    for (const unsigned char byte : text) {
        const bool continues_character = (byte & 0xC0) == 0x80;
        input.tokens.push_back(continues_character ? LLAMA_TOKEN_NULL : ORDINARY);
    }
}

common_json describe(const common_chat_msg & message) {
    auto calls = common_json::array();
    for (const auto & call : message.tool_calls) {
        calls.push_back({{"name", call.name}, {"arguments", call.arguments}, {"id", call.id}});
    }
    return {{"content", message.content},
            {"reasoning", message.reasoning_content},
            {"tool_calls", calls}};
}

} // namespace

common_chat_input kb::mark_special_tokens(const common_peg_arena & format, const std::string & text,
                                          const int32_t * tokens, size_t count) {
    const auto & specials = format.tokens().tokens;
    common_chat_input input;
    std::string_view rest = text;
    for (size_t index = 0; index < count; index++) {
        const auto special = specials.find(tokens[index]);
        if (special == specials.end()) {
            continue;
        }
        const std::string & piece = special->second.text;
        const size_t start = rest.find(piece);
        if (start != std::string_view::npos) { // most control tokens print nothing
            append_ordinary(input, rest.substr(0, start));
            input.append(piece, tokens[index]);
            rest.remove_prefix(start + piece.size());
        }
    }
    append_ordinary(input, rest);
    return input;
}

void kb_chat_parser_close(kb_chat_parser * parser) { delete parser; }

kb_status kb_chat_parse(const kb_chat_parser * parser, const char * text, size_t length,
                        const int32_t * tokens, size_t count, bool finished, kb_bytes ** message) {
    return kb::guard([&] {
        const auto & params = parser->params;
        const auto input = kb::mark_special_tokens(params.parser, {text, length}, tokens, count);
        const auto parsed =
            kb::blame_input([&] { return common_chat_parse(input, !finished, params); });
        *message = new kb_bytes{describe(parsed).dump_safe()};
    });
}
