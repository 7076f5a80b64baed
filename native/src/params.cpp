#include "params.h"

#include <common.h>

#include <algorithm>
#include <cstring>
#include <regex>
#include <sstream>

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace {

std::vector<llama_model_kv_override> parse_overrides(const char * lines) {
    std::vector<llama_model_kv_override> overrides;
    for (const std::string & line : kb::lines_of(lines)) {
        if (!string_parse_kv_override(line.c_str(), overrides)) {
            throw kb::InvalidInput("The override '" + line +
                                   "' in --overridekv is not key=type:value, with type int, float, bool or str");
        }
    }
    overrides.emplace_back().key[0] = '\0';
    return overrides;
}

llama_load_mode load_mode(const kb_model_options & options) {
    if (options.mlock) {
        return options.mmap ? LLAMA_LOAD_MODE_MMAP_MLOCK : LLAMA_LOAD_MODE_MLOCK;
    }
    return options.mmap ? LLAMA_LOAD_MODE_AUTO : LLAMA_LOAD_MODE_NONE;
}

ggml_type kv_type_named(const char * name) {
    for (ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q5_1,
                           GGML_TYPE_Q5_0, GGML_TYPE_Q4_1, GGML_TYPE_Q4_0}) {
        if (std::strcmp(name, ggml_type_name(type)) == 0) {
            return type;
        }
    }
    throw kb::InvalidInput(std::string("'") + name + "' is no KV cache type; use f16, q8_0 or q4_0");
}

ggml_backend_buffer_type_t buffer_type_named(const std::string & name) {
    std::string known;
    for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
        ggml_backend_dev_t device = ggml_backend_dev_get(index);
        ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(device);
        if (type && (name == ggml_backend_dev_name(device) || name == ggml_backend_buft_name(type))) {
            return type;
        }
        known += std::string(index ? ", " : "") + ggml_backend_dev_name(device);
    }
    throw kb::InvalidInput("There is no device '" + name + "' for --overridetensors; use one of " + known);
}

// Cuts `line`, which is pattern=device, down to the pattern that the result points to.
llama_model_tensor_buft_override parse_tensor_place(std::string & line) {
    const size_t equals = line.rfind('=');
    if (equals == std::string::npos) {
        throw kb::InvalidInput("The entry '" + line + "' in --overridetensors is not pattern=device");
    }
    const auto type = buffer_type_named(line.substr(equals + 1));
    line.resize(equals);
    try {
        (void) std::regex(line);
    } catch (const std::regex_error &) {
        throw kb::InvalidInput("The pattern '" + line + "' in --overridetensors is not a regular expression");
    }
    return {line.c_str(), type};
}

// Whole windows for half the sequences, or for all if they are small, and room for a batch.
uint32_t window_cells(uint32_t window, const void * user_data) {
    constexpr uint32_t SMALL = 2048, SPARE = 256;
    const auto & options = *static_cast<const kb_context_options *>(user_data);
    const uint32_t sequences = options.sequences;
    const uint32_t windows = std::max({(sequences + 1) / 2, std::min(sequences, SMALL / window),
                                       std::min(sequences, 2u)});
    const uint32_t spare = SPARE + options.picture_cells;
    return std::max(windows * window + spare, window + options.batch_size);
}

const llama_splice_api * find_splice_api() {
#ifdef _WIN32
    const HMODULE msvc = GetModuleHandleA("llama.dll");
    const auto symbol = GetProcAddress(msvc ? msvc : GetModuleHandleA("libllama.dll"), LLAMA_SPLICE_SYMBOL);
#else
    void * symbol = dlsym(RTLD_DEFAULT, LLAMA_SPLICE_SYMBOL);
#endif
    const llama_splice_api * (*get)() = nullptr;
    std::memcpy(&get, &symbol, sizeof get);
    return get ? get() : nullptr;
}

} // namespace

const llama_splice_api * kb::splice_api() {
    static const llama_splice_api * const api = find_splice_api();
    return api;
}

std::vector<std::string> kb::lines_of(const char * text) {
    std::vector<std::string> lines;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) {
        lines.push_back(line);
    }
    return lines;
}

ggml_backend_dev_t kb::device_named(const std::string & name) {
    if (ggml_backend_dev_t device = ggml_backend_dev_by_name(name.c_str())) {
        return device;
    }
    throw InvalidInput("there is no device " + name);
}

std::vector<ggml_backend_dev_t> kb::devices_named(const char * names) {
    std::vector<ggml_backend_dev_t> devices;
    for (const std::string & name : lines_of(names)) {
        devices.push_back(device_named(name));
    }
    devices.push_back(nullptr);
    return devices;
}

kb::ModelParams::ModelParams(const kb_model_options & options)
    : overrides(parse_overrides(options.overrides)), devices(devices_named(options.devices)),
      tensor_split(llama_max_devices()), patterns(lines_of(options.tensor_places)) {
    if (devices.size() - 1 > tensor_split.size()) {
        throw InvalidInput("a model can span at most " + std::to_string(tensor_split.size()) + " devices");
    }
    std::copy_n(options.tensor_split, devices.size() - 1, tensor_split.begin());
    for (std::string & pattern : patterns) {
        tensor_places.push_back(parse_tensor_place(pattern));
    }
    tensor_places.push_back({nullptr, nullptr});

    params.load_mode = load_mode(options);
    params.load_mtp = options.mtp;
    params.vocab_only = options.vocabulary_only;
    params.use_extra_bufts = options.repack;
    params.kv_overrides = overrides.data();
    params.progress_callback = options.on_progress;
    params.devices = devices.data();
    params.n_gpu_layers = options.gpu_layers;
    params.tensor_split = tensor_split.data();
    // Any list, even an empty one, would turn pipelining off.
    params.tensor_buft_overrides = patterns.empty() ? nullptr : tensor_places.data();
}

kb::ContextParams::ContextParams(const kb_context_options & options, int32_t sequence_ids)
    : window_size{window_cells, &options} {
    params.n_ctx = options.cells;
    params.n_seq_max = sequence_ids;
    params.n_rs_seq = options.mtp_drafts;
    // llama.cpp aborts unless a batch is larger than the recurrent states that it keeps.
    params.n_batch = params.n_ubatch = std::max({options.batch_size, sequence_ids, options.mtp_drafts + 2});
    params.n_outputs_max = std::max(options.max_outputs, sequence_ids);
    params.n_outputs_max_per_seq = 0;
    params.n_threads = options.threads;
    params.n_threads_batch = options.batch_threads > 0 ? options.batch_threads : params.n_threads;
    params.type_k = kv_type_named(options.kv_type);
    // Without flash attention llama.cpp cannot read a quantized V.
    params.type_v = options.flash_attention == 0 ? GGML_TYPE_F16 : params.type_k;
    params.flash_attn_type = static_cast<llama_flash_attn_type>(options.flash_attention);
    params.swa_full = options.reduced_window != 1;
    params.rope_freq_base = options.rope_base;
    params.rope_freq_scale = options.rope_scale;
    if (options.rope_scale != 0) {
        params.rope_scaling_type = LLAMA_ROPE_SCALING_TYPE_LINEAR;
    }
    params.offload_kqv = options.offload_kv;
    params.kv_unified = true;
    params.no_perf = true;
    if (splice_api() && options.reduced_window != 0) {
        splice_api()->set_window_size(&window_size);
    }
}

kb::ContextParams::~ContextParams() {
    if (splice_api()) {
        splice_api()->set_window_size(nullptr);
    }
}

llama_context_params kb::mtp_params(llama_context_params main) {
    main.ctx_type = LLAMA_CONTEXT_TYPE_MTP;
    main.n_rs_seq = 0;
    main.swa_full = true; // so that it can be rewound to anywhere
    return main;
}
