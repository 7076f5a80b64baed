// A GBNF grammar, compiled for the matcher.
//
// llama.cpp's own grammar code cannot be given a limit on time or memory, and tells only stderr
// what is wrong with a grammar. Any client may send one, so we read the same language ourselves.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "guard.h"
#include "llama.h"
#include "range_set.h"

namespace kb {

struct Instruction {
    enum Kind {
        CHAR,       // consume the code point `operand`
        CHAR_SET,   // consume a code point of sets[operand]
        TOKEN_SET,  // consume a whole token of sets[operand]
        FORK,       // go on both at the next instruction and `operand` away
        JUMP,       // go on `operand` away
        CALL,       // run rules[operand]
        RETURN,
    };
    Kind kind;
    int32_t operand;
};

struct Rule {
    std::string name;
    int32_t start = -1;  // in `code`
};

struct Program {
    std::string source;
    const llama_vocab * vocab = nullptr;
    std::vector<Instruction> code;
    std::vector<Rule> rules;  // root comes first
    std::vector<RangeSet> sets;
    RangeSet named_tokens;  // these match only as tokens, never by their spelling
};

// Both throw InvalidInput with the cause.
std::shared_ptr<const Program> compile_gbnf(std::string_view source, const llama_vocab * vocab);
void refuse_left_recursion(const Program & program);

}  // namespace kb
