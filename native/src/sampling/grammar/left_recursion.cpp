// A rule that can call itself before it has consumed anything would never stop expanding.
#include <numeric>

#include "program.h"

namespace kb {
namespace {

using RuleLists = std::vector<std::vector<int32_t>>;

// For each rule, those it may call at its very start, also after others that match nothing.
RuleLists opening_calls(const Program & program) {
    struct Place {
        int32_t rule;
        int32_t at;
    };
    const size_t count = program.rules.size();
    RuleLists calls(count);
    std::vector<bool> may_be_empty(count);
    std::vector<std::vector<Place>> waiting(count);  // reached once that rule proves empty
    std::vector<bool> seen(program.code.size());
    std::vector<Place> todo;
    for (size_t rule = 0; rule < count; ++rule) {
        todo.push_back({static_cast<int32_t>(rule), program.rules[rule].start});
    }
    while (!todo.empty()) {
        const auto [rule, at] = todo.back();
        todo.pop_back();
        if (seen[at]) {
            continue;
        }
        seen[at] = true;
        const auto [kind, operand] = program.code[at];
        if (kind == Instruction::FORK) {
            todo.push_back({rule, at + 1});
        }
        if (kind == Instruction::FORK || kind == Instruction::JUMP) {
            todo.push_back({rule, at + operand});
        } else if (kind == Instruction::CALL) {
            calls[rule].push_back(operand);
            (may_be_empty[operand] ? todo : waiting[operand]).push_back({rule, at + 1});
        } else if (kind == Instruction::RETURN) {
            may_be_empty[rule] = true;
            todo.insert(todo.end(), waiting[rule].begin(), waiting[rule].end());
            waiting[rule].clear();
        }
    }
    return calls;
}

}  // namespace

void refuse_left_recursion(const Program & program) {
    RuleLists unexplored = opening_calls(program);
    // An imaginary last rule calls all the others, so one search covers them.
    unexplored.emplace_back(program.rules.size());
    std::iota(unexplored.back().begin(), unexplored.back().end(), 0);
    std::vector<bool> on_path(unexplored.size());
    std::vector<int32_t> path = {static_cast<int32_t>(program.rules.size())};
    while (!path.empty()) {
        const int32_t rule = path.back();
        on_path[rule] = !unexplored[rule].empty();
        if (!on_path[rule]) {
            path.pop_back();
            continue;
        }
        const int32_t called = unexplored[rule].back();
        unexplored[rule].pop_back();
        if (on_path[called]) {
            throw InvalidInput(
                "The grammar has left recursion: rule '" + program.rules[called].name +
                "' can begin with itself. Write the repeat with * or + instead.");
        }
        path.push_back(called);
    }
}

}  // namespace kb
