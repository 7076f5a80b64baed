// What stands behind kb_context.
#pragma once

#include "context.h"
#include "model_handle.h"
#include "mtp.h"

#include <common.h>
#include <llama-splice.h>

#include <map>

namespace kb {

// One sequence of ours is up to three of llama.cpp's.
struct Sequence {
    llama_seq_id id = 0;
    llama_seq_id waiting_id = -1; // the runs beyond n_past: llama.cpp cannot decode into a hole
    // llama.cpp overwrites cells that have left a sliding window, unless they have a second owner.
    llama_seq_id pin_id = -1;

    std::vector<llama_token> tokens;
    std::map<llama_pos, std::vector<llama_token>> waiting;
    bool lacks_checkpoint = false;
    bool shift_pending = false; // keys are rotated only when they are next needed

    llama_pos n_past() const { return static_cast<llama_pos>(tokens.size()); }
};

using Range = std::pair<llama_pos, llama_pos>;

} // namespace kb

struct kb_context {
    const kb_model * model = nullptr;
    kb::Threadpools threadpools; // outlives the contexts that use it
    llama_context_ptr context;
    std::unique_ptr<kb::MtpHeads> mtp; // they go by a sequence's `id`, which is its index
    std::unique_ptr<llama_batch_ext, decltype(&llama_batch_ext_free)> batch{nullptr, llama_batch_ext_free};
    llama_memory_t memory = nullptr;
    llama_memory_t cells = nullptr;     // what runs are moved in: the memory, or a hybrid's attention
    llama_memory_t window = nullptr;    // a reduced one, which is part of `cells`
    llama_memory_t recurrent = nullptr; // a hybrid's other part

    kb_context_info info{};
    int32_t max_outputs = 0;
    std::vector<kb::Sequence> sequences;
    llama_seq_id scratch_id = 0;
    std::string blank_checkpoint;

    kb::Sequence & sequence(int32_t index);
    void clear(kb::Sequence & sequence);
    void join_waiting_runs(kb::Sequence & sequence);
    void apply_shifts();
    std::vector<kb::Range> window_ranges(const kb::Sequence & sequence);
    bool has_window(const kb::Sequence & sequence, llama_pos start, llama_pos stop);
    size_t save_state(llama_seq_id id, llama_state_seq_flags flags, char * state, size_t size);

    // A change that fails halfway leaves the sequence empty, so that its record is never wrong.
    template <typename Change> void emptying_on_failure(kb::Sequence & sequence, Change && apply) {
        try {
            apply();
        } catch (...) {
            clear(sequence);
            throw;
        }
    }
};
