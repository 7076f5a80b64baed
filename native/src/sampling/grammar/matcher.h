// Follows a compiled grammar through text, within fixed limits on time and memory.
#pragma once

#include <optional>
#include <unordered_map>

#include "program.h"

namespace kb {

// A place in the grammar. Old places stay valid, so going back costs nothing.
struct Position {
    int32_t state = 0;
    // A token may end within a UTF-8 character: these are the code points it may yet become.
    Range unfinished = {0, 0};
    int missing_bytes = 0;
};

// The states are those of an automaton that is built only where text leads it.
class Matcher {
public:
    explicit Matcher(std::shared_ptr<const Program> program);

    const std::string & source() const { return program_->source; }
    Position start() const { return {start_}; }
    bool may_end(Position position) const;

    // Nothing, if the grammar does not allow the token there.
    // Throws InvalidInput when the grammar is too costly to follow.
    std::optional<Position> advance(Position from, llama_token token, std::string_view text);

    // The limit on time is for one token of the reply.
    void renew_allowance() { work_ = 0; }

private:
    // One way to read the text so far: the next instruction and the calls that led to it.
    struct Thread {
        int32_t at;
        int32_t frame;
        uint64_t key() const { return uint64_t(uint32_t(at)) << 32 | uint32_t(frame); }
        bool operator<(Thread other) const { return key() < other.key(); }
        bool operator==(Thread other) const { return key() == other.key(); }
    };
    using Threads = std::vector<Thread>;

    static constexpr int32_t DEAD = 0;       // the state without threads
    static constexpr int32_t NO_FRAME = -1;  // returning from here ends the grammar

    std::optional<Position> read(Position from, std::string_view text);
    int32_t after_character(int32_t state, uint32_t character);
    Threads consumers(int32_t state, bool of_tokens, Range values);
    int32_t settle(Threads todo);
    int32_t intern_state(Threads threads);
    int32_t intern_frame(Thread return_to);
    void charge(size_t work, size_t stored = 0);

    std::shared_ptr<const Program> program_;
    std::vector<Threads> states_;
    std::unordered_multimap<uint64_t, int32_t> states_by_hash_;
    std::vector<Thread> frames_;
    std::unordered_map<uint64_t, int32_t> frame_ids_;
    std::unordered_map<uint64_t, int32_t> transitions_;
    int32_t start_ = DEAD;
    size_t work_ = 0;
    size_t stored_ = 0;
};

}  // namespace kb
