// The arithmetic: activations in 8 bits, and their products with unpacked panels.
#pragma once

#include "k-quant-panels.h"

#include <algorithm>

namespace {

// A tile is PANELS x TILE_TOKENS sums, as many as the registers hold.
constexpr int PANELS      = 2;
constexpr int TILE_TOKENS = LANES == 16 ? 6 : 4;
constexpr int STRIP_ROWS  = PANELS*LANES;

// ggml's block_q8_K with the same quants, but summed over the groups of the weights' format.
struct activations {
    int8_t  quants[QK_K];
    int16_t sums[MAX_GROUPS];
    float   d;
};
static_assert(sizeof(activations) == sizeof(block_q8_K), "ggml plans the work space");

template <int GROUP> void quantize(const float * x, activations & out) {
    __m256 peaks = _mm256_setzero_ps();
    for (int i = 0; i < QK_K; i += 8) {
        peaks = _mm256_max_ps(peaks, _mm256_andnot_ps(_mm256_set1_ps(-0.0f), _mm256_loadu_ps(x + i)));
    }
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(peaks), _mm256_extractf128_ps(peaks, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    const float peak  = _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
    const float scale = peak > 1e-30f ? 127/peak : 0;
    out.d = scale ? 1/scale : 0;

    const auto rounded = [&](int i) { return _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(x + i), _mm256_set1_ps(scale))); };
    for (int i = 0; i < QK_K; i += 32) {
        const __m256i packed = _mm256_packs_epi16(_mm256_packs_epi32(rounded(i),      rounded(i + 8)),
                                                  _mm256_packs_epi32(rounded(i + 16), rounded(i + 24)));
        const __m256i quants = _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        _mm256_storeu_si256((__m256i *) (out.quants + i), quants);

        // Only unsigned bytes can be summed in one instruction, so each is 128 too high.
        const __m256i eights   = _mm256_sad_epu8(_mm256_xor_si256(quants, _mm256_set1_epi8(-128)), _mm256_setzero_si256());
        const __m256i sixteens = _mm256_add_epi64(eights, _mm256_srli_si256(eights, 8));
        const int first  = _mm256_extract_epi16(sixteens, 0) - 16*128;
        const int second = _mm256_extract_epi16(sixteens, 8) - 16*128;
        if constexpr (GROUP == 32) {
            out.sums[i/32] = int16_t(first + second);
        } else {
            out.sums[i/16]     = int16_t(first);
            out.sums[i/16 + 1] = int16_t(second);
        }
    }
}

// How many vectors of products are summed before they are scaled. VNNI sums in 32 bits, others in 16.
template <typename format> constexpr int run_length() {
#if defined(KB_VNNI)
    return format::GROUP/4;
#else
    return std::min(format::GROUP/4, INT16_MAX/(2*127*format::MAX_QUANT));
#endif
}

template <typename format> KB_INLINE ints add_products(ints sum, ints weights, ints inputs) {
#if defined(KB_VNNI)
    sum = _mm512_dpbusd_epi32(sum, weights, inputs);
#else
    if constexpr (format::IS_SIGNED) {
        inputs  = with_signs_of(inputs, weights);
        weights = KB_SIMD(abs_epi8)(weights);
    }
    sum = KB_SIMD(add_epi16)(sum, KB_SIMD(maddubs_epi16)(weights, inputs));
#endif
    return in_register(sum);
}

KB_INLINE ints add_scaled(ints sum, ints run, ints scale) {
#if defined(KB_VNNI)
    return _mm512_add_epi32(sum, _mm512_mullo_epi32(run, scale));
#else
    return add_products_of_pairs(sum, run, scale);
#endif
}

// All is exact up to here, so a token's result is the same in a batch of any size.
template <typename format> KB_INLINE void add_block(floats & result, ints sum, const panel & weights, const activations & input) {
    floats product = KB_SIMD(mul_ps)(KB_SIMD(cvtepi32_ps)(sum), weights.d);
    if constexpr (!format::IS_SIGNED) {
        ints mins = {};
        KB_UNROLL
        for (int i = 0; i < QK_K/format::GROUP/2; ++i) {
            mins = add_products_of_pairs(mins, weights.mins[i], broadcast_4_bytes(input.sums + 2*i));
        }
        product = KB_SIMD(fnmadd_ps)(KB_SIMD(cvtepi32_ps)(mins), weights.dmin, product);
    }
    result = KB_SIMD(fmadd_ps)(product, KB_SIMD(set1_ps)(input.d), result);
}

// For a lone token, the quants are used as they are unpacked, and never stored.
template <typename format> void multiply_one(const block_reader & rows, const activations & input, floats & result) {
    constexpr int RUN = std::min(4, run_length<format>());

    panel scales;
    ints  sum = {};
    format::unpack(rows, scales, [&](int first, const columns & quants) {
        KB_UNROLL
        for (int start = 0; start < 4; start += RUN) {
            ints run = {};
            KB_UNROLL
            for (int c = start; c < start + RUN; ++c) {
                run = add_products<format>(run, quants.at[c], broadcast_4_bytes(input.quants + 4*(first + c)));
            }
            sum = add_scaled(sum, run, scales.scales[first/(format::GROUP/4)]);
        }
    });
    add_block<format>(result, sum, scales, input);
}

template <typename format, int TOKENS>
void multiply_tile(const panel * panels, const activations * const * tokens, size_t block_offset, floats (* results)[PANELS]) {
    constexpr int RUN = run_length<format>();

    const activations * inputs[TOKENS];
    KB_UNROLL
    for (int t = 0; t < TOKENS; ++t) {
        inputs[t] = tokens[t] + block_offset;
    }

    ints sums[TOKENS][PANELS] = {};
    for (int first = 0; first < QK_K/4; first += RUN) {
        ints runs[TOKENS][PANELS] = {};
        KB_UNROLL
        for (int i = 0; i < RUN; ++i) {
            ints weights[PANELS];
            KB_UNROLL
            for (int p = 0; p < PANELS; ++p) {
                weights[p] = in_register(panels[p].quants[first + i]);
            }
            KB_UNROLL
            for (int t = 0; t < TOKENS; ++t) {
                const ints input = broadcast_4_bytes(inputs[t]->quants + 4*(first + i));
                KB_UNROLL
                for (int p = 0; p < PANELS; ++p) {
                    runs[t][p] = add_products<format>(runs[t][p], weights[p], input);
                }
            }
        }
        KB_UNROLL
        for (int t = 0; t < TOKENS; ++t) {
            KB_UNROLL
            for (int p = 0; p < PANELS; ++p) {
                sums[t][p] = add_scaled(sums[t][p], runs[t][p], panels[p].scales[first/(format::GROUP/4)]);
            }
        }
    }

    KB_UNROLL
    for (int t = 0; t < TOKENS; ++t) {
        KB_UNROLL
        for (int p = 0; p < PANELS; ++p) {
            add_block<format>(results[t][p], sums[t][p], panels[p], *inputs[t]);
        }
    }
}

// Whole tiles, then one smaller tile for the rest.
template <typename format, int TOKENS = TILE_TOKENS>
KB_INLINE void multiply_tokens(const panel * panels, const activations * const * tokens, int n_tokens, size_t block_offset, floats (* results)[PANELS]) {
    for (; n_tokens >= TOKENS; n_tokens -= TOKENS, tokens += TOKENS, results += TOKENS) {
        multiply_tile<format, TOKENS>(panels, tokens, block_offset, results);
    }
    if constexpr (TOKENS > 1) {
        multiply_tokens<format, TOKENS - 1>(panels, tokens, n_tokens, block_offset, results);
    }
}

}  // namespace
