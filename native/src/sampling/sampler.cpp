// From a row of logits to a token: guidance, bias, DRY, bans, shortlist, grammar, the chain.
#include <cfloat>
#include <cmath>
#include <utility>

#include "chain.h"
#include "constraints.h"
#include "model_handle.h"

namespace {

// KoboldCpp's presets are tuned to this: top-n-sigma and dynamic temperature depend on the count.
constexpr int32_t SHORTLIST = 3000;

llama_tokens checked_tokens(const kb_model & model, kb_id_list ids) {
    llama_tokens tokens(ids.items, ids.items + ids.count);
    for (const llama_token token : tokens) {
        kb::check_token(model, token);
    }
    return tokens;
}

std::vector<std::string> strings(kb_text_list texts) {
    return {texts.items, texts.items + texts.count};
}

}  // namespace

struct kb_sampler {
    kb_sampler(const kb_model & owner, const kb_sampler_settings & settings)
        : model(owner),
          constraints(owner.vocab),
          repetition(owner.vocab, settings),
          chain_(owner.vocab, settings, repetition),
          vocab_size_(llama_vocab_n_tokens(owner.vocab)),
          shortlist_(std::max(SHORTLIST, settings.top_k)),
          guidance_scale_(std::max(settings.guidance_scale, 0.0f)),
          logprobs_(settings.logprobs),
          raw_logprobs_(settings.raw_logprobs),
          biased_tokens_(checked_tokens(owner, settings.biased_tokens)),
          biases_(settings.biases, settings.biases + biased_tokens_.size()),
          bans_(checked_tokens(owner, settings.banned_tokens)) {
        int32_t count = 0;
        const llama_token * suppressed = llama_vocab_get_suppress_tokens(owner.vocab, &count);
        std::copy_if(suppressed, suppressed + count, std::back_inserter(bans_),
                     [&](llama_token token) { return token >= 0 && token < vocab_size_; });
    }

    kb_sampled sample(const float * logits, const float * guide, const llama_tokens & banned_here) {
        if (!take_forced_token(banned_here)) {
            adjust(logits, guide, banned_here);
            ban(bans_);
            if (!take_shortlist() && !take_banned_for_grammar(logits, guide, banned_here)) {
                throw kb::InvalidInput(why_nothing_is_left(logits));
            }
        }
        const llama_token_data token = chain_.pick(candidates_);
        constraints.accept(token.id);
        repetition.accept(token.id);
        ++accepted;
        if (logprobs_ < 0) {
            return {{token.id, 0}, nullptr, 0};
        }
        return raw_logprobs_ ? report_raw(token.id, logits) : report_drawn(token);
    }

    const kb_model & model;
    kb::Constraints constraints;
    kb::Repetition repetition;
    size_t accepted = 0;

private:
    bool take_forced_token(const llama_tokens & banned_here) {
        const std::optional<llama_token> forced = constraints.forced_token();
        if (!forced || !constraints.grammar_allows(*forced) ||
            std::count(banned_here.begin(), banned_here.end(), *forced) > 0) {
            return false;
        }
        candidates_.take_only(*forced);
        return true;
    }

    void adjust(const float * logits, const float * guide, const llama_tokens & banned_here) {
        logits_.assign(logits, logits + vocab_size_);
        if (guide != nullptr) {
            for (int32_t id = 0; id < vocab_size_; ++id) {
                logits_[id] = guide[id] + guidance_scale_ * (logits[id] - guide[id]);
            }
        }
        for (size_t i = 0; i < biases_.size(); ++i) {
            logits_[biased_tokens_[i]] += biases_[i];
        }
        repetition.apply_dry(logits_);
        ban(banned_here);
    }

    void ban(const llama_tokens & tokens) {
        for (const llama_token token : tokens) {
            logits_[token] = -INFINITY;
        }
    }

    bool take_shortlist() {
        if (take_allowed(shortlist_)) {
            return true;
        }
        return constraints.grammar_applies() && take_allowed(vocab_size_);
    }

    bool take_allowed(size_t count) {
        candidates_.take_highest(logits_, count);
        if (constraints.grammar_applies()) {
            candidates_.keep_if([&](const llama_token_data & token) {
                return constraints.grammar_allows(token.id);
            });
        }
        return !candidates_.empty();
    }

    // The request's bans yield to a grammar that leaves no other way on.
    bool take_banned_for_grammar(const float * logits, const float * guide,
                                 const llama_tokens & banned_here) {
        if (!constraints.grammar_applies() || bans_.empty()) {
            return false;
        }
        adjust(logits, guide, banned_here);
        return take_allowed(vocab_size_);
    }

    const char * why_nothing_is_left(const float * logits) const {
        if (std::none_of(logits, logits + vocab_size_, [](float x) { return std::isfinite(x); })) {
            return "The model's output is not finite. Try another model file or KV cache type.";
        }
        return constraints.grammar_applies()
                   ? "The grammar allows no token here. Loosen it, or ban fewer phrases."
                   : "Every token is banned. Ban fewer tokens or phrases.";
    }

    kb_sampled report_drawn(llama_token_data chosen) {
        candidates_.sort();
        top_.clear();
        for (const llama_token_data & token : candidates_) {
            if (top_.size() == size_t(logprobs_) || !(token.p > 0)) {
                break;
            }
            top_.push_back({token.id, std::log(token.p)});
        }
        return {{chosen.id, std::log(std::max(chosen.p, FLT_MIN))}, top_.data(), top_.size()};
    }

    kb_sampled report_raw(llama_token chosen, const float * logits) {
        logits_.assign(logits, logits + vocab_size_);
        candidates_.take_highest(logits_, std::max(logprobs_, 1));
        candidates_.sort();
        const float highest = candidates_.empty() ? 0 : candidates_.highest_logit();
        double sum = 0;
        for (const float logit : logits_) {
            sum += std::isnan(logit) ? 0 : std::exp(std::min(logit - highest, 0.0f));
        }
        const auto logprob = [&, log_sum = static_cast<float>(std::log(sum))](llama_token id) {
            return std::fmin(std::fmax(logits[id] - highest - log_sum, -FLT_MAX), 0.0f);
        };
        candidates_.keep_first(logprobs_);
        top_.clear();
        for (const llama_token_data & token : candidates_) {
            top_.push_back({token.id, logprob(token.id)});
        }
        return {{chosen, logprob(chosen)}, top_.data(), top_.size()};
    }

    kb::Chain chain_;
    int32_t vocab_size_;
    size_t shortlist_;
    float guidance_scale_;
    int32_t logprobs_;
    bool raw_logprobs_;
    llama_tokens biased_tokens_;
    std::vector<float> biases_;
    llama_tokens bans_;

    // Kept between tokens only for their memory.
    std::vector<float> logits_;
    kb::Candidates candidates_;
    std::vector<kb_candidate> top_;
};

kb_status kb_sampler_open(const kb_model * model, const kb_sampler_settings * settings,
                          kb_sampler ** sampler) {
    return kb::guard([&] { *sampler = new kb_sampler(*model, *settings); });
}

void kb_sampler_close(kb_sampler * sampler) { delete sampler; }

kb_status kb_sampler_set_grammar(kb_sampler * sampler, const char * gbnf, size_t length,
                                 kb_text_list trigger_patterns, kb_id_list trigger_tokens,
                                 kb_id_list prefill) {
    return kb::guard([&] {
        sampler->constraints.set_grammar({gbnf, length}, strings(trigger_patterns),
                                         checked_tokens(sampler->model, trigger_tokens),
                                         checked_tokens(sampler->model, prefill));
    });
}

kb_status kb_sampler_set_thinking_budget(kb_sampler * sampler, int32_t tokens,
                                         const char * start_tag, kb_text_list end_tags,
                                         kb_id_list prefill) {
    return kb::guard([&] {
        const kb_model & model = sampler->model;
        sampler->constraints.set_thinking({model.vocab, tokens, start_tag, strings(end_tags)},
                                          checked_tokens(model, prefill));
    });
}

kb_status kb_sampler_resume_grammar(kb_sampler * sampler, const kb_sampler * earlier) {
    return kb::guard([&] {
        if (&sampler->model == &earlier->model) {
            sampler->constraints.resume_grammar(earlier->constraints);
        }
    });
}

kb_status kb_sampler_start(kb_sampler * sampler, kb_id_list prompt) {
    return kb::guard([&] {
        sampler->repetition.start(checked_tokens(sampler->model, prompt));
        sampler->constraints.rewind(std::exchange(sampler->accepted, 0));
    });
}

kb_status kb_sampler_sample(kb_sampler * sampler, const float * logits, const float * guide_logits,
                            kb_id_list banned, kb_sampled * sampled) {
    return kb::guard([&] {
        *sampled = sampler->sample(logits, guide_logits, checked_tokens(sampler->model, banned));
    });
}

kb_status kb_sampler_rewind(kb_sampler * sampler, size_t count) {
    return kb::guard([&] {
        if (count > sampler->accepted) {
            throw std::out_of_range("cannot rewind past the start of the reply");
        }
        sampler->accepted -= count;
        sampler->constraints.rewind(count);
        sampler->repetition.rewind(count);
    });
}
