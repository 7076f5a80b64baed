// What the reply's form demands of the next token: a grammar and a thinking budget.
#pragma once

#include <regex>

#include "grammar/matcher.h"
#include "thinking.h"

namespace kb {

class Constraints {
public:
    explicit Constraints(const llama_vocab * vocab) : vocab_(vocab) {}

    void set_grammar(std::string_view gbnf, const std::vector<std::string> & trigger_patterns,
                     llama_tokens trigger_tokens, const llama_tokens & prefill);
    void set_thinking(Thinking thinking, const llama_tokens & prefill);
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
        size_t text_end = 0;
        std::optional<Position> position;  // nothing until the grammar is triggered
        Thought thought;
    };

    std::optional<Position> advance(Position from, llama_token token);
    std::optional<Position> find_trigger();
    std::optional<Position> read_from(size_t offset);

    const llama_vocab * vocab_;
    std::vector<Progress> trail_ = std::vector<Progress>(1);
    std::string text_;  // the thinking budget's prefill, then the reply

    std::optional<Matcher> matcher_;
    std::vector<std::regex> trigger_patterns_;
    llama_tokens trigger_tokens_;

    std::optional<Thinking> thinking_;
};

}  // namespace kb
