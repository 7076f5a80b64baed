// Fast-forward: the KV operations that rewind a sequence, move its runs, and save and restore them.
#include "context_handle.h"

#include <utility>

namespace {

constexpr llama_state_seq_flags WHOLE = LLAMA_STATE_SEQ_FLAGS_NONE;
constexpr llama_state_seq_flags PARTIAL = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;

void require(bool condition, const char * message) {
    if (!condition) {
        throw std::logic_error(message);
    }
}

// The spare sequence in which cells are moved, saved and restored. It is empty between uses.
struct Scratch {
    kb_context & handle;
    llama_seq_id id = handle.scratch_id;

    ~Scratch() { llama_memory_seq_rm(handle.memory, id, -1, -1); }
};

void restore_state(kb_context & handle, llama_seq_id id, std::string_view state, llama_state_seq_flags flags) {
    const auto * data = reinterpret_cast<const uint8_t *>(state.data());
    if (llama_state_seq_set_data_ext(handle.context.get(), data, state.size(), id, flags) != state.size()) {
        throw std::runtime_error("a saved state does not fit this context. " + kb::logged_errors());
    }
}

void remove_cells(kb_context & handle, llama_seq_id id, llama_pos start, llama_pos stop) {
    if (id >= 0) {
        require(llama_memory_seq_rm(handle.memory, id, start, stop), "this memory cannot be rewound");
    }
}

void check_run(const kb_run & run, llama_pos first, llama_pos end) {
    require(run.length > 0 && run.source >= first && run.source <= end - run.length,
            "a run lies outside its source");
    require(run.target >= 0 && run.target < INT32_MAX / 2, "a run's target is out of range");
}

// Moves all that the scratch sequence holds by `shift`, to become `tokens` at `target`.
void place(kb::Sequence & sequence, const Scratch & scratch, llama_pos target, llama_pos shift,
           std::vector<llama_token> tokens) {
    kb_context & handle = scratch.handle;
    const auto after = sequence.waiting.lower_bound(target);
    const llama_pos free_from = after == sequence.waiting.begin()
                                    ? sequence.n_past()
                                    : std::prev(after)->first + llama_pos(std::prev(after)->second.size());
    require(target >= free_from &&
                (after == sequence.waiting.end() || target + llama_pos(tokens.size()) <= after->first),
            "two runs overlap");
    require(shift == 0 || handle.info.can_shift, "this memory cannot shift");
    require(sequence.waiting_id >= 0 || target == sequence.n_past(), "this memory cannot leave gaps");

    if (shift != 0) {
        llama_memory_seq_add(handle.memory, scratch.id, -1, -1, shift);
        sequence.shift_pending = true;
    }
    for (llama_seq_id id : {sequence.waiting_id >= 0 ? sequence.waiting_id : sequence.id, sequence.pin_id}) {
        if (id >= 0) {
            llama_memory_seq_cp(handle.memory, scratch.id, id, -1, -1);
        }
    }
    sequence.waiting[target] = std::move(tokens);
}

void rearrange(kb_context & handle, kb::Sequence & sequence, llama_pos keep, const std::vector<kb_run> & moves) {
    require(keep >= 0 && keep <= sequence.n_past(), "cannot keep more than a sequence holds");
    if (keep == 0 && moves.empty()) {
        return handle.clear(sequence);
    }
    remove_cells(handle, sequence.waiting_id, -1, -1);
    remove_cells(handle, sequence.pin_id, keep, -1);
    sequence.waiting.clear();

    const std::vector<llama_token> old = sequence.tokens;
    std::vector<char> moved(old.size());
    if (keep < sequence.n_past() && handle.info.needs_checkpoints) {
        // A recurrent state refuses to be rewound, but an absent one does not mind.
        restore_state(handle, sequence.id, handle.blank_checkpoint, PARTIAL);
        sequence.lacks_checkpoint = true;
    }
    sequence.tokens.resize(keep);
    for (const kb_run & move : moves) {
        require(handle.info.can_shift, "this memory cannot shift");
        check_run(move, keep, llama_pos(old.size()));
        const llama_pos stop = move.source + move.length;
        for (llama_pos at = move.source; at < stop; ++at) {
            require(!std::exchange(moved[at], true), "a cell is moved twice");
        }
        const Scratch scratch{handle};
        llama_memory_seq_cp(handle.memory, sequence.id, scratch.id, move.source, stop);
        remove_cells(handle, sequence.id, move.source, stop);
        place(sequence, scratch, move.target, move.target - move.source,
              {old.begin() + move.source, old.begin() + stop});
    }
    remove_cells(handle, sequence.id, keep, -1);
    handle.join_waiting_runs(sequence);
}

void restore_span(kb_context & handle, kb::Sequence & sequence, const kb_span & span, const kb_run & run) {
    check_run(run, 0, span.count);
    const Scratch scratch{handle};
    restore_state(handle, scratch.id, {span.state, span.state_size}, WHOLE);
    require(handle.info.needs_checkpoints ||
                (llama_memory_seq_pos_min(handle.memory, scratch.id) == span.position &&
                 llama_memory_seq_pos_max(handle.memory, scratch.id) == span.position + span.count - 1),
            "a span has lost cells");

    const llama_pos start = span.position + run.source;
    remove_cells(handle, scratch.id, 0, start);
    remove_cells(handle, scratch.id, start + run.length, -1);
    const llama_token * tokens = span.tokens + run.source;
    place(sequence, scratch, run.target, run.target - start, {tokens, tokens + run.length});
    sequence.lacks_checkpoint = handle.info.needs_checkpoints;
    handle.join_waiting_runs(sequence);
}

// A change that fails halfway leaves the sequence empty, so that its record is never wrong.
template <typename Change> kb_status change(kb_context * context, int32_t index, Change && apply) {
    return kb::guard([&] {
        kb::Sequence & sequence = context->sequence(index);
        try {
            apply(sequence);
        } catch (...) {
            context->clear(sequence);
            throw;
        }
    });
}

} // namespace

kb::Sequence & kb_context::sequence(int32_t index) { return sequences.at(index); }

void kb_context::clear(kb::Sequence & sequence) {
    for (llama_seq_id id : {sequence.id, sequence.waiting_id, sequence.pin_id}) {
        remove_cells(*this, id, -1, -1);
    }
    sequence.tokens.clear();
    sequence.waiting.clear();
    sequence.lacks_checkpoint = false;
    sequence.shift_pending = false;
}

void kb_context::join_waiting_runs(kb::Sequence & sequence) {
    while (auto run = sequence.waiting.extract(sequence.n_past())) {
        sequence.tokens.insert(sequence.tokens.end(), run.mapped().begin(), run.mapped().end());
        if (sequence.waiting_id >= 0) {
            llama_memory_seq_cp(memory, sequence.waiting_id, sequence.id, run.key(), sequence.n_past());
            remove_cells(*this, sequence.waiting_id, run.key(), sequence.n_past());
        }
    }
}

std::string kb_context::save_state(llama_seq_id id, llama_state_seq_flags flags) {
    std::string state(llama_state_seq_get_size_ext(context.get(), id, flags), '\0');
    auto * data = reinterpret_cast<uint8_t *>(state.data());
    if (state.empty() || llama_state_seq_get_data_ext(context.get(), data, state.size(), id, flags) != state.size()) {
        throw std::runtime_error("a state could not be saved. " + kb::logged_errors());
    }
    return state;
}

kb_status kb_sequence_describe(kb_context * context, int32_t sequence, kb_sequence_record * record) {
    return kb::guard([&] {
        const kb::Sequence & found = context->sequence(sequence);
        *record = {found.tokens.data(), found.n_past(), found.shift_pending};
    });
}

kb_status kb_sequence_rearrange(kb_context * context, int32_t sequence, int32_t keep, const kb_run * moves,
                                int32_t count) {
    return change(context, sequence, [&](auto & found) { rearrange(*context, found, keep, {moves, moves + count}); });
}

kb_status kb_sequence_save_span(kb_context * context, int32_t sequence, int32_t start, int32_t stop,
                                kb_bytes ** state) {
    return kb::guard([&] {
        const kb::Sequence & found = context->sequence(sequence);
        require(start >= 0 && start < stop && stop <= found.n_past(), "a span lies outside its sequence");
        require(!found.shift_pending, "moved keys are not rotated yet");
        const Scratch scratch{*context};
        llama_memory_seq_cp(context->memory, found.id, scratch.id, start, stop);
        if (context->info.needs_checkpoints) {
            // The copy brought the whole recurrent state along, whatever the range.
            restore_state(*context, scratch.id, context->blank_checkpoint, PARTIAL);
        }
        *state = new kb_bytes{context->save_state(scratch.id, WHOLE)};
    });
}

kb_status kb_sequence_restore_span(kb_context * context, int32_t sequence, const kb_span * span, kb_run run) {
    return change(context, sequence, [&](auto & found) { restore_span(*context, found, *span, run); });
}

kb_status kb_sequence_save_checkpoint(kb_context * context, int32_t sequence, kb_bytes ** state) {
    return kb::guard([&] {
        const kb::Sequence & found = context->sequence(sequence);
        require(!found.lacks_checkpoint, "a rewound sequence has no state to save");
        *state = new kb_bytes{context->save_state(found.id, PARTIAL)};
    });
}

kb_status kb_sequence_restore_checkpoint(kb_context * context, int32_t sequence, const char * state, size_t size) {
    return change(context, sequence, [&](kb::Sequence & found) {
        restore_state(*context, found.id, {state, size}, PARTIAL);
        require(llama_memory_seq_pos_max(context->memory, found.id) == found.n_past() - 1,
                "a checkpoint belongs to another position");
        found.lacks_checkpoint = false;
    });
}
