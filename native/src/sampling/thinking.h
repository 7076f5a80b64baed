// Follows a reply in and out of its thoughts, and ends those that overrun their budget.
//
// llama.cpp's budget looks for the tags as token sequences, so it misses "</think>" in ".</think>"
// unless the tag is a token of its own. This one looks in the text.
#pragma once

#include <optional>
#include <string_view>

#include "common.h"

namespace kb {

struct Thought {
    bool open = false;
    int64_t spent = 0;
    size_t forced = 0;     // how many tokens of the end tag
    size_t tag_start = 0;  // of the latest tag, in the text
    size_t tag_end = 0;
};

class Thinking {
public:
    Thinking(const llama_vocab * vocab, int32_t budget, std::string start_tag,
             std::vector<std::string> end_tags);

    // `text` is all so far, and its last `added` bytes are new.
    Thought after_text(Thought thought, std::string_view text, size_t added) const;
    Thought after_token(Thought thought, llama_token token, std::string_view text,
                        size_t added) const;

    std::optional<llama_token> forced_token(const Thought & thought,
                                            const std::string & text) const;

private:
    bool is_spent(const Thought & thought) const;

    int32_t budget_;  // negative: none
    std::vector<std::string> start_tags_;
    std::vector<std::string> end_tags_;
    llama_tokens forced_tokens_;
};

}  // namespace kb
