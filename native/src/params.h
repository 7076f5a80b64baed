// From the shim's options to llama.cpp's parameters, for opening and for fitting alike.
#pragma once

#include "context.h"
#include "guard.h"

#include <llama-splice.h>

namespace kb {

std::vector<std::string> lines_of(const char * text);

ggml_backend_dev_t device_named(const std::string & name);

// Ends in a null pointer, as llama.cpp wants it.
std::vector<ggml_backend_dev_t> devices_named(const char * names);

// Owns all that `params` points to.
struct ModelParams {
    explicit ModelParams(const kb_model_options & options);
    ModelParams(const ModelParams &) = delete;

    std::vector<llama_model_kv_override> overrides;
    std::vector<ggml_backend_dev_t> devices;
    std::vector<float> tensor_split;
    std::vector<std::string> patterns;
    std::vector<llama_model_tensor_buft_override> tensor_places;
    llama_model_params params = llama_model_default_params();
};

// Null if llama.cpp lacks our patches.
const llama_splice_api * splice_api();

// While it lives, it also sizes the sliding windows of the contexts that this thread creates.
struct ContextParams {
    ContextParams(const kb_context_options & options, int32_t sequence_ids);
    ContextParams(const ContextParams &) = delete;
    ~ContextParams();

    llama_splice_window_size window_size;
    llama_context_params params = llama_context_default_params();
};

// For the multi-token heads of a context that has `main`.
llama_context_params mtp_params(llama_context_params main);

} // namespace kb
