// The history of prompt and reply, and the two ways to discourage repeating it.
#pragma once

#include "candidates.h"
#include "llama-cpp.h"
#include "sampler.h"

namespace kb {

class Repetition {
public:
    Repetition(const llama_vocab * vocab, const kb_sampler_settings & settings);

    void start(std::vector<llama_token> prompt);
    void accept(llama_token token);
    void rewind(size_t count);

    void apply_dry(std::vector<float> & logits);
    void apply_penalties(Candidates & candidates);

private:
    struct Use {
        int32_t count = 0;
        bool recent = false;  // in the newer half of the window
    };

    float repetition_penalty_, penalty_slope_, presence_penalty_, frequency_penalty_;
    size_t penalty_range_;
    llama_sampler_ptr dry_;

    std::vector<llama_token> history_;
    std::vector<llama_token_data> distinct_;  // each token that was ever in the history
    std::vector<bool> is_known_;
    std::vector<Use> uses_;  // by token; all zero between calls
};

}  // namespace kb
