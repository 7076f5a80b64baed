// The samplers of `sampler_order`, then the draw. Built once for a request, without idle steps.
#pragma once

#include <functional>
#include <random>

#include "repetition.h"

namespace kb {

class Chain {
public:
    Chain(const llama_vocab * vocab, const kb_sampler_settings & settings, Repetition & repetition);

    // Leaves in `candidates` the distribution that the token was drawn from.
    llama_token_data pick(Candidates & candidates);

private:
    void add_step(int32_t step, const kb_sampler_settings & settings, Repetition & repetition);
    void add_temperature(const kb_sampler_settings & settings, float dynamic_range);
    void add(llama_sampler * filter);
    uint32_t new_seed();

    std::mt19937 seeds_;
    std::vector<std::function<void(Candidates &)>> steps_;
    llama_sampler_ptr picker_;
};

}  // namespace kb
