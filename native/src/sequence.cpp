// Fast-forward: the KV operations that rewind a sequence, move its runs, and save and restore them.
#include "context_handle.h"
#include "draft.h"
#include "params.h"

#include <algorithm>
#include <utility>

namespace {

llama_state_seq_flags flags_of(const kb_context & handle, kb_part part) {
    if (part == KB_PART_WINDOW) {
        return llama_state_seq_flag_part(LLAMA_MEMORY_PART_WINDOW);
    }
    if (part == KB_PART_CHECKPOINT) {
        return handle.recurrent ? llama_state_seq_flag_part(LLAMA_MEMORY_PART_RECURRENT)
                                : LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;
    }
    return llama_state_seq_flag_part(handle.window || handle.recurrent ? LLAMA_MEMORY_PART_ATTENTION
                                                                       : LLAMA_MEMORY_PART_WHOLE);
}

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

void restore_state(kb_context & handle, llama_seq_id id, std::string_view state, kb_part part) {
    const auto * data = reinterpret_cast<const uint8_t *>(state.data());
    const size_t read = llama_state_seq_set_data_ext(handle.context.get(), data, state.size(), id, flags_of(handle, part));
    if (read == 0 || read != state.size()) {
        throw std::runtime_error("a saved state does not fit this context. " + kb::logged_errors());
    }
}

// Where the state cannot be kept apart from the cells, it refuses to be rewound and goes along
// with any copy. An absent one does neither.
void shed_state(kb_context & handle, llama_seq_id id) {
    if (!handle.blank_checkpoint.empty()) {
        restore_state(handle, id, handle.blank_checkpoint, KB_PART_CHECKPOINT);
    }
}

void remove_cells(llama_memory_t memory, llama_seq_id id, llama_pos start, llama_pos stop) {
    if (id >= 0) {
        require(llama_memory_seq_rm(memory, id, start, stop), "this memory cannot be rewound");
    }
}

void check_run(const kb_run & run, llama_pos first, llama_pos end) {
    require(run.length > 0 && run.source >= first && run.source <= end - run.length,
            "a run lies outside its source");
    require(run.target >= 0 && run.target < INT32_MAX / 2, "a run's target is out of range");
}

// Moves all that the scratch sequence holds by `shift`, and gives it to `owner`.
void hand_over(kb::Sequence & sequence, const Scratch & scratch, llama_seq_id owner, llama_pos shift) {
    kb_context & handle = scratch.handle;
    if (shift != 0) {
        require(handle.info.can_shift, "this memory cannot shift");
        llama_memory_seq_add(handle.cells, scratch.id, -1, -1, shift);
        sequence.shift_pending = true;
    }
    for (llama_seq_id id : {owner, sequence.pin_id}) {
        if (id >= 0) {
            llama_memory_seq_cp(handle.cells, scratch.id, id, -1, -1);
        }
    }
}

// The same, for cells that are to become `tokens` at `target`.
void place(kb::Sequence & sequence, const Scratch & scratch, llama_pos target, llama_pos shift,
           std::vector<llama_token> tokens) {
    const auto after = sequence.waiting.lower_bound(target);
    const llama_pos free_from = after == sequence.waiting.begin()
                                    ? sequence.n_past()
                                    : std::prev(after)->first + llama_pos(std::prev(after)->second.size());
    require(target >= free_from &&
                (after == sequence.waiting.end() || target + llama_pos(tokens.size()) <= after->first),
            "two runs overlap");
    require(sequence.waiting_id >= 0 || target == sequence.n_past(), "this memory cannot leave gaps");
    hand_over(sequence, scratch, sequence.waiting_id >= 0 ? sequence.waiting_id : sequence.id, shift);
    sequence.waiting[target] = std::move(tokens);
}

void rearrange(kb_context & handle, kb::Sequence & sequence, llama_pos keep, const std::vector<kb_run> & moves) {
    require(keep >= 0 && keep <= sequence.n_past(), "cannot keep more than a sequence holds");
    if (keep == 0 && moves.empty()) {
        return handle.clear(sequence);
    }
    remove_cells(handle.cells, sequence.waiting_id, -1, -1);
    remove_cells(handle.cells, sequence.pin_id, keep, -1);
    sequence.waiting.clear();
    if (handle.mtp) {
        handle.mtp->rewind(sequence.id, keep);
    }

    const std::vector<llama_token> old = sequence.tokens;
    std::vector<char> moved(old.size());
    if (keep < sequence.n_past() && handle.info.needs_checkpoints) {
        shed_state(handle, sequence.id);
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
        llama_memory_seq_cp(handle.cells, sequence.id, scratch.id, move.source, stop);
        remove_cells(handle.cells, sequence.id, move.source, stop);
        place(sequence, scratch, move.target, move.target - move.source,
              {old.begin() + move.source, old.begin() + stop});
    }
    remove_cells(handle.cells, sequence.id, keep, -1);
    handle.join_waiting_runs(sequence);
}

void drop_drafts(kb_context & handle, kb::Sequence & sequence, int32_t count) {
    require(handle.info.can_drop_drafts && count > 0 && count < sequence.n_past(), "these drafts cannot be dropped");
    const llama_pos keep = sequence.n_past() - count;
    // A recurrent state goes back to one of the snapshots that the last batch left.
    remove_cells(handle.memory, sequence.id, keep, -1);
    remove_cells(handle.cells, sequence.pin_id, keep, -1);
    sequence.tokens.resize(keep);
    if (handle.mtp) {
        handle.mtp->reject(sequence.id, keep);
    }
}

// Leaves one run of a span in the scratch sequence. Returns how far it has to move.
llama_pos unpack_run(const Scratch & scratch, kb_part part, const kb_span & span, const kb_run & run) {
    kb_context & handle = scratch.handle;
    check_run(run, 0, span.count);
    restore_state(handle, scratch.id, {span.state, span.state_size}, part);
    // With M-RoPE, most positions of a picture have no cell.
    if (handle.blank_checkpoint.empty() && span.tokens[0] < KB_FIRST_PICTURE_TOKEN) {
        llama_memory_t memory = part == KB_PART_WINDOW ? handle.window
                                : handle.window ? kb::splice_api()->get_part(handle.memory, LLAMA_MEMORY_PART_ATTENTION)
                                                : handle.cells;
        require(llama_memory_seq_pos_min(memory, scratch.id) == span.position &&
                    llama_memory_seq_pos_max(memory, scratch.id) == span.position + span.count - 1,
                "a span has lost cells");
    }
    const llama_pos start = span.position + run.source;
    remove_cells(handle.cells, scratch.id, 0, start);
    remove_cells(handle.cells, scratch.id, start + run.length, -1);
    return run.target - start;
}

void restore_span(kb_context & handle, kb::Sequence & sequence, const kb_span & span, const kb_run & run) {
    const Scratch scratch{handle};
    const llama_pos shift = unpack_run(scratch, KB_PART_CELLS, span, run);
    const llama_token * tokens = span.tokens + run.source;
    place(sequence, scratch, run.target, shift, {tokens, tokens + run.length});
    handle.join_waiting_runs(sequence);
}

void restore_window(kb_context & handle, kb::Sequence & sequence, const kb_span & span, const kb_run & run) {
    require(handle.window, "this memory has no reduced window");
    const Scratch scratch{handle};
    const llama_pos shift = unpack_run(scratch, KB_PART_WINDOW, span, run);
    const llama_token * tokens = span.tokens + run.source;
    require(run.target <= sequence.n_past() - run.length &&
                std::equal(tokens, tokens + run.length, sequence.tokens.begin() + run.target),
            "a window's cells belong to other tokens");
    for (llama_seq_id id : {sequence.id, sequence.pin_id}) {
        remove_cells(handle.window, id, run.target, run.target + run.length);
    }
    hand_over(sequence, scratch, sequence.id, shift);
}

void carry_state(kb_context & handle, kb::Sequence & sequence) {
    require(handle.recurrent && handle.info.can_shift, "this memory's state cannot move");
    const llama_pos last = llama_memory_seq_pos_max(handle.recurrent, sequence.id);
    if (sequence.n_past() == 0) {
        remove_cells(handle.recurrent, sequence.id, -1, -1);
    } else if (last >= 0) {
        llama_memory_seq_add(handle.recurrent, sequence.id, -1, -1, sequence.n_past() - 1 - last);
    }
    sequence.lacks_checkpoint = false;
}

void restore_checkpoint(kb_context & handle, kb::Sequence & sequence, std::string_view state) {
    if (handle.recurrent && state.empty()) {
        remove_cells(handle.recurrent, sequence.id, -1, -1);
    } else {
        restore_state(handle, sequence.id, state, KB_PART_CHECKPOINT);
    }
    if (handle.recurrent) {
        return carry_state(handle, sequence);
    }
    require(llama_memory_seq_pos_max(handle.memory, sequence.id) == sequence.n_past() - 1,
            "a checkpoint belongs to another position");
    sequence.lacks_checkpoint = false;
}

size_t save_cells(kb_context & handle, const kb::Sequence & sequence, kb_part part, llama_pos start, llama_pos stop,
                  char * state, size_t size) {
    handle.apply_shifts();
    require(start >= 0 && start < stop && stop <= sequence.n_past(), "a span lies outside its sequence");
    require(part == KB_PART_CELLS || (handle.window && handle.has_window(sequence, start, stop)),
            "a span lies outside its sequence's window");
    const Scratch scratch{handle};
    llama_memory_seq_cp(handle.cells, sequence.id, scratch.id, start, stop);
    shed_state(handle, scratch.id);
    return handle.save_state(scratch.id, flags_of(handle, part), state, size);
}

template <typename Change> kb_status change(kb_context * context, int32_t index, Change && apply) {
    return kb::guard([&] {
        kb::Sequence & sequence = context->sequence(index);
        context->emptying_on_failure(sequence, [&] { apply(sequence); });
    });
}

} // namespace

kb::Sequence & kb_context::sequence(int32_t index) { return sequences.at(index); }

void kb_context::clear(kb::Sequence & sequence) {
    remove_cells(memory, sequence.id, -1, -1);
    for (llama_seq_id id : {sequence.waiting_id, sequence.pin_id}) {
        remove_cells(cells, id, -1, -1);
    }
    if (mtp) {
        mtp->rewind(sequence.id, 0);
    }
    sequence.tokens.clear();
    sequence.waiting.clear();
    sequence.lacks_checkpoint = false;
    sequence.shift_pending = false;
}

void kb_context::join_waiting_runs(kb::Sequence & sequence) {
    while (auto run = sequence.waiting.extract(sequence.n_past())) {
        sequence.tokens.insert(sequence.tokens.end(), run.mapped().begin(), run.mapped().end());
        sequence.lacks_checkpoint = info.needs_checkpoints;
        if (sequence.waiting_id >= 0) {
            llama_memory_seq_cp(cells, sequence.waiting_id, sequence.id, run.key(), sequence.n_past());
            remove_cells(cells, sequence.waiting_id, run.key(), sequence.n_past());
        }
    }
}

void kb_context::apply_shifts() {
    const auto is_pending = [](const kb::Sequence & sequence) { return sequence.shift_pending; };
    if (std::none_of(sequences.begin(), sequences.end(), is_pending)) {
        return;
    }
    const bool failed = !kb::splice_api()->apply_shift(context.get());
    for (kb::Sequence & sequence : sequences) {
        if (std::exchange(sequence.shift_pending, false) && failed) {
            clear(sequence);
        }
    }
    if (failed) {
        throw std::runtime_error("moved keys could not be rotated. " + kb::logged_errors());
    }
}

std::vector<kb::Range> kb_context::window_ranges(const kb::Sequence & sequence) {
    require(window, "this memory has no reduced window");
    std::vector<llama_pos> positions(info.window_cells);
    positions.resize(kb::splice_api()->window_positions(window, sequence.pin_id, positions.data()));
    std::vector<kb::Range> ranges;
    for (llama_pos position : positions) {
        if (ranges.empty() || ranges.back().second != position) {
            ranges.emplace_back(position, position);
        }
        ++ranges.back().second;
    }
    return ranges;
}

bool kb_context::has_window(const kb::Sequence & sequence, llama_pos start, llama_pos stop) {
    const auto ranges = window_ranges(sequence);
    return start == stop || std::any_of(ranges.begin(), ranges.end(), [&](const kb::Range & range) {
               return range.first <= start && stop <= range.second;
           });
}

size_t kb_context::save_state(llama_seq_id id, llama_state_seq_flags flags, char * state, size_t size) {
    auto * data = reinterpret_cast<uint8_t *>(state);
    const size_t saved = state ? llama_state_seq_get_data_ext(context.get(), data, size, id, flags)
                               : llama_state_seq_get_size_ext(context.get(), id, flags);
    if (saved == 0) {
        throw std::runtime_error("a state could not be saved. " + kb::logged_errors());
    }
    return saved;
}

kb_status kb_sequence_describe(kb_context * context, int32_t sequence, kb_sequence_record * record) {
    return kb::guard([&] {
        const kb::Sequence & found = context->sequence(sequence);
        *record = {found.tokens.data(), found.n_past(), found.lacks_checkpoint};
    });
}

kb_status kb_sequence_rearrange(kb_context * context, int32_t sequence, int32_t keep, const kb_run * moves,
                                int32_t count) {
    return change(context, sequence, [&](auto & found) { rearrange(*context, found, keep, {moves, moves + count}); });
}

kb_status kb_sequence_drop_drafts(kb_context * context, int32_t sequence, int32_t count) {
    return change(context, sequence, [&](auto & found) { drop_drafts(*context, found, count); });
}

kb_status kb_sequence_save(kb_context * context, int32_t sequence, kb_part part, int32_t start, int32_t stop,
                           char * state, size_t * size) {
    return kb::guard([&] {
        const kb::Sequence & found = context->sequence(sequence);
        if (part == KB_PART_CHECKPOINT) {
            require(!found.lacks_checkpoint, "a rewound sequence has no state to save");
            *size = context->save_state(found.id, flags_of(*context, part), state, *size);
        } else {
            *size = save_cells(*context, found, part, start, stop, state, *size);
        }
    });
}

kb_status kb_sequence_restore_span(kb_context * context, int32_t sequence, const kb_span * span, kb_run run) {
    return change(context, sequence, [&](auto & found) { restore_span(*context, found, *span, run); });
}

kb_status kb_sequence_restore_window(kb_context * context, int32_t sequence, const kb_span * span, kb_run run) {
    return change(context, sequence, [&](auto & found) { restore_window(*context, found, *span, run); });
}

kb_status kb_sequence_window(kb_context * context, int32_t sequence, kb_bytes ** ranges) {
    return kb::guard([&] { *ranges = kb::pack(context->window_ranges(context->sequence(sequence))); });
}

kb_status kb_sequence_drop_window(kb_context * context, int32_t sequence, int32_t start, int32_t stop) {
    return change(context, sequence, [&](kb::Sequence & found) {
        require(context->window, "this memory has no reduced window");
        for (llama_seq_id id : {found.id, found.waiting_id, found.pin_id}) {
            remove_cells(context->window, id, start, stop);
        }
    });
}

kb_status kb_sequence_restore_checkpoint(kb_context * context, int32_t sequence, const char * state, size_t size) {
    return change(context, sequence, [&](auto & found) { restore_checkpoint(*context, found, {state, size}); });
}

kb_status kb_sequence_carry_state(kb_context * context, int32_t sequence) {
    return change(context, sequence, [&](auto & found) { carry_state(*context, found); });
}
