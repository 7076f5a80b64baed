// The tokens that may still be picked. Every logit here is finite.
#pragma once

#include <vector>

#include "llama.h"

namespace kb {

class Candidates {
public:
    // Takes the `count` highest logits, leaving out minus infinity and NaN.
    void take_highest(const std::vector<float> & logits, size_t count);
    void take_only(llama_token token);

    bool empty() const { return items_.empty(); }
    size_t size() const { return items_.size(); }
    auto begin() { return items_.begin(); }
    auto end() { return items_.end(); }
    const llama_token_data & operator[](size_t index) const { return items_[index]; }

    void sort();     // likeliest first; the lower id wins a tie
    void softmax();  // sorts, and fills in each `p`
    void keep_first(size_t count);
    void drop_negligible();  // those whose probability a float cannot hold
    float highest_logit() const;

    template <typename Predicate> void keep_if(Predicate wanted) {
        size_t kept = 0;
        for (const llama_token_data & item : items_) {
            if (wanted(item)) {
                items_[kept++] = item;
            }
        }
        items_.resize(kept);
    }

    template <typename Function> void change_logits(Function new_logit) {
        const llama_token_data best = likeliest();
        for (llama_token_data & item : items_) {
            item.logit = new_logit(item);
        }
        restore_finite(best);
    }

    // Runs one of llama.cpp's filters, or one of its samplers that pick a token.
    void apply(llama_sampler * filter);
    llama_token_data draw(llama_sampler * picker);

private:
    llama_token_data likeliest() const;
    llama_token_data_array view();
    void restore_finite(llama_token_data best);

    std::vector<llama_token_data> items_;
    bool sorted_ = false;
};

}  // namespace kb
