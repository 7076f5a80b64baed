#include "draft.h"
#include "context_handle.h"

#include <ngram-map.h>
#include <speculative.h>

#include <algorithm>

kb_status kb_sequence_ngram_draft(kb_context * context, int32_t sequence, int32_t last, int32_t ngram,
                            int32_t * drafts, int32_t * count) {
    return kb::guard([&] {
        if (ngram < 1 || *count < ngram || *count > UINT16_MAX) {
            throw std::invalid_argument("no room for the drafts");
        }
        const common_ngram_simple_config config{uint16_t(ngram), uint16_t(*count)};
        const auto found = common_ngram_simple_draft(config, context->sequence(sequence).tokens, last);
        *count = static_cast<int32_t>(std::copy(found.begin(), found.end(), drafts) - drafts);
    });
}

kb_status kb_sequence_mtp_draft(kb_context * context, int32_t sequence, int32_t last, int32_t * drafts, int32_t * count) {
    return kb::guard([&] {
        if (!context->mtp || *count < 1) {
            throw std::logic_error("no heads, or no room for their drafts");
        }
        kb::check_token(*context->model, last);
        const auto found = context->mtp->draft(sequence, last, context->sequence(sequence).n_past(), *count);
        *count = static_cast<int32_t>(std::copy(found.begin(), found.end(), drafts) - drafts);
    });
}

kb_status kb_model_check_draft(const kb_model * model, const kb_model * draft) {
    return kb::guard([&] {
        if (!common_speculative_are_compatible(model->model.get(), draft->model.get())) {
            throw kb::InvalidInput("The draft model has another vocabulary than the main one. "
                                   "Choose a small model of the same family for --draftmodel.");
        }
    });
}
