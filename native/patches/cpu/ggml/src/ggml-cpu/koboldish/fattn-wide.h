// The kernel for many queries: one in each SIMD lane, so that K needs no transpose and softmax no horizontal step.
#pragma once

#include "fattn-op.h"

namespace {

// c[i] = c[i]*keep + sum of a[i*a_i + l*a_l]*b[l], where rows of b and c are W vectors wide and ld apart
// keep is a factor per lane, or null to overwrite c; m is rounded up to GEMM_ROWS
template <int W>
void wide_gemm(float * c, const float * keep, const float * a, int a_i, int a_l, const float * b, int ld, int m, int n) {
    constexpr int R = GEMM_ROWS*W <= 4*REG_TILE ? GEMM_ROWS : 4;

    for (int i = 0; i < m; i += R, c += R*ld, a += R*a_i) {
        vec acc[R][W];
        for (int r = 0; r < R; ++r) {
            for (int j = 0; j < W; ++j) {
                acc[r][j] = keep ? GGML_F32_VEC_MUL(vec_load(c + r*ld + j*LANES), vec_load(keep + j*LANES)) : GGML_F32_VEC_ZERO;
            }
        }
        for (int l = 0; l < n; ++l) {
            vec bs[W];
            for (int j = 0; j < W; ++j) {
                bs[j] = in_register(vec_load(b + l*ld + j*LANES));
            }
            for (int r = 0; r < R; ++r) {
                const vec x = GGML_F32_VEC_SET1(a[r*a_i + l*a_l]);
                for (int j = 0; j < W; ++j) {
                    acc[r][j] = GGML_F32_VEC_FMA(acc[r][j], x, bs[j]);
                }
            }
        }
        for (int r = 0; r < R; ++r) {
            for (int j = 0; j < W; ++j) {
                GGML_F32_VEC_STORE(c + r*ld + j*LANES, acc[r][j]);
            }
        }
    }
}

// as narrow_softmax, for a vector of queries; leaves in keep the factor for their earlier values
void wide_softmax(float * s, int ld, int n, float * max, float * sum, float * keep) {
    vec top = vec_load(max);
    for (int i = 0; i < n; ++i) {
        top = vec_max(top, vec_load(s + i*ld));
    }
    const vec factor = ggml_v_expf(vec_sub(vec_load(max), top));
    vec total = GGML_F32_VEC_MUL(vec_load(sum), factor);
    for (int i = 0; i < n; ++i) {
        const vec p = ggml_v_expf(vec_sub(vec_load(s + i*ld), top));
        GGML_F32_VEC_STORE(s + i*ld, p);
        total = GGML_F32_VEC_ADD(total, p);
    }
    GGML_F32_VEC_STORE(max,  top);
    GGML_F32_VEC_STORE(sum,  total);
    GGML_F32_VEC_STORE(keep, factor);
}

} // namespace
