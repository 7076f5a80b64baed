// Opening a context, and decoding.
#include "context_handle.h"
#include "params.h"
#include "picture_cell.h"

#include <fit.h>

#include <algorithm>
#include <cstring>

namespace {

constexpr int32_t MAX_SPAN = 256, SHORT_SPAN = 64;
constexpr size_t SPAN_BYTES = 16 << 20; // a few spans at a time are on their way to or from the disk

int32_t max_span(const kb_context & handle, int32_t window) {
    int32_t span = MAX_SPAN;
    while (span > SHORT_SPAN && (handle.window || span * handle.info.cell_bytes > SPAN_BYTES)) {
        span /= 2;
    }
    // A saved sliding window leaves out what is more than one window behind its end.
    while (window > 0 && span > window) {
        span /= 2;
    }
    return span;
}

size_t cell_bytes(const llama_context * context) {
    size_t bytes = 0;
    for (const auto & row : common_memory_breakdown_rows(context)) {
        bytes += row.context;
    }
    return bytes / llama_n_ctx(context);
}

// Finds the parts of the memory, and from them what it can do.
void describe_memory(kb_context & handle, const kb_context_options & options, bool has_state) {
    const llama_splice_api * api = kb::splice_api();
    const int32_t window = llama_model_n_swa(handle.model->model.get());
    handle.cells = handle.memory;
    // A hybrid's reduced window is part of its checkpoint, and so cannot be moved.
    if (api && !(has_state && window > 0 && options.reduced_window == 1)) {
        handle.window = api->get_part(handle.memory, LLAMA_MEMORY_PART_WINDOW);
        handle.recurrent = api->get_part(handle.memory, LLAMA_MEMORY_PART_RECURRENT);
        if (handle.recurrent) {
            handle.cells = api->get_part(handle.memory, LLAMA_MEMORY_PART_ATTENTION);
        }
    }
    // Recurrent memory says that it can shift, but only relabels its state.
    const bool moves = (!has_state || handle.recurrent) && llama_memory_can_shift(handle.cells);

    kb_context_info & info = handle.info;
    info.is_patched = api != nullptr;
    info.can_shift = moves && info.is_patched;
    info.needs_checkpoints = has_state || (window > 0 && !moves);
    info.can_drop_drafts = !info.needs_checkpoints || (handle.recurrent && llama_n_rs_seq(handle.context.get()) > 0);
    info.window = handle.window ? window : 0;
    info.window_cells = handle.window ? api->window_size(handle.window) : 0;
    info.cell_bytes = cell_bytes(handle.context.get());
    info.max_span = max_span(handle, moves ? window : 0);
    info.state_format = api ? KB_LLAMA_PIN : KB_LLAMA_PIN "-unpatched";
}

void open(kb_context & handle, const kb_context_options & options, const kb_context * companion) {
    llama_model * model = handle.model->model.get();
    const int32_t window = llama_model_n_swa(model);
    const bool has_state = llama_model_is_recurrent(model) || llama_model_is_hybrid(model) ||
                           (window > 0 && options.reduced_window == 1 && !kb::splice_api());
    // Each id of a model with a state costs one state. Its attention takes further ids for nothing.
    const int32_t ids_each = has_state ? 1 : window > 0 ? 3 : 2;
    const kb::ContextParams wanted(options, options.sequences * ids_each + 1);
    const llama_context_params & params = wanted.params;

    handle.context.reset(llama_init_from_model(model, params));
    if (!handle.context) {
        throw std::runtime_error(kb::first_logged_error());
    }
    llama_context * context = handle.context.get();
    handle.memory = llama_get_memory(context);
    if (!handle.memory) {
        throw kb::InvalidInput("this model cannot write text; it may serve as --embeddingsmodel");
    }
    handle.threadpools = companion ? companion->threadpools : kb::Threadpools(params.n_threads, params.n_threads_batch);
    handle.threadpools.attach(context);
    auto loras = handle.model->loras;
    auto strengths = handle.model->lora_strengths;
    if (llama_set_adapters_lora(context, loras.data(), loras.size(), strengths.data()) != 0) {
        throw std::runtime_error("the LoRA adapters could not be applied");
    }
    handle.batch.reset(llama_batch_ext_init(context));
    handle.max_outputs = options.max_outputs;

    handle.info.threads = params.n_threads;
    describe_memory(handle, options, has_state);

    const bool has_gaps = handle.recurrent || !handle.info.needs_checkpoints;
    handle.scratch_id = options.sequences;
    llama_seq_id own_id = 0, further_id = handle.scratch_id + 1;
    handle.sequences.resize(options.sequences);
    for (kb::Sequence & sequence : handle.sequences) {
        sequence.id = own_id++;
        sequence.waiting_id = has_gaps ? further_id++ : -1;
        sequence.pin_id = has_gaps && window > 0 ? further_id++ : -1;
    }
    if (!has_gaps) {
        std::string & blank = handle.blank_checkpoint;
        blank.resize(handle.save_state(handle.scratch_id, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY, nullptr, 0));
        handle.save_state(handle.scratch_id, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY, blank.data(), blank.size());
    }
}

// Adds a feed to the batch from `start` on, and the batch index of each of its outputs to `outputs`.
void add_feed(kb_context & handle, const kb_feed & feed, llama_pos start, std::vector<int32_t> & outputs) {
    const llama_seq_id id = handle.sequence(feed.sequence).id;
    for (int32_t at = 0; at < feed.count; ++at) {
        kb::check_token(*handle.model, feed.tokens[at]);
        const int32_t index = llama_batch_ext_add_token(handle.batch.get(), id, feed.tokens[at]);
        if (index < 0) {
            throw std::length_error("the batch is full");
        }
        const llama_pos position = start + at;
        llama_batch_ext_set_pos(handle.batch.get(), index, &position);
        if (feed.count - at <= feed.outputs) {
            llama_batch_ext_set_output_logits(handle.batch.get(), index, true);
            outputs.push_back(index);
        }
    }
    if (outputs.size() > static_cast<size_t>(handle.max_outputs)) {
        throw std::length_error("the batch has too many outputs");
    }
}

void check_feed(kb_context & handle, const kb_feed & feed) {
    const kb::Sequence & sequence = handle.sequence(feed.sequence);
    const llama_pos n_past = sequence.n_past();
    if (sequence.lacks_checkpoint) {
        throw std::logic_error("a rewound sequence needs a checkpoint before it decodes");
    }
    if (!sequence.waiting.empty() && feed.count > sequence.waiting.begin()->first - n_past) {
        throw std::logic_error("a feed runs into a waiting run");
    }
    if (handle.window && !handle.has_window(sequence, std::max(n_past - handle.info.window + 1, 0), n_past)) {
        throw std::logic_error("a sequence lacks part of its window");
    }
}

// Decodes the batch. If that fails, it empties the sequences of `feeds`.
void process(kb_context & handle, const kb_feed * feeds, int32_t count, const std::vector<int32_t> & outputs,
             const float ** logits) {
    handle.apply_shifts();
    llama_context * llama = handle.context.get();
    if (const int32_t code = llama_process(llama, LLAMA_PROCESS_TYPE_DECODE, handle.batch.get())) {
        std::for_each(feeds, feeds + count, [&](auto & feed) { handle.clear(handle.sequence(feed.sequence)); });
        throw std::runtime_error("decoding failed (code " + std::to_string(code) + "). " + kb::logged_errors());
    }
    llama_synchronize(llama);
    for (int32_t index : outputs) {
        *logits++ = llama_get_logits_ith(llama, index);
    }
}

void record_feed(kb_context & handle, const kb_feed & feed) {
    kb::Sequence & sequence = handle.sequence(feed.sequence);
    if (sequence.pin_id >= 0) {
        const llama_pos start = sequence.n_past();
        llama_memory_seq_cp(handle.cells, sequence.id, sequence.pin_id, start, start + feed.count);
    }
    sequence.tokens.insert(sequence.tokens.end(), feed.tokens, feed.tokens + std::max(feed.count, 0));
    handle.join_waiting_runs(sequence);
}

void decode_picture(kb_context & handle, const kb_picture_feed & picture) {
    const kb::Sequence & sequence = handle.sequence(picture.feed.sequence);
    llama_context * llama = handle.context.get();
    const size_t width = llama_model_n_embd_inp(handle.model->model.get());
    const size_t cell_size = sizeof(kb::PictureCell) + width * sizeof(float);
    if (picture.size % cell_size != 0) {
        throw std::logic_error("an embedding belongs to another model");
    }
    std::vector<kb::PictureCell> cells(picture.size / cell_size);
    const size_t header = cells.size() * sizeof(kb::PictureCell);
    std::memcpy(cells.data(), picture.embedding, header);

    // llama.cpp aborts on a batch that is not causal and has to be split.
    const size_t most = llama_n_ubatch(llama);
    size_t count = 0;
    const auto flush = [&] {
        llama_set_causal_attn(llama, picture.is_causal);
        const std::shared_ptr<void> restore(nullptr, [&](void *) { llama_set_causal_attn(llama, true); });
        process(handle, &picture.feed, 1, {}, nullptr);
        llama_batch_ext_clear(handle.batch.get());
        count = 0;
    };
    llama_batch_ext_clear(handle.batch.get());
    for (size_t at = 0; at < cells.size(); ++at) {
        auto position = cells[at].position;
        if (position[0] < picture.offset || position[0] - picture.offset >= picture.feed.count) {
            continue;
        }
        for (size_t axis = 0; axis < position.size(); ++axis) {
            position[axis] += cells[at].step[axis] * (sequence.n_past() - picture.offset);
        }
        const auto * row = reinterpret_cast<const float *>(picture.embedding + header) + at * width;
        const int32_t index = llama_batch_ext_add_embd(handle.batch.get(), sequence.id, {row, 1, width});
        if (index < 0) {
            throw std::runtime_error("this model takes no embeddings. " + kb::logged_errors());
        }
        llama_batch_ext_set_pos(handle.batch.get(), index, position.data());
        if (++count == most) {
            flush();
        }
    }
    if (count > 0) {
        flush();
    }
}

std::string probe_shifts(kb_context & handle, const kb_shift_probe & probe) {
    const kb_feed & feed = probe.feed;
    std::string logits;
    const auto decode = [&](int32_t first, int32_t count, int32_t wanted, llama_pos start) {
        std::vector<int32_t> outputs;
        llama_batch_ext_clear(handle.batch.get());
        add_feed(handle, {feed.sequence, feed.tokens + first, count, wanted}, start, outputs);
        std::vector<const float *> rows(outputs.size());
        process(handle, &feed, 1, outputs, rows.data());
        for (const float * row : rows) {
            logits.append(reinterpret_cast<const char *>(row), sizeof *row * llama_vocab_n_tokens(handle.model->vocab));
        }
    };
    const int32_t prefix = feed.count - feed.outputs;
    decode(0, prefix, 0, 0);

    kb::Sequence & sequence = handle.sequence(feed.sequence);
    llama_pos end = prefix;
    for (int32_t at = 0; at < probe.shift_count; ++at) {
        if (const llama_pos shift = probe.shifts[at]) {
            llama_memory_seq_add(handle.memory, sequence.id, probe.unmoved, -1, shift);
            sequence.shift_pending = true;
            handle.apply_shifts();
            end += shift;
            continue;
        }
        // The scratch sequence keeps a recurrent state as it was, since none can be rewound.
        if (handle.recurrent) {
            llama_memory_seq_cp(handle.recurrent, sequence.id, handle.scratch_id, -1, -1);
        }
        decode(prefix, feed.outputs, feed.outputs, end);
        llama_memory_seq_rm(handle.cells, sequence.id, end, -1);
        if (handle.recurrent) {
            llama_memory_seq_cp(handle.recurrent, handle.scratch_id, sequence.id, -1, -1);
            llama_memory_seq_rm(handle.recurrent, handle.scratch_id, -1, -1);
        }
    }
    return logits;
}

} // namespace

kb_status kb_context_open(const kb_model * model, const kb_context_options * options, const kb_context * companion,
                          kb_context ** context, kb_context_info * info) {
    return kb::guard([&] {
        auto handle = std::make_unique<kb_context>();
        handle->model = model;
        open(*handle, *options, companion);
        if (options->mtp_drafts > 0 && handle->info.can_drop_drafts) {
            handle->mtp = std::make_unique<kb::MtpHeads>(model->model.get(), handle->context.get(), *options,
                                                         handle->threadpools);
        }
        *info = handle->info;
        *context = handle.release();
    });
}

void kb_context_close(kb_context * context) { delete context; }

kb_status kb_context_decode(kb_context * context, const kb_feed * feeds, int32_t count,
                            const float ** logits) {
    return kb::guard([&] {
        std::vector<int32_t> outputs;
        std::vector<llama_pos> starts;
        llama_batch_ext_clear(context->batch.get());
        std::for_each(feeds, feeds + count, [&](auto & feed) {
            check_feed(*context, feed);
            add_feed(*context, feed, starts.emplace_back(context->sequence(feed.sequence).n_past()), outputs);
        });
        process(*context, feeds, count, outputs, logits);
        std::for_each(feeds, feeds + count, [&](auto & feed) { record_feed(*context, feed); });
        if (context->mtp) {
            context->mtp->follow(feeds, starts);
        }
    });
}

kb_status kb_context_decode_picture(kb_context * context, const kb_picture_feed * picture) {
    return kb::guard([&] {
        check_feed(*context, picture->feed);
        context->emptying_on_failure(context->sequence(picture->feed.sequence), [&] {
            decode_picture(*context, *picture);
            record_feed(*context, picture->feed);
        });
    });
}

void kb_context_set_threads(kb_context * context, int32_t threads, int32_t batch_threads) {
    llama_set_n_threads(context->context.get(), threads, batch_threads);
    if (context->mtp) {
        context->mtp->set_threads(threads, batch_threads);
    }
}

kb_status kb_context_apply_shifts(kb_context * context) {
    return kb::guard([&] { context->apply_shifts(); });
}

kb_status kb_context_probe_shifts(kb_context * context, const kb_shift_probe * probe, kb_bytes ** logits) {
    return kb::guard([&] {
        kb::Sequence & sequence = context->sequence(probe->feed.sequence);
        if (!context->info.can_shift || sequence.n_past() > 0 || !sequence.waiting.empty()) {
            throw std::logic_error("a probe needs an empty sequence that can shift");
        }
        context->emptying_on_failure(sequence, [&] { *logits = new kb_bytes{probe_shifts(*context, *probe)}; });
        context->clear(sequence);
    });
}
