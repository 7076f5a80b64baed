#include "constraints.h"

#include <climits>
#include <cmath>

#include "reasoning-budget.h"

namespace kb {
namespace {

// std::regex recurses for each character of pattern and text, so both stay short.
constexpr size_t MAX_TRIGGER_PATTERN = 2048;
constexpr size_t TRIGGER_WINDOW = 256;
constexpr size_t MAX_TAG = 1024;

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
size_t trigger_start(const std::smatch & match) {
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
    gbnf_ = gbnf;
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

void Constraints::set_thinking_budget(int32_t tokens, const std::string & start_tag,
                                      const std::vector<std::string> & end_tags,
                                      const llama_tokens & prefill) {
    const auto tokenize = [&](const std::string & tag) {
        if (tag.empty() || tag.size() > MAX_TAG) {
            throw InvalidInput("A thinking budget needs short tags around the thought.");
        }
        return common_tokenize(vocab_, tag, false, true);
    };
    end_of_thought_ = tokenize(end_tags.empty() ? "" : end_tags[0]);
    std::vector<llama_tokens> ends(end_tags.size());
    std::transform(end_tags.begin(), end_tags.end(), ends.begin(), tokenize);
    budget_.reset(common_reasoning_budget_init(vocab_, {tokenize(start_tag)}, ends, end_of_thought_,
                                               tokens < 0 ? INT_MAX : tokens));
    // The prompt's own words neither spend the budget nor pass for the forced end tag.
    const llama_sampler_ptr probe(common_reasoning_budget_init(vocab_, {tokenize(start_tag)}, ends,
                                                               end_of_thought_, INT_MAX));
    for (const llama_token token : prefill) {
        llama_sampler_accept(probe.get(), token);
    }
    if (common_reasoning_budget_get_state(probe.get()) == REASONING_BUDGET_COUNTING) {
        for (const llama_token token : tokenize(start_tag)) {
            llama_sampler_accept(budget_.get(), token);
        }
    }
    budget_at_start_.reset(llama_sampler_clone(budget_.get()));
}

void Constraints::resume_grammar(const Constraints & earlier) {
    if (matcher_ && gbnf_ == earlier.gbnf_ && trail_.size() == 1) {
        matcher_ = earlier.matcher_;
        trail_.back().position = earlier.trail_.back().position;
    }
}

std::optional<llama_token> Constraints::forced_token() const {
    if (common_reasoning_budget_get_state(budget_.get()) != REASONING_BUDGET_FORCING) {
        return std::nullopt;
    }
    for (const llama_token token : end_of_thought_) {
        llama_token_data candidate = {token, 0, 0};
        llama_token_data_array alone = {&candidate, 1, -1, false};
        llama_sampler_apply(budget_.get(), &alone);
        if (std::isfinite(candidate.logit)) {
            return token;
        }
    }
    return std::nullopt;
}

bool Constraints::thinking() const {
    const auto state = common_reasoning_budget_get_state(budget_.get());
    return state != REASONING_BUDGET_IDLE && state != REASONING_BUDGET_DONE;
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
    Progress next = trail_.back();
    next.token = token;
    if (matcher_) {
        matcher_->renew_allowance();
    }
    if (next.position) {
        next.position = advance(*next.position, token).value();
    }
    trail_.push_back(next);

    const bool was_thinking = thinking();
    if (budget_) {
        llama_sampler_accept(budget_.get(), token);
    }
    // A thought may mention a trigger without meaning it, but its end tag may itself be one.
    if (!matcher_ || grammar_applies()) {
        return;
    }
    if (!was_thinking) {
        listen_for_trigger(token);
    } else if (const llama_tokens * end_tag = common_reasoning_budget_get_end_match(budget_.get())) {
        for (const llama_token part : *end_tag) {
            listen_for_trigger(part);
        }
    }
}

// A trigger whose text the grammar refuses was a false alarm, and the grammar sleeps on.
void Constraints::listen_for_trigger(llama_token token) {
    Progress & now = trail_.back();
    if (now.position) {
        now.position = advance(*now.position, token);
        return;
    }
    heard_.push_back(token);
    now.heard = heard_.size();
    if (std::count(trigger_tokens_.begin(), trigger_tokens_.end(), token) > 0) {
        now.position = advance(matcher_->start(), token);
        return;
    }

    std::string window;
    size_t unread = heard_.size();
    while (unread > 0 && window.size() < TRIGGER_WINDOW) {
        window.insert(0, common_token_to_piece(vocab_, heard_[--unread]));
    }
    const auto flags =
        unread > 0 ? std::regex_constants::match_not_bol : std::regex_constants::match_default;
    for (const std::regex & pattern : trigger_patterns_) {
        const std::sregex_iterator none;
        for (std::sregex_iterator match(window.begin(), window.end(), pattern, flags);
             match != none && !now.position; ++match) {
            now.position = replay_heard(window.size() - trigger_start(*match));
        }
    }
}

// Feeds the grammar the last bytes that were heard, which may begin within a token.
std::optional<Position> Constraints::replay_heard(size_t bytes) {
    size_t first = heard_.size();
    size_t covered = 0;
    while (covered < bytes) {
        covered += common_token_to_piece(vocab_, heard_[--first]).size();
    }
    std::optional<Position> position = matcher_->start();
    for (size_t i = first; i < heard_.size() && position; ++i) {
        const std::string text = common_token_to_piece(vocab_, heard_[i]);
        position = matcher_->advance(*position, heard_[i], text.substr(i == first ? covered - bytes : 0));
    }
    return position;
}

void Constraints::rewind(size_t count) {
    trail_.resize(trail_.size() - count);
    heard_.resize(trail_.back().heard);
    if (budget_) {
        budget_.reset(llama_sampler_clone(budget_at_start_.get()));
        for (size_t i = 1; i < trail_.size(); ++i) {
            llama_sampler_accept(budget_.get(), trail_[i].token);
        }
    }
}

}  // namespace kb
