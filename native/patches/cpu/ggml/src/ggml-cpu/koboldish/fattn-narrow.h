// The kernel for a few queries: SIMD along the head dimension, straight from the cache, in address order.
#pragma once

#include "fattn-op.h"

namespace {

// Asks for memory at the pace at which it is used. Bursts would leave the bus idle during the arithmetic.
struct paced_prefetch {
    static constexpr int LINES = (4*LANES*sizeof(ggml_fp16_t) + 63)/64;  // for every 4 vectors of a row

    const char * next;
    size_t       pace;

    void operator()() {
        for (int i = 0; i < LINES; ++i, next += pace) {
            prefetch_line(next);
        }
    }
};

// s[r][i] = q[r] . k[i], for R queries
template <typename T, int R>
paced_prefetch narrow_kq(float * s, const float * q, const char * const * k, int DK, paced_prefetch prefetch) {
    for (int i = 0; i < NARROW_STEP; i += 4) {
        vec acc[R][4];
        for (int j = 0; j < 4; ++j) {
            for (int r = 0; r < R; ++r) {
                acc[r][j] = GGML_F32_VEC_ZERO;
            }
        }
        for (int d = 0; d < DK; d += LANES) {
            prefetch();
            vec qs[R];
            for (int r = 0; r < R; ++r) {
                qs[r] = in_register(vec_load(q + r*DK + d));
            }
            for (int j = 0; j < 4; ++j) {
                const vec x = load_row<T>(k[i + j], d);
                for (int r = 0; r < R; ++r) {
                    acc[r][j] = GGML_F32_VEC_FMA(acc[r][j], x, qs[r]);
                }
            }
        }
        for (int r = 0; r < R; ++r) {
            store_sums(s + r*WINDOW + i, acc[r][0], acc[r][1], acc[r][2], acc[r][3]);
        }
    }
    return prefetch;
}

// y[r] += sum of p[r][i]*v[i], for R queries and W vectors from element d
template <typename T, int R, int W>
paced_prefetch narrow_pv(float * y, int stride, const float * p, const char * const * v, int d, paced_prefetch prefetch) {
    vec acc[R][W];
    for (int r = 0; r < R; ++r) {
        for (int j = 0; j < W; ++j) {
            acc[r][j] = vec_load(y + r*stride + d + j*LANES);
        }
    }
    for (int i = 0; i < NARROW_STEP; ++i) {
        if (i*W % 4 == 0) {
            prefetch();
        }
        for (int j = 0; j < W; ++j) {
            const vec x = load_row<T>(v[i], d + j*LANES);
            for (int r = 0; r < R; ++r) {
                acc[r][j] = GGML_F32_VEC_FMA(acc[r][j], x, GGML_F32_VEC_SET1(p[r*WINDOW + i]));
            }
        }
    }
    for (int r = 0; r < R; ++r) {
        for (int j = 0; j < W; ++j) {
            GGML_F32_VEC_STORE(y + r*stride + d + j*LANES, acc[r][j]);
        }
    }
    return prefetch;
}

// turns the scores of one query into weights, and rescales its partial result to the new maximum
void narrow_softmax(float * s, float * part, int DV) {
    vec top = GGML_F32_VEC_SET1(part[0]);
    for (int i = 0; i < WINDOW; i += LANES) {
        top = vec_max(top, vec_load(s + i));
    }
    float lanes[LANES];
    GGML_F32_VEC_STORE(lanes, top);
    const float max = *std::max_element(lanes, lanes + LANES);
    if (max > part[0]) {
        ggml_vec_scale_f32(DV + 1, part + 1, expf(part[0] - max));
        part[0] = max;
    }
    vec sum = GGML_F32_VEC_ZERO;
    for (int i = 0; i < WINDOW; i += LANES) {
        const vec p = ggml_v_expf(vec_sub(vec_load(s + i), GGML_F32_VEC_SET1(max)));
        GGML_F32_VEC_STORE(s + i, p);
        sum = GGML_F32_VEC_ADD(sum, p);
    }
    store_sums(lanes, sum, sum, sum, sum);
    part[1] += lanes[0];
}

} // namespace
