// What the reply's form demands of the next token: a grammar and a thinking budget.
#pragma once

#include <regex>

#include "common.h"
#include "grammar/matcher.h"
#include "llama-cpp.h"

namespace kb {

class Constraints {
public:
    explicit Constraints(const llama_vocab * vocab) : vocab_(vocab) {}

    void set_grammar(std::string_view gbnf, const std::vector<std::string> & trigger_patterns,
                     llama_tokens trigger_tokens, const llama_tokens & prefill);
    void set_thinking_budget(int32_t tokens, const std::string & start_tag,
                             const std::vector<std::string> & end_tags,
                             const llama_tokens & prefill);
    // Does nothing unless both have the same grammar.
    void resume_grammar(const Constraints & earlier);

    // The next token of the end tag, once the budget is spent.
    std::optional<llama_token> forced_token() const;
    bool grammar_applies() const;
    bool grammar_allows(llama_token token);

    void accept(llama_token token);
    void rewind(size_t count);

private:
    struct Progress {
        llama_token token = LLAMA_TOKEN_NULL;  // the one that led here
        std::optional<Position> position;      // nothing until the grammar is triggered
        size_t heard = 0;                      // how many of `heard_`
    };

    bool thinking() const;
    std::optional<Position> advance(Position from, llama_token token);
    void listen_for_trigger(llama_token token);
    std::optional<Position> replay_heard(size_t bytes);

    const llama_vocab * vocab_;
    std::vector<Progress> trail_ = {{}};

    std::string gbnf_;
    std::optional<Matcher> matcher_;
    std::vector<std::regex> trigger_patterns_;
    llama_tokens trigger_tokens_;
    llama_tokens heard_;  // written outside thoughts while the grammar slept

    llama_sampler_ptr budget_;
    llama_sampler_ptr budget_at_start_;
    llama_tokens end_of_thought_;
};

}  // namespace kb
