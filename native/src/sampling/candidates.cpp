#include "candidates.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>

namespace kb {
namespace {

constexpr float LARGEST_LOGIT = 1e30f;  // leaves room for sums and differences
constexpr float NEGLIGIBLE = 70;        // this far below the best, p is near FLT_MIN

constexpr auto likelier = [](const llama_token_data & a, const llama_token_data & b) {
    return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
};

// A logit that somewhat more than `count` tokens probably reach, judged from a sample of them.
float estimate_floor(const std::vector<float> & logits, size_t count) {
    constexpr size_t STRIDE = 37;
    std::vector<float> sample;
    sample.reserve(logits.size() / STRIDE + 1);
    for (size_t id = 0; id < logits.size(); id += STRIDE) {
        if (logits[id] >= -FLT_MAX) {
            sample.push_back(logits[id]);
        }
    }
    const double expected = double(count) / STRIDE;
    const auto rank = static_cast<size_t>(expected + 3 * std::sqrt(expected) + 3);
    if (rank >= sample.size()) {
        return -FLT_MAX;
    }
    std::nth_element(sample.begin(), sample.begin() + rank, sample.end(), std::greater<>());
    return sample[rank];
}

void gather(const std::vector<float> & logits, float floor, std::vector<llama_token_data> & into) {
    // In blocks, so that the loop over the whole vocabulary has no branch to mispredict.
    constexpr size_t BLOCK = 1024;
    llama_token passed[BLOCK];
    into.clear();
    for (size_t start = 0; start < logits.size(); start += BLOCK) {
        const size_t end = std::min(start + BLOCK, logits.size());
        size_t count = 0;
        for (size_t id = start; id < end; ++id) {
            passed[count] = static_cast<llama_token>(id);
            count += logits[id] >= floor;
        }
        for (size_t i = 0; i < count; ++i) {
            const float logit = std::clamp(logits[passed[i]], -LARGEST_LOGIT, LARGEST_LOGIT);
            into.push_back({passed[i], logit, 0});
        }
    }
}

}  // namespace

void Candidates::take_highest(const std::vector<float> & logits, size_t count) {
    const float floor = estimate_floor(logits, count);
    gather(logits, floor, items_);
    if (size() < count && floor > -FLT_MAX) {
        gather(logits, -FLT_MAX, items_);
    }
    sorted_ = false;
    keep_first(count);
}

void Candidates::take_only(llama_token token) { items_.assign(1, {token, 0, 1}); }

void Candidates::sort() {
    if (!sorted_) {
        std::sort(begin(), end(), likelier);
        sorted_ = true;
    }
}

void Candidates::softmax() {
    sort();
    double sum = 0;
    for (llama_token_data & item : items_) {
        item.p = std::exp(item.logit - items_[0].logit);
        sum += item.p;
    }
    for (llama_token_data & item : items_) {
        item.p = static_cast<float>(item.p / sum);
    }
}

void Candidates::keep_first(size_t count) {
    if (count < size()) {
        if (!sorted_) {
            std::nth_element(begin(), begin() + count, end(), likelier);
        }
        items_.resize(count);
    }
}

void Candidates::drop_negligible() {
    const float floor = highest_logit() - NEGLIGIBLE;
    keep_if([&](const llama_token_data & item) { return item.logit >= floor; });
}

float Candidates::highest_logit() const { return likeliest().logit; }

llama_token_data Candidates::likeliest() const {
    return sorted_ ? items_[0] : *std::min_element(items_.begin(), items_.end(), likelier);
}

llama_token_data_array Candidates::view() { return {items_.data(), size(), -1, sorted_}; }

void Candidates::apply(llama_sampler * filter) {
    const llama_token_data best = likeliest();
    llama_token_data_array array = view();
    llama_sampler_apply(filter, &array);
    items_.erase(begin(), begin() + (array.data - items_.data()));  // XTC drops from the front
    items_.resize(array.size);
    restore_finite(best);
}

llama_token_data Candidates::draw(llama_sampler * picker) {
    sort();  // so that rounding noise in the logits seldom changes what a seed picks
    llama_token_data_array array = view();
    llama_sampler_apply(picker, &array);
    items_.resize(array.size);
    sorted_ = false;  // adaptive-p rewrites the logits
    return items_.at(array.selected);
}

// An extreme setting can overflow the logits. In the limit, only the best token would be left.
void Candidates::restore_finite(llama_token_data best) {
    bool overflowed = false;
    keep_if([&](const llama_token_data & item) {
        overflowed |= !(item.logit <= FLT_MAX);
        return std::isfinite(item.logit);
    });
    if (overflowed || empty()) {
        items_.assign(1, best);
    }
    sorted_ = std::is_sorted(begin(), end(), likelier);
}

}  // namespace kb
