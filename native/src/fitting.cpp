#include "fitting.h"

#include "params.h"

#include <fit.h>

#include <algorithm>

kb_status kb_fit(const char * path, const char * draft_path, const kb_model_options * model,
                 const kb_context_options * context, kb_margins wanted_margins, kb_fitting * fitting) {
    return kb::guard([&] {
        kb::ModelParams main(*model);
        // More ids cost memory only where each has a state, and there a sequence takes just one.
        kb::ContextParams wanted(*context, context->sequences + 1);
        llama_context_params & context_params = wanted.params;

        llama_model_params draft_params = llama_model_default_params();
        draft_params.devices = main.devices.data();
        llama_context_params draft_context = context_params;
        const common_fit_extra_model draft{{draft_path}, &draft_params, &draft_context, false};
        llama_context_params mtp_context = kb::mtp_params(context_params);
        const common_fit_extra_model heads{{path}, &main.params, &mtp_context, true};
        const auto * extra = *draft_path ? &draft : context->mtp_drafts > 0 ? &heads : nullptr;

        std::vector<size_t> margins(llama_max_devices(), wanted_margins.each_bytes);
        margins[0] += wanted_margins.first_bytes;
        std::vector<llama_model_tensor_buft_override> places(llama_max_tensor_buft_overrides());
        const auto status = common_fit_params({path}, &main.params, &context_params,
                                              main.tensor_split.data(), places.data(), margins.data(),
                                              context_params.n_ctx, extra, GGML_LOG_LEVEL_ERROR);

        std::string lines;
        for (auto * place = main.params.tensor_buft_overrides; place && place->pattern; ++place) {
            lines += std::string(place->pattern) + '=' + ggml_backend_buft_name(place->buft) + '\n';
        }
        fitting->fits = status == COMMON_PARAMS_FIT_STATUS_SUCCESS;
        fitting->gpu_layers = main.params.n_gpu_layers;
        std::copy_n(main.tensor_split.begin(), main.devices.size() - 1, fitting->tensor_split);
        fitting->tensor_places = new kb_bytes{std::move(lines)};
    });
}

kb_status kb_measure(const char * path, const kb_model_options * model, const kb_context_options * context,
                     size_t * device_bytes, size_t * host_bytes) {
    return kb::guard([&] {
        const kb::ModelParams weights(*model);
        const kb::ContextParams wanted(*context, context->sequences + 1);
        *device_bytes = *host_bytes = 0;
        for (const auto & row : common_fit_measure({path}, &weights.params, &wanted.params, nullptr, nullptr,
                                                   GGML_LOG_LEVEL_ERROR)) {
            *(row.kind == row.DEVICE ? device_bytes : host_bytes) += row.model + row.context + row.compute;
        }
    });
}
