// Opening a context, and decoding.
#include "context_handle.h"
#include "params.h"

#include <algorithm>

namespace {

constexpr int32_t MAX_SPAN = 256;

void attach_threads(kb_context & handle, const llama_context_params & params) {
    common_params common;
    common.cpuparams.n_threads = params.n_threads;
    common.cpuparams_batch.n_threads = params.n_threads_batch;
    handle.threadpools.init(handle.context.get(), common);
}

// A saved sliding window leaves out what is more than one window behind its end.
int32_t max_span(int32_t window) {
    int32_t span = MAX_SPAN;
    while (window > 0 && span > window) {
        span /= 2;
    }
    return span;
}

void open(kb_context & handle, const kb_context_options & options) {
    llama_model * model = handle.model->model.get();
    const int32_t window = llama_model_n_swa(model);
    // Recurrent memory says that it can shift, but only relabels its state.
    const bool has_state = llama_model_is_recurrent(model) || llama_model_is_hybrid(model) ||
                           (window > 0 && options.reduced_window);
    const int32_t ids_each = has_state ? 1 : window > 0 ? 3 : 2;
    const auto params = kb::context_params(options, options.sequences * ids_each + 1);

    handle.context.reset(llama_init_from_model(model, params));
    if (!handle.context) {
        const std::string & log = kb::logged_errors();
        throw std::runtime_error(log.substr(0, log.find('\n')));
    }
    llama_context * context = handle.context.get();
    handle.memory = llama_get_memory(context);
    if (!handle.memory) {
        throw kb::InvalidInput("this model cannot write text; it may serve as --embeddingsmodel");
    }
    attach_threads(handle, params);
    auto loras = handle.model->loras;
    auto strengths = handle.model->lora_strengths;
    if (llama_set_adapters_lora(context, loras.data(), loras.size(), strengths.data()) != 0) {
        throw std::runtime_error("the LoRA adapters could not be applied");
    }
    handle.batch.reset(llama_batch_ext_init(context));
    handle.max_outputs = options.max_outputs;

    kb_context_info & info = handle.info;
    info.threads = params.n_threads;
    info.can_shift = !has_state && llama_memory_can_shift(handle.memory);
    info.needs_checkpoints = has_state || (window > 0 && !info.can_shift);
    info.max_span = max_span(info.needs_checkpoints ? 0 : window);
    info.state_format = KB_LLAMA_PIN;

    llama_seq_id next_id = 0;
    handle.sequences.resize(options.sequences);
    for (kb::Sequence & sequence : handle.sequences) {
        sequence.id = next_id++;
        sequence.waiting_id = info.needs_checkpoints ? -1 : next_id++;
        sequence.pin_id = info.needs_checkpoints || window == 0 ? -1 : next_id++;
    }
    handle.scratch_id = next_id;
    if (info.needs_checkpoints) {
        handle.blank_checkpoint = handle.save_state(next_id, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY);
    }
}

// Adds a feed to the batch, and the batch index of each of its outputs to `outputs`.
void add_feed(kb_context & handle, const kb_feed & feed, std::vector<int32_t> & outputs) {
    const kb::Sequence & sequence = handle.sequence(feed.sequence);
    if (sequence.lacks_checkpoint) {
        throw std::logic_error("a rewound sequence needs a checkpoint before it decodes");
    }
    if (!sequence.waiting.empty() && feed.count > sequence.waiting.begin()->first - sequence.n_past()) {
        throw std::logic_error("a feed runs into a waiting run");
    }
    for (int32_t at = 0; at < feed.count; ++at) {
        kb::check_token(*handle.model, feed.tokens[at]);
        const int32_t index = llama_batch_ext_add_token(handle.batch.get(), sequence.id, feed.tokens[at]);
        if (index < 0) {
            throw std::length_error("the batch is full");
        }
        const llama_pos position = sequence.n_past() + at;
        llama_batch_ext_set_pos(handle.batch.get(), index, &position);
        if (feed.count - at <= feed.outputs) {
            llama_batch_ext_set_output_logits(handle.batch.get(), index, true);
            outputs.push_back(index);
        }
    }
}

void record_feed(kb_context & handle, const kb_feed & feed) {
    kb::Sequence & sequence = handle.sequence(feed.sequence);
    if (sequence.pin_id >= 0) {
        const llama_pos start = sequence.n_past();
        llama_memory_seq_cp(handle.memory, sequence.id, sequence.pin_id, start, start + feed.count);
    }
    sequence.tokens.insert(sequence.tokens.end(), feed.tokens, feed.tokens + std::max(feed.count, 0));
    sequence.shift_pending = false;
    handle.join_waiting_runs(sequence);
}

} // namespace

kb_status kb_context_open(const kb_model * model, const kb_context_options * options,
                          kb_context ** context, kb_context_info * info) {
    return kb::guard([&] {
        auto handle = std::make_unique<kb_context>();
        handle->model = model;
        open(*handle, *options);
        *info = handle->info;
        *context = handle.release();
    });
}

void kb_context_close(kb_context * context) { delete context; }

kb_status kb_context_decode(kb_context * context, const kb_feed * feeds, int32_t count,
                            const float ** logits) {
    return kb::guard([&] {
        std::vector<int32_t> outputs;
        llama_batch_ext_clear(context->batch.get());
        std::for_each(feeds, feeds + count, [&](auto & feed) { add_feed(*context, feed, outputs); });
        if (outputs.size() > static_cast<size_t>(context->max_outputs)) {
            throw std::length_error("the batch has too many outputs");
        }

        llama_context * llama = context->context.get();
        if (const int32_t code = llama_process(llama, LLAMA_PROCESS_TYPE_DECODE, context->batch.get())) {
            for (int32_t at = 0; at < count; ++at) {
                context->clear(context->sequence(feeds[at].sequence));
            }
            throw std::runtime_error("decoding failed (code " + std::to_string(code) + "). " +
                                     kb::logged_errors());
        }
        llama_synchronize(llama);
        std::for_each(feeds, feeds + count, [&](auto & feed) { record_feed(*context, feed); });
        for (int32_t index : outputs) {
            *logits++ = llama_get_logits_ith(llama, index);
        }
    });
}
