// A set of code points or token ids, kept as sorted inclusive ranges.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace kb {

struct Range {
    uint32_t first;
    uint32_t last;
};

class RangeSet {
public:
    RangeSet() = default;

    explicit RangeSet(std::vector<Range> ranges) {
        std::sort(ranges.begin(), ranges.end(), [](Range a, Range b) { return a.first < b.first; });
        for (const Range range : ranges) {
            if (range.first > range.last) {
                continue;
            }
            if (!ranges_.empty() && range.first <= ranges_.back().last) {
                ranges_.back().last = std::max(ranges_.back().last, range.last);
            } else {
                ranges_.push_back(range);
            }
        }
    }

    bool overlaps(Range wanted) const {
        const auto found = std::partition_point(
            ranges_.begin(), ranges_.end(), [&](Range range) { return range.last < wanted.first; });
        return found != ranges_.end() && found->first <= wanted.last;
    }

    bool empty() const { return ranges_.empty(); }
    bool contains(uint32_t value) const { return overlaps({value, value}); }

    RangeSet inverse() const {
        RangeSet gaps;
        uint64_t next = 0;
        for (const Range range : ranges_) {
            if (next < range.first) {
                gaps.ranges_.push_back({static_cast<uint32_t>(next), range.first - 1});
            }
            next = uint64_t{range.last} + 1;
        }
        if (next <= UINT32_MAX) {
            gaps.ranges_.push_back({static_cast<uint32_t>(next), UINT32_MAX});
        }
        return gaps;
    }

private:
    std::vector<Range> ranges_;
};

}  // namespace kb
