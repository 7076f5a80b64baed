#include "model_handle.h"
#include "params.h"

#include <common.h>

namespace {

std::string why_not_loaded() {
    return kb::logged_errors().empty() ? "loading was cancelled" : kb::first_logged_error();
}

bool generates(const llama_model * model) {
    return llama_model_has_decoder(model) && !llama_model_has_encoder(model) &&
           !llama_model_is_diffusion(model);
}

template <typename Read> std::string read_entry(Read read, const llama_model * model, int index) {
    std::string text(std::max(read(model, index, nullptr, 0), 0), '\0');
    read(model, index, text.data(), text.size() + 1);
    return text.c_str();
}

} // namespace

void kb::check_token(const kb_model & model, llama_token token) {
    const int32_t size = llama_vocab_n_tokens(model.vocab);
    if (token < 0 || token >= size) {
        throw InvalidInput("token id " + std::to_string(token) + " is not in this model; use 0 to " +
                           std::to_string(size - 1));
    }
}

kb_status kb_model_open(const char * path, const kb_model_options * options, kb_model ** model) {
    return kb::guard([&] {
        const kb::ModelParams wanted(*options);
        auto handle = std::make_unique<kb_model>();
        handle->model.reset(llama_model_load_from_file(path, wanted.params));
        if (!handle->model) {
            throw kb::InvalidInput(why_not_loaded());
        }
        handle->vocab = llama_model_get_vocab(handle->model.get());
        if (llama_vocab_type(handle->vocab) == LLAMA_VOCAB_TYPE_NONE) {
            throw kb::InvalidInput("it has no vocabulary, so it is not a text model");
        }
        if (options->mmap) {
            handle->mapped_weights.protect(handle->model.get());
        }
        *model = handle.release();
    });
}

void kb_model_close(kb_model * model) { delete model; }

kb_status kb_model_add_lora(kb_model * model, const char * path, float strength) {
    return kb::guard([&] {
        llama_adapter_lora * lora = llama_adapter_lora_init(model->model.get(), path);
        if (!lora) {
            throw kb::InvalidInput(why_not_loaded());
        }
        model->loras.push_back(lora);
        model->lora_strengths.push_back(strength);
    });
}

kb_status kb_model_describe(const kb_model * model, kb_model_info * info) {
    return kb::guard([&] {
        const llama_vocab * vocab = model->vocab;
        info->vocab_size = llama_vocab_n_tokens(vocab);
        info->trained_context = llama_model_n_ctx_train(model->model.get());
        info->generates = generates(model->model.get());
        info->bos = llama_vocab_bos(vocab);
        info->adds_bos = llama_vocab_get_add_bos(vocab) && info->bos != LLAMA_TOKEN_NULL;
        info->infill_prefix = llama_vocab_fim_pre(vocab);
        info->infill_suffix = llama_vocab_fim_suf(vocab);
        info->infill_middle = llama_vocab_fim_mid(vocab);
        info->infill_separator = llama_vocab_fim_sep(vocab);
    });
}

kb_status kb_model_metadata(const kb_model * model, kb_bytes ** entries) {
    return kb::guard([&] {
        const llama_model * weights = model->model.get();
        std::string joined;
        for (int index = 0; index < llama_model_meta_count(weights); ++index) {
            joined += read_entry(llama_model_meta_key_by_index, weights, index) + '\0';
            joined += read_entry(llama_model_meta_val_str_by_index, weights, index) + '\0';
        }
        *entries = new kb_bytes{std::move(joined)};
    });
}

kb_status kb_model_vocabulary(const kb_model * model, kb_bytes ** pieces, uint32_t * ends,
                              uint8_t * flags) {
    return kb::guard([&] {
        const llama_vocab * vocab = model->vocab;
        std::string joined;
        for (llama_token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
            joined += common_token_to_piece(vocab, token, true);
            ends[token] = static_cast<uint32_t>(joined.size());
            const bool hidden = llama_vocab_get_attr(vocab, token) &
                                (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN);
            flags[token] = static_cast<uint8_t>((hidden ? KB_TOKEN_CONTROL : 0) |
                                                (llama_vocab_is_eog(vocab, token) ? KB_TOKEN_END : 0));
        }
        *pieces = new kb_bytes{std::move(joined)};
    });
}
