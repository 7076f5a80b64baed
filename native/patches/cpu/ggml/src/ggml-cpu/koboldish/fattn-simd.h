// The vector operations of grouped flash attention, for AVX-512, AVX2 and NEON.
#pragma once

#include "vec.h"

#define GGML_COMMON_DECL_CPP
#include "ggml-common.h"

#include <type_traits>

namespace {

using vec = GGML_F32_VEC;

constexpr int LANES = GGML_F32_EPR;

// what simd-mappings.h lacks; store_sums writes the horizontal sums of 4 vectors
#if defined(FATTN_AVX512)
constexpr int REGISTERS = 32;

inline void prefetch_line(const char * p)  { _mm_prefetch(p, _MM_HINT_T1); }
inline vec vec_sub(vec a, vec b)           { return _mm512_sub_ps(a, b); }
inline vec vec_max(vec a, vec b)           { return _mm512_max_ps(a, b); }
inline vec vec_load(const ggml_fp16_t * x) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *) x)); }
inline vec vec_load(const int8_t * x)      { return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *) x))); }

inline void store_sums(float * y, vec a, vec b, vec c, vec d) {
    const vec ab = _mm512_add_ps(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
    const vec cd = _mm512_add_ps(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
    const vec s  = _mm512_add_ps(_mm512_shuffle_ps(ab, cd, 0x44), _mm512_shuffle_ps(ab, cd, 0xee));
    const __m256 h = _mm256_add_ps(_mm512_castps512_ps256(s), _mm512_extractf32x8_ps(s, 1));
    _mm_storeu_ps(y, _mm_add_ps(_mm256_castps256_ps128(h), _mm256_extractf128_ps(h, 1)));
}
#elif defined(FATTN_AVX2)
constexpr int REGISTERS = 16;

inline void prefetch_line(const char * p)  { _mm_prefetch(p, _MM_HINT_T1); }
inline vec vec_sub(vec a, vec b)           { return _mm256_sub_ps(a, b); }
inline vec vec_max(vec a, vec b)           { return _mm256_max_ps(a, b); }
inline vec vec_load(const ggml_fp16_t * x) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *) x)); }
inline vec vec_load(const int8_t * x)      { return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *) x))); }

inline void store_sums(float * y, vec a, vec b, vec c, vec d) {
    const vec s = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
    _mm_storeu_ps(y, _mm_add_ps(_mm256_castps256_ps128(s), _mm256_extractf128_ps(s, 1)));
}
#else
constexpr int REGISTERS = 32;

inline void prefetch_line(const char * p)  { __builtin_prefetch(p, 0, 2); }
inline vec vec_sub(vec a, vec b)           { return vsubq_f32(a, b); }
inline vec vec_max(vec a, vec b)           { return vmaxq_f32(a, b); }
inline vec vec_load(const ggml_fp16_t * x) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(x))); }

inline vec vec_load(const int8_t * x) {
    uint32_t bytes;
    memcpy(&bytes, x, sizeof(bytes));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(bytes)))));
}

inline void store_sums(float * y, vec a, vec b, vec c, vec d) {
    vst1q_f32(y, vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)));
}
#endif

inline vec vec_load(const float * x) { return GGML_F32_VEC_LOAD(x); }

// GCC would otherwise load x again for each use, and loads run out before the arithmetic does
inline vec in_register(vec x) {
#if defined(__GNUC__) && !defined(FATTN_NEON)
    __asm__("" : "+v"(x));
#endif
    return x;
}

// elements [i, i + LANES) of a row
template <typename T> inline vec load_row(const char * row, int i) {
    if constexpr (std::is_same_v<T, block_q8_0>) {
        const block_q8_0 & b = ((const block_q8_0 *) row)[(unsigned) i / QK8_0];
        return GGML_F32_VEC_MUL(vec_load(b.qs + (unsigned) i % QK8_0), GGML_F32_VEC_SET1(GGML_CPU_FP16_TO_FP32(b.d)));
    } else {
        return vec_load((const T *) row + i);
    }
}

bool is_loadable(ggml_type type) { return type == GGML_TYPE_F16 || type == GGML_TYPE_Q8_0 || type == GGML_TYPE_F32; }

// calls f with a null pointer to the element type of a loadable row
template <typename F> inline void with_type(ggml_type type, const F & f) {
    switch (type) {
        case GGML_TYPE_F16:  f((const ggml_fp16_t *) nullptr); break;
        case GGML_TYPE_Q8_0: f((const block_q8_0  *) nullptr); break;
        default:             f((const float       *) nullptr); break;
    }
}

} // namespace
