#include "chain.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

namespace kb {
namespace {

enum Step { TOP_K, TOP_A, TOP_P, TAIL_FREE, TYPICAL, TEMPERATURE, PENALTIES };

constexpr int32_t MIROSTAT_SAMPLE = 100;
// Adaptive-p flattens the tail, so without some cut it would often pick nonsense.
constexpr float ADAPTIVE_MIN_P = 0.002f;

void top_a(Candidates & candidates, float a) {
    candidates.softmax();
    const float floor = std::min(a * candidates[0].p, 1.0f) * candidates[0].p;
    candidates.keep_if([&](const llama_token_data & token) { return token.p >= floor; });
}

void tail_free(Candidates & candidates, float z) {
    if (candidates.size() <= 2) {
        return;
    }
    candidates.softmax();
    std::vector<float> bends(candidates.size() - 2);
    for (size_t i = 0; i < bends.size(); ++i) {
        bends[i] = std::abs(candidates[i].p - 2 * candidates[i + 1].p + candidates[i + 2].p);
    }
    const double total = std::accumulate(bends.begin(), bends.end(), 0.0);
    double reached = 0;
    for (size_t i = 0; i < bends.size(); ++i) {
        reached += total > 1e-6 ? bends[i] / total : 1.0 / bends.size();
        if (i >= 1 && reached > z) {
            candidates.keep_first(i);
            return;
        }
    }
}

void smooth(Candidates & candidates, float factor, float curve) {
    const float highest = candidates.highest_logit();
    candidates.change_logits([&](const llama_token_data & token) {
        const float x = token.logit - highest;
        return highest - factor * x * x * (3 - curve) / 2 + factor * x * x * x * (curve - 1) / 2;
    });
}

}  // namespace

Chain::Chain(const llama_vocab * vocab, const kb_sampler_settings & settings,
             Repetition & repetition)
    : seeds_(settings.seed) {
    if (settings.mirostat == 1 || settings.mirostat == 2) {
        add_step(PENALTIES, settings, repetition);
        add_temperature(settings, 0);
        steps_.emplace_back(&Candidates::drop_negligible);  // it divides by probabilities
        const float tau = settings.mirostat_tau;
        const float eta = settings.mirostat_eta;
        picker_.reset(settings.mirostat == 2
                          ? llama_sampler_init_mirostat_v2(new_seed(), tau, eta)
                          : llama_sampler_init_mirostat(llama_vocab_n_tokens(vocab), new_seed(),
                                                        tau, eta, MIROSTAT_SAMPLE));
        return;
    }
    // A target of 0 would be on in llama.cpp.
    picker_.reset(settings.adaptive_target > 0
                      ? llama_sampler_init_adaptive_p(settings.adaptive_target,
                                                      std::max(settings.adaptive_decay, 0.01f),
                                                      new_seed())
                      : llama_sampler_init_dist(new_seed()));
    for (size_t i = 0; i < settings.order.count; ++i) {
        add_step(settings.order.items[i], settings, repetition);
    }
    if (settings.xtc_probability > 0) {
        add(llama_sampler_init_xtc(settings.xtc_probability, settings.xtc_threshold, 1,
                                   new_seed()));
    }
}

llama_token_data Chain::pick(Candidates & candidates) {
    for (const auto & step : steps_) {
        step(candidates);
    }
    return candidates.draw(picker_.get());
}

void Chain::add_step(int32_t step, const kb_sampler_settings & settings, Repetition & repetition) {
    if (step == TOP_K && settings.top_k > 0) {
        steps_.emplace_back([k = settings.top_k](Candidates & left) { left.keep_first(k); });
    } else if (step == TOP_A && settings.top_a > 0) {
        steps_.emplace_back([a = settings.top_a](Candidates & left) { top_a(left, a); });
    } else if (step == TOP_P) {
        if (settings.top_p < 1) {
            add(llama_sampler_init_top_p(settings.top_p, 1));
        }
        if (settings.min_p > 0) {
            add(llama_sampler_init_min_p(settings.min_p, 1));
        } else if (settings.adaptive_target > 0 && settings.top_p >= 1) {
            add(llama_sampler_init_min_p(ADAPTIVE_MIN_P, 1));
        }
    } else if (step == TAIL_FREE && settings.tail_free < 1) {
        steps_.emplace_back([z = settings.tail_free](Candidates & left) { tail_free(left, z); });
    } else if (step == TYPICAL && settings.typical < 1) {
        steps_.emplace_back(&Candidates::drop_negligible);  // one p of 0 makes its entropy NaN
        add(llama_sampler_init_typical(settings.typical, 1));
    } else if (step == TEMPERATURE) {
        add_temperature(settings, settings.dynatemp_range);
        if (settings.top_n_sigma > 0) {
            add(llama_sampler_init_top_n_sigma(settings.top_n_sigma));
        }
    } else if (step == PENALTIES) {
        steps_.emplace_back([&repetition](Candidates & left) { repetition.apply_penalties(left); });
    }
}

void Chain::add_temperature(const kb_sampler_settings & settings, float dynamic_range) {
    if (dynamic_range > 0) {
        add(llama_sampler_init_temp_ext(settings.temperature, dynamic_range,
                                        std::max(settings.dynatemp_exponent, 0.0f)));
    } else if (settings.temperature <= 0) {
        steps_.emplace_back([](Candidates & left) { left.keep_first(1); });
    } else if (settings.temperature != 1) {
        add(llama_sampler_init_temp(settings.temperature));
    }
    if (settings.smoothing_factor > 0) {
        steps_.emplace_back([factor = settings.smoothing_factor, curve = settings.smoothing_curve](
                                Candidates & left) { smooth(left, factor, curve); });
    }
}

void Chain::add(llama_sampler * filter) {
    const std::shared_ptr<llama_sampler> owned(filter, llama_sampler_free);
    steps_.emplace_back([owned](Candidates & left) { left.apply(owned.get()); });
}

// XTC and the draw must not share a stream. The shift avoids llama.cpp's "any seed", all ones.
uint32_t Chain::new_seed() { return static_cast<uint32_t>(seeds_() >> 1); }

}  // namespace kb
