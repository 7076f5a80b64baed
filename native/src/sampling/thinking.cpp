#include "thinking.h"

#include <algorithm>

#include "guard.h"
#include "unicode.h"

namespace kb {
namespace {

constexpr size_t MAX_TAG = 1024;

bool is_usable(const std::string & tag) { return !tag.empty() && tag.size() <= MAX_TAG; }

}  // namespace

Thinking::Thinking(const llama_vocab * vocab, int32_t budget, std::string start_tag,
                   std::vector<std::string> end_tags)
    : budget_(budget), start_tags_{std::move(start_tag)}, end_tags_(std::move(end_tags)) {
    if (!is_usable(start_tags_[0]) || end_tags_.empty() ||
        !std::all_of(end_tags_.begin(), end_tags_.end(), is_usable)) {
        throw InvalidInput("A thinking budget needs short tags around the thought.");
    }
    forced_tokens_ = common_tokenize(vocab, end_tags_[0], false, true);
}

Thought Thinking::after_text(Thought thought, std::string_view text, size_t added) const {
    for (size_t end = text.size() - added + 1; end <= text.size(); ++end) {
        for (const std::string & tag : thought.open ? end_tags_ : start_tags_) {
            if (end >= thought.tag_end + tag.size() &&
                text.compare(end - tag.size(), tag.size(), tag) == 0) {
                thought = {!thought.open, 0, 0, end - tag.size(), end};
                break;
            }
        }
    }
    return thought;
}

Thought Thinking::after_token(Thought thought, llama_token token, std::string_view text,
                              size_t added) const {
    const bool obeyed = is_spent(thought) && token == forced_tokens_[thought.forced];
    thought.forced = obeyed ? thought.forced + 1 : 0;
    ++thought.spent;
    return after_text(thought, text, added);
}

std::optional<llama_token> Thinking::forced_token(const Thought & thought,
                                                  const std::string & text) const {
    // A character that is half written may be finished first.
    if (!is_spent(thought) || (thought.forced == 0 && !common_utf8_is_complete(text))) {
        return std::nullopt;
    }
    return forced_tokens_[thought.forced];
}

bool Thinking::is_spent(const Thought & thought) const {
    return thought.open && budget_ >= 0 && thought.spent >= budget_ &&
           thought.forced < forced_tokens_.size();
}

}  // namespace kb
