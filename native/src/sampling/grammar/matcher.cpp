#include "matcher.h"

#include <unordered_set>

#include "unicode.h"

namespace kb {
namespace {

// Work is counted, not timed, so a grammar fails alike on every machine. Testing one thread is 1.
constexpr size_t MAX_WORK = 60'000'000;
constexpr size_t EXPANSION_WORK = 100;
// Memory is counted in threads, of 8 bytes each.
constexpr size_t MAX_STORED = 4'000'000;
constexpr size_t TABLE_ENTRY = 10;
constexpr size_t MAX_TRANSITIONS = 400'000;

// Narrows what the character in progress can be; false if the bytes are not UTF-8.
bool add_byte(Position & position, uint8_t byte) {
    Range & range = position.unfinished;
    uint32_t known_bits = 0;
    if (position.missing_bytes > 0) {
        if ((byte & 0xC0) != 0x80) {
            return false;
        }
        known_bits = (range.first >> (6 * position.missing_bytes) << 6) | (byte & 0x3F);
        --position.missing_bytes;
    } else {
        static constexpr Range BY_LENGTH[] = {
            {0, 0x7F}, {0x80, 0x7FF}, {0x800, 0xFFFF}, {0x10000, 0x10FFFF}};
        const size_t length = common_utf8_sequence_length(byte);
        if ((byte & 0xC0) == 0x80 || byte > 0xF4) {
            return false;
        }
        range = BY_LENGTH[length - 1];
        known_bits = length == 1 ? byte : byte & (0x7F >> length);
        position.missing_bytes = static_cast<int>(length) - 1;
    }
    const int open_bits = 6 * position.missing_bytes;
    range.first = std::max(range.first, known_bits << open_bits);
    range.last = std::min(range.last, ((known_bits + 1) << open_bits) - 1);
    const bool surrogate = range.first >= 0xD800 && range.last <= 0xDFFF;
    return range.first <= range.last && !surrogate;
}

}  // namespace

Matcher::Matcher(std::shared_ptr<const Program> program) : program_(std::move(program)) {
    intern_state({});
    start_ = settle({{program_->rules[0].start, NO_FRAME}});
}

bool Matcher::may_end(Position position) const {
    const Threads & threads = states_[position.state];
    return position.missing_bytes == 0 &&
           std::any_of(threads.begin(), threads.end(), [&](Thread thread) {
               return program_->code[thread.at].kind == Instruction::RETURN;
           });
}

std::optional<Position> Matcher::advance(Position from, llama_token token, std::string_view text) {
    const auto id = static_cast<uint32_t>(token);
    const auto spelled = program_->named_tokens.contains(id) ? std::nullopt : read(from, text);
    if (program_->named_tokens.empty() || from.missing_bytes > 0) {
        return spelled;
    }
    Threads whole = consumers(from.state, true, {id, id});
    if (whole.empty()) {
        return spelled;
    }
    if (spelled && spelled->missing_bytes == 0) {
        whole.insert(whole.end(), states_[spelled->state].begin(), states_[spelled->state].end());
    }
    return Position{settle(std::move(whole))};
}

std::optional<Position> Matcher::read(Position position, std::string_view text) {
    for (const char byte : text) {
        if (!add_byte(position, static_cast<uint8_t>(byte))) {
            return std::nullopt;
        }
        if (position.missing_bytes == 0) {
            position.state = after_character(position.state, position.unfinished.first);
        }
        if (position.state == DEAD) {
            return std::nullopt;
        }
    }
    if (position.missing_bytes > 0 &&
        consumers(position.state, false, position.unfinished).empty()) {
        return std::nullopt;
    }
    return position;
}

int32_t Matcher::after_character(int32_t state, uint32_t character) {
    const uint64_t key = uint64_t(state) << 32 | character;
    if (const auto known = transitions_.find(key); known != transitions_.end()) {
        return known->second;
    }
    if (transitions_.size() >= MAX_TRANSITIONS) {
        transitions_.clear();
    }
    const int32_t next = settle(consumers(state, false, {character, character}));
    transitions_.emplace(key, next);
    return next;
}

// The threads that can consume one of the values, each moved past it.
Matcher::Threads Matcher::consumers(int32_t state, bool of_tokens, Range values) {
    charge(states_[state].size());
    const auto set_kind = of_tokens ? Instruction::TOKEN_SET : Instruction::CHAR_SET;
    Threads moved;
    for (const Thread thread : states_[state]) {
        const auto [kind, operand] = program_->code[thread.at];
        const auto literal = static_cast<uint32_t>(operand);
        if (kind == set_kind ? program_->sets[operand].overlaps(values)
                             : kind == Instruction::CHAR && !of_tokens &&
                                   values.first <= literal && literal <= values.last) {
            moved.push_back({thread.at + 1, thread.frame});
        }
    }
    return moved;
}

// Runs every thread until it waits for input or has reached the grammar's end.
int32_t Matcher::settle(Threads todo) {
    Threads waiting;
    std::unordered_set<uint64_t> seen;
    while (!todo.empty()) {
        const Thread thread = todo.back();
        todo.pop_back();
        charge(EXPANSION_WORK);
        if (!seen.insert(thread.key()).second) {
            continue;
        }
        const auto [kind, operand] = program_->code[thread.at];
        const Thread next = {thread.at + 1, thread.frame};
        if (kind == Instruction::FORK) {
            todo.push_back(next);
        }
        if (kind == Instruction::FORK || kind == Instruction::JUMP) {
            todo.push_back({thread.at + operand, thread.frame});
        } else if (kind == Instruction::CALL) {
            const bool is_tail_call = program_->code[next.at].kind == Instruction::RETURN;
            todo.push_back(
                {program_->rules[operand].start, is_tail_call ? thread.frame : intern_frame(next)});
        } else if (kind == Instruction::RETURN && thread.frame != NO_FRAME) {
            todo.push_back(frames_[thread.frame]);
        } else {
            waiting.push_back(thread);
        }
    }
    return intern_state(std::move(waiting));
}

int32_t Matcher::intern_state(Threads threads) {
    std::sort(threads.begin(), threads.end());
    const uint64_t hash = std::hash<std::string_view>{}(
        {reinterpret_cast<const char *>(threads.data()), threads.size() * sizeof(Thread)});
    for (auto [entry, end] = states_by_hash_.equal_range(hash); entry != end; ++entry) {
        if (states_[entry->second] == threads) {
            return entry->second;
        }
    }
    charge(0, threads.size() + TABLE_ENTRY);
    const auto id = static_cast<int32_t>(states_.size());
    threads.shrink_to_fit();
    states_.push_back(std::move(threads));
    states_by_hash_.emplace(hash, id);
    return id;
}

int32_t Matcher::intern_frame(Thread return_to) {
    const auto [entry, is_new] =
        frame_ids_.try_emplace(return_to.key(), static_cast<int32_t>(frames_.size()));
    if (is_new) {
        frames_.push_back(return_to);
        charge(0, TABLE_ENTRY);
    }
    return entry->second;
}

void Matcher::charge(size_t work, size_t stored) {
    work_ += work;
    stored_ += stored;
    if (work_ > MAX_WORK || stored_ > MAX_STORED) {
        throw InvalidInput(
            "The grammar is too ambiguous: it can read the same text in too many ways. "
            "Make its alternatives begin differently.");
    }
}

}  // namespace kb
