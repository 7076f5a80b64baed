#include "align.h"
#include "guard.h"

#include <algorithm>
#include <numeric>

namespace {

// Repetitive text has a candidate at every position. Trying a fixed number keeps the work linear.
constexpr int CANDIDATES = 4;
constexpr uint64_t HASH_BASE = 0x9E3779B97F4A7C15;

struct Tokens {
    const int32_t * data;
    int32_t length;
};

// The bucket of each window of `width` tokens, by a rolling hash.
std::vector<uint32_t> window_buckets(Tokens tokens, int32_t width, int bits) {
    std::vector<uint32_t> buckets;
    buckets.reserve(tokens.length);
    uint64_t hash = 0;
    uint64_t oldest_weight = 1;
    for (int32_t at = 0; at < tokens.length; ++at) {
        hash = hash * HASH_BASE + static_cast<uint32_t>(tokens.data[at]);
        if (at < width) {
            oldest_weight *= HASH_BASE;
        } else {
            hash -= oldest_weight * static_cast<uint32_t>(tokens.data[at - width]);
        }
        if (at + 1 >= width) {
            buckets.push_back(static_cast<uint32_t>(((hash ^ (hash >> 29)) * HASH_BASE) >> (64 - bits)));
        }
    }
    return buckets;
}

// Where each window stands in the source, ascending within a bucket.
struct WindowIndex {
    int bits = 1;
    std::vector<int32_t> bucket_starts;
    std::vector<int32_t> positions;

    WindowIndex(Tokens source, int32_t width) {
        while ((int64_t{1} << bits) < source.length) {
            ++bits;
        }
        const auto buckets = window_buckets(source, width, bits);
        bucket_starts.assign((size_t{1} << bits) + 1, 0);
        for (uint32_t bucket : buckets) {
            ++bucket_starts[bucket];
        }
        std::partial_sum(bucket_starts.begin(), bucket_starts.end(), bucket_starts.begin());
        positions.resize(buckets.size());
        for (auto at = static_cast<int32_t>(buckets.size()); at-- > 0;) {
            positions[--bucket_starts[buckets[at]]] = at;
        }
    }
};

int32_t match_length(Tokens source, int32_t from, Tokens target, int32_t to) {
    const int32_t most = std::min(source.length - from, target.length - to);
    return kb_common_prefix(source.data + from, target.data + to, most);
}

// A short match may have taken the start of a long one, so each also reaches back.
kb_run extended_left(kb_run run, Tokens source, Tokens target) {
    for (int32_t steps = run.length; steps > 0 && run.source > 0 && run.target > 0; --steps) {
        const int32_t token = source.data[run.source - 1];
        if (token < 0 || token != target.data[run.target - 1]) {
            break;
        }
        run = {run.source - 1, run.target - 1, run.length + 1};
    }
    return run;
}

// Matches from left to right. They may overlap.
std::vector<kb_run> find_matches(Tokens source, Tokens target, int32_t start, int32_t width) {
    const WindowIndex index(source, width);
    const auto buckets = window_buckets(target, width, index.bits);
    std::vector<kb_run> matches;
    int32_t source_cursor = start;
    for (int32_t to = start; to < static_cast<int32_t>(buckets.size());) {
        const auto first = index.positions.begin() + index.bucket_starts[buckets[to]];
        const auto last = index.positions.begin() + index.bucket_starts[buckets[to] + 1];
        const auto ahead = std::lower_bound(first, last, source_cursor);
        kb_run best{0, to, 0};
        // On a tie, text that keeps its order wins.
        for (auto [from, end] : {std::pair{ahead, last}, std::pair{first, ahead}}) {
            for (int tried = 0; from != end && tried < CANDIDATES; ++from, ++tried) {
                if (const int32_t length = match_length(source, *from, target, to); length > best.length) {
                    best = {*from, to, length};
                }
            }
        }
        if (best.length < width) {
            ++to;
            continue;
        }
        matches.push_back(extended_left(best, source, target));
        source_cursor = best.source + best.length;
        to += best.length;
    }
    return matches;
}

std::vector<kb_run> align(Tokens source, Tokens target, int32_t min_length) {
    const int32_t prefix = match_length(source, 0, target, 0);
    std::vector<kb_run> runs;
    std::vector<char> source_taken(source.length), target_taken(target.length);
    const auto take = [&](kb_run run) {
        std::fill_n(source_taken.begin() + run.source, run.length, true);
        std::fill_n(target_taken.begin() + run.target, run.length, true);
        runs.push_back(run);
    };
    if (prefix > 0) {
        take({0, 0, prefix});
    }

    auto matches = find_matches(source, target, prefix, min_length);
    std::stable_sort(matches.begin(), matches.end(), [](kb_run a, kb_run b) { return a.length > b.length; });
    for (const kb_run & match : matches) {
        for (int32_t start = 0, at = 0; at <= match.length; ++at) {
            if (at == match.length || source_taken[match.source + at] || target_taken[match.target + at]) {
                if (at - start >= min_length) {
                    take({match.source + start, match.target + start, at - start});
                }
                start = at + 1;
            }
        }
    }
    std::sort(runs.begin(), runs.end(), [](kb_run a, kb_run b) { return a.target < b.target; });
    return runs;
}

} // namespace

int32_t kb_common_prefix(const int32_t * first, const int32_t * second, int32_t length) {
    int32_t at = 0;
    while (at < length && first[at] == second[at] && first[at] >= 0) {
        ++at;
    }
    return at;
}

kb_status kb_align(const int32_t * source, int32_t source_length, const int32_t * target,
                   int32_t target_length, int32_t min_length, kb_bytes ** runs) {
    return kb::guard([&] {
        if (min_length < 1 || source_length < 0 || target_length < 0) {
            throw kb::InvalidInput("a run is at least one token long");
        }
        *runs = kb::pack(align({source, source_length}, {target, target_length}, min_length));
    });
}
