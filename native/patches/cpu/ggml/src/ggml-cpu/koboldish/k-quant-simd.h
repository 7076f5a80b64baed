// The vector operations of the K-quant kernels, for AVX2 and for AVX-512. A lane is 32 bits.
#pragma once

#include <immintrin.h>

#include <cstdint>
#include <cstring>

#if defined(_MSC_VER)
#    define KB_INLINE __forceinline
#    define KB_UNROLL
#else
#    define KB_INLINE inline __attribute__((always_inline))
#    define KB_UNROLL _Pragma("GCC unroll 16")
#endif

namespace {

KB_INLINE __m128i load_16_bytes(const char * p) { return _mm_loadu_si128((const __m128i *) p); }

#if defined(__AVX512BW__)

#    define KB_SIMD(name) _mm512_##name
using ints   = __m512i;
using floats = __m512;

KB_INLINE ints   bit_and(ints a, ints b)       { return _mm512_and_si512(a, b); }
KB_INLINE ints   bit_or(ints a, ints b)        { return _mm512_or_si512(a, b); }
KB_INLINE ints   in_each_128(__m128i a)        { return _mm512_broadcast_i32x4(a); }
KB_INLINE floats low_halves_as_floats(ints a)  { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(a)); }

KB_INLINE ints with_signs_of(ints a, ints signs) {
    return _mm512_mask_sub_epi8(a, _mm512_movepi8_mask(signs), _mm512_setzero_si512(), a);
}

KB_INLINE ints gather_128s(const char * p, size_t stride) {
    ints v = _mm512_castsi128_si512(load_16_bytes(p));
    v = _mm512_inserti32x4(v, load_16_bytes(p + stride), 1);
    v = _mm512_inserti32x4(v, load_16_bytes(p + 2*stride), 2);
    return _mm512_inserti32x4(v, load_16_bytes(p + 3*stride), 3);
}

#else

#    define KB_SIMD(name) _mm256_##name
using ints   = __m256i;
using floats = __m256;

KB_INLINE ints bit_and(ints a, ints b)           { return _mm256_and_si256(a, b); }
KB_INLINE ints bit_or(ints a, ints b)            { return _mm256_or_si256(a, b); }
KB_INLINE ints in_each_128(__m128i a)            { return _mm256_broadcastsi128_si256(a); }
KB_INLINE ints with_signs_of(ints a, ints signs) { return _mm256_sign_epi8(a, signs); }

KB_INLINE floats low_halves_as_floats(ints a) {
    a = _mm256_and_si256(a, _mm256_set1_epi32(0xffff));
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1)));
}

KB_INLINE ints gather_128s(const char * p, size_t stride) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load_16_bytes(p)), load_16_bytes(p + stride), 1);
}

#endif

constexpr int LANES = sizeof(ints)/4;

#if defined(__AVX512BW__) && defined(__AVX512VNNI__)
#    define KB_VNNI
#endif

KB_INLINE ints each_lane(int32_t x)        { return KB_SIMD(set1_epi32)(x); }
KB_INLINE ints each_byte(int x)            { return KB_SIMD(set1_epi8)((char) x); }
KB_INLINE ints shift_left(ints a, int n)   { return KB_SIMD(slli_epi32)(a, n); }
KB_INLINE ints shift_right(ints a, int n)  { return KB_SIMD(srli_epi32)(a, n); }

// Left alone, GCC loads a vector again for each use, and puts off sums until their terms spill.
KB_INLINE ints in_register(ints a) {
#if defined(__GNUC__)
    __asm__("" : "+v"(a));
#endif
    return a;
}

KB_INLINE ints broadcast_4_bytes(const void * p) {
    int32_t x;
    memcpy(&x, p, sizeof x);
    return each_lane(x);
}

// In each byte: the `count` bits that begin at bit `from`, moved to begin at bit `to`.
KB_INLINE ints bits(ints a, int from, int count, int to = 0) {
    const ints moved = from == to ? a : from > to ? shift_right(a, from - to) : shift_left(a, to - from);
    return bit_and(moved, each_byte(((1 << count) - 1) << to));
}

KB_INLINE ints signed_byte(ints a, int index) { return KB_SIMD(srai_epi32)(shift_left(a, 24 - 8*index), 24); }

// Two lanes' worth of small numbers as the 16-bit halves of one.
KB_INLINE ints pair(ints low, ints high) { return bit_or(bit_and(low, each_lane(0xffff)), shift_left(high, 16)); }

KB_INLINE ints add_products_of_pairs(ints sum, ints a, ints b) {
#if defined(KB_VNNI)
    return _mm512_dpwssd_epi32(sum, a, b);
#else
    return KB_SIMD(add_epi32)(sum, KB_SIMD(madd_epi16)(a, b));
#endif
}

}  // namespace
