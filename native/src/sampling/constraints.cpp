#include "constraints.h"

namespace kb {
namespace {

// std::regex recurses for each character of pattern and text, so both stay short.
constexpr size_t MAX_TRIGGER_PATTERN = 2048;
constexpr size_t TRIGGER_WINDOW = 256;

std::regex compile_trigger(const std::string & pattern) {
    if (pattern.size() > MAX_TRIGGER_PATTERN) {
        throw InvalidInput("A grammar trigger is too long. Use shorter tool names.");
    }
    try {
        return std::regex(pattern);
    } catch (const std::regex_error &) {
        throw InvalidInput("Fix the grammar trigger '" + pattern +
                                    "': it is not a regular expression.");
    }
}

// The grammar reads from the first group that captured something, or else the whole match.
size_t trigger_start(const std::cmatch & match) {
    for (size_t group = 1; group < match.size(); ++group) {
        if (match.length(group) > 0) {
            return match.position(group);
        }
    }
    return match.position(0);
}

}  // namespace

void Constraints::set_grammar(std::string_view gbnf,
                              const std::vector<std::string> & trigger_patterns,
                              llama_tokens trigger_tokens, const llama_tokens & prefill) {
    matcher_.emplace(compile_gbnf(gbnf, vocab_));
    trigger_tokens_ = std::move(trigger_tokens);
    for (const std::string & pattern : trigger_patterns) {
        trigger_patterns_.push_back(compile_trigger(pattern));
    }
    if (!trigger_patterns_.empty() || !trigger_tokens_.empty()) {
        return;
    }
    std::optional<Position> & position = trail_.back().position;
    position = matcher_->start();
    for (const llama_token token : prefill) {
        const std::string text = common_token_to_piece(vocab_, token);
        position = matcher_->advance(*position, token, text);
        if (!position) {
            throw InvalidInput("The reply's given beginning breaks the grammar at '" +
                                        text + "'. Change one or the other.");
        }
    }
}

void Constraints::set_thinking(Thinking thinking, const llama_tokens & prefill) {
    thinking_ = std::move(thinking);
    for (const llama_token token : prefill) {
        text_ += common_token_to_piece(vocab_, token);
    }
    trail_.back().text_end = text_.size();
    trail_.back().thought = thinking_->after_text({}, text_, text_.size());
}

void Constraints::resume_grammar(const Constraints & earlier) {
    if (matcher_ && earlier.matcher_ && matcher_->source() == earlier.matcher_->source() &&
        trail_.size() == 1) {
        matcher_ = earlier.matcher_;
        trail_.back().position = earlier.trail_.back().position;
    }
}

std::optional<llama_token> Constraints::forced_token() const {
    return thinking_ ? thinking_->forced_token(trail_.back().thought, text_) : std::nullopt;
}

bool Constraints::grammar_applies() const { return trail_.back().position.has_value(); }

bool Constraints::grammar_allows(llama_token token) {
    return !grammar_applies() || advance(*trail_.back().position, token);
}

std::optional<Position> Constraints::advance(Position from, llama_token token) {
    if (llama_vocab_is_eog(vocab_, token)) {
        return matcher_->may_end(from) ? std::optional(from) : std::nullopt;
    }
    const std::string text = common_token_to_piece(vocab_, token);
    return text.empty() ? std::nullopt : matcher_->advance(from, token, text);
}

void Constraints::accept(llama_token token) {
    const Progress last = trail_.back();
    text_ += common_token_to_piece(vocab_, token);
    trail_.push_back({token, text_.size(), std::nullopt, {}});
    Progress & now = trail_.back();
    if (thinking_) {
        const size_t added = now.text_end - last.text_end;
        now.thought = thinking_->after_token(last.thought, token, text_, added);
    }
    if (!matcher_) {
        return;
    }
    matcher_->renew_allowance();
    if (last.position) {
        now.position = advance(*last.position, token).value();
    } else if (!last.thought.open || !now.thought.open) {
        // A thought may mention a trigger without meaning it, but its tags may be triggers.
        now.position = find_trigger();
    }
}

// A trigger whose text the grammar refuses was a false alarm, and the grammar sleeps on.
std::optional<Position> Constraints::find_trigger() {
    const Progress & now = trail_.back();
    if (std::count(trigger_tokens_.begin(), trigger_tokens_.end(), now.token) > 0) {
        return advance(matcher_->start(), now.token);
    }
    const size_t earliest = std::max(trail_[0].text_end, now.thought.tag_start);
    const size_t from = text_.size() - std::min(text_.size() - earliest, TRIGGER_WINDOW);
    const auto flags = from > trail_[0].text_end ? std::regex_constants::match_not_bol
                                                 : std::regex_constants::match_default;
    const char * text = text_.data();
    for (const std::regex & pattern : trigger_patterns_) {
        std::cregex_iterator match(text + from, text + text_.size(), pattern, flags);
        for (; match != std::cregex_iterator(); ++match) {
            if (const auto position = read_from(from + trigger_start(*match))) {
                return position;
            }
        }
    }
    return std::nullopt;
}

// Starts the grammar at an offset in the reply, which may lie within a token.
std::optional<Position> Constraints::read_from(size_t offset) {
    const auto is_before = [&](const Progress & past) { return past.text_end <= offset; };
    auto step = std::partition_point(trail_.begin() + 1, trail_.end(), is_before);
    std::optional<Position> position = matcher_->start();
    for (; step != trail_.end() && position; ++step) {
        const auto piece = std::string_view(text_).substr(offset, step->text_end - offset);
        position = matcher_->advance(*position, step->token, piece);
        offset = step->text_end;
    }
    return position;
}

void Constraints::rewind(size_t count) {
    trail_.resize(trail_.size() - count);
    text_.resize(trail_.back().text_end);
}

}  // namespace kb
