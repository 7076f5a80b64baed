// RoPE's rotation, eight elements at a time. Moving cells is little else.
#pragma once

#include "ggml-cpu-impl.h"

#include <type_traits>

// Takes the arguments of ggml's rotate_pairs, and returns how many elements it has done. `cache` holds a cosine and a sine
// for each pair. The two of a pair are `n_offset` apart; with a `scale` of 1, they are neighbours.
template <typename T>
static inline int64_t kb_rotate_pairs([[maybe_unused]] int64_t n, [[maybe_unused]] int64_t n_offset, [[maybe_unused]] const float * cache,
                                      [[maybe_unused]] const T * src, [[maybe_unused]] T * dst, [[maybe_unused]] int scale) {
    int64_t done = 0;
#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
    if constexpr (std::is_same_v<T, ggml_fp16_t> || std::is_same_v<T, float>) {
        const auto load = [&](int64_t i) {
            if constexpr (std::is_same_v<T, float>) {
                return _mm256_loadu_ps(src + i);
            } else {
                return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *) (src + i)));
            }
        };
        const auto store = [&](int64_t i, __m256 x) {
            if constexpr (std::is_same_v<T, float>) {
                _mm256_storeu_ps(dst + i, x);
            } else {
                _mm_storeu_si128((__m128i *) (dst + i), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
            }
        };
        const auto in_order = [](__m256 x) { return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(x), 0xd8)); };

        for (; scale == 1 && done + 8 <= n; done += 8) {
            const __m256 x = load(done), turns = _mm256_loadu_ps(cache + done);
            const __m256 crossed = _mm256_mul_ps(_mm256_permute_ps(x, 0xb1), _mm256_movehdup_ps(turns));
            store(done, _mm256_fmaddsub_ps(x, _mm256_moveldup_ps(turns), crossed));
        }
        for (; scale == 2 && done + 16 <= n; done += 16) {
            const __m256 low = _mm256_loadu_ps(cache + done), high = _mm256_loadu_ps(cache + done + 8);
            const __m256 cosines = in_order(_mm256_shuffle_ps(low, high, 0x88));
            const __m256 sines   = in_order(_mm256_shuffle_ps(low, high, 0xdd));
            const __m256 x0 = load(done/2), x1 = load(done/2 + n_offset);
            store(done/2,            _mm256_fmsub_ps(x0, cosines, _mm256_mul_ps(x1, sines)));
            store(done/2 + n_offset, _mm256_fmadd_ps(x1, cosines, _mm256_mul_ps(x0, sines)));
        }
    }
#endif
    return done;
}
