#include "repetition.h"

#include <algorithm>

namespace kb {
namespace {

// llama.cpp allocates DRY's whole window at once.
constexpr int32_t MAX_DRY_RANGE = 1 << 18;
constexpr float MAX_DRY_PENALTY = 1e30f;  // an infinite one would be a ban

}  // namespace

Repetition::Repetition(const llama_vocab * vocab, const kb_sampler_settings & settings)
    : repetition_penalty_(settings.repetition_penalty),
      penalty_slope_(settings.penalty_slope > 0 && repetition_penalty_ > 1
                         ? std::min(settings.penalty_slope, 1.0f)
                         : 1),
      presence_penalty_(settings.presence_penalty),
      frequency_penalty_(settings.frequency_penalty),
      penalty_range_(std::max(settings.penalty_range, 1)),
      is_known_(llama_vocab_n_tokens(vocab)),
      uses_(llama_vocab_n_tokens(vocab)) {
    if (settings.dry_multiplier > 0) {
        // A range of 0 would switch llama.cpp's DRY off.
        const int32_t range = settings.dry_range > 0 ? settings.dry_range : MAX_DRY_RANGE;
        dry_.reset(llama_sampler_init_dry(
            vocab, settings.dry_multiplier, settings.dry_base,
            std::max(settings.dry_allowed_length, 0), std::min(range, MAX_DRY_RANGE),
            const_cast<const char **>(settings.dry_breakers.items), settings.dry_breakers.count));
    }
}

void Repetition::start(std::vector<llama_token> prompt) {
    history_.clear();
    if (dry_) {
        llama_sampler_reset(dry_.get());
    }
    for (const llama_token token : prompt) {
        accept(token);
    }
}

void Repetition::accept(llama_token token) {
    history_.push_back(token);
    if (dry_) {
        llama_sampler_accept(dry_.get(), token);
        if (!is_known_[token]) {
            is_known_[token] = true;
            distinct_.push_back({token, 0, 0});
        }
    }
}

void Repetition::rewind(size_t count) { start({history_.begin(), history_.end() - count}); }

// DRY can only penalise a token that has been seen, so it is shown no others.
void Repetition::apply_dry(std::vector<float> & logits) {
    if (!dry_) {
        return;
    }
    for (llama_token_data & token : distinct_) {
        token.logit = 0;
    }
    llama_token_data_array seen = {distinct_.data(), distinct_.size(), -1, false};
    llama_sampler_apply(dry_.get(), &seen);
    for (const llama_token_data & token : distinct_) {
        logits[token.id] += std::max(token.logit, -MAX_DRY_PENALTY);
    }
}

void Repetition::apply_penalties(Candidates & candidates) {
    if (repetition_penalty_ == 1 && presence_penalty_ == 0 && frequency_penalty_ == 0) {
        return;
    }
    const size_t window = std::min(penalty_range_, history_.size());
    const auto newest = history_.rbegin();
    for (size_t age = 0; age < window; ++age) {
        Use & use = uses_[newest[age]];
        ++use.count;
        use.recent |= age < (penalty_range_ + 1) / 2;
    }
    const float older_penalty = 1 + (repetition_penalty_ - 1) * penalty_slope_;
    candidates.change_logits([&](const llama_token_data & token) {
        const Use use = uses_[token.id];
        if (use.count == 0) {
            return token.logit;
        }
        const float penalty = use.recent ? repetition_penalty_ : older_penalty;
        const float scaled = token.logit > 0 ? token.logit / penalty : token.logit * penalty;
        return scaled - presence_penalty_ - frequency_penalty_ * static_cast<float>(use.count);
    });
    for (size_t age = 0; age < window; ++age) {
        uses_[newest[age]] = {};
    }
}

}  // namespace kb
