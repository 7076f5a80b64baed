// What grouped flash attention supports, and how it divides an op into jobs.
#pragma once

#include "fattn-simd.h"
#include "ggml-impl.h"
#include "ops.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace {

constexpr int WINDOW          = 64;                        // mask columns per step
constexpr int NARROW_STEP     = 16;                        // cells whose heads are all read before the next cells'
constexpr int NARROW_MAX      = 12;                        // queries per K/V head
constexpr int WIDE_TILE       = REGISTERS == 32 ? 64 : 48; // queries per block
constexpr int REG_TILE        = REGISTERS == 32 ?  4 :  3; // 4*REG_TILE accumulators stay in registers
constexpr int GEMM_ROWS       = 8;
constexpr int JOBS_PER_THREAD = 4;

// running maximum before any cell; finite, so that a fully masked query gives no inf - inf
constexpr float NO_MAX = -FLT_MAX/2;

int64_t div_up(int64_t a, int64_t b) { return (a + b - 1)/b; }

// the op, and how it is divided into jobs
struct fattn_op {
    const ggml_tensor * dst, * q, * k, * v, * mask, * sinks, * kv_rows;

    int     DK, DV;
    int64_t n_cols;
    int64_t n_group;   // Q heads per K/V head
    int64_t n_queries; // per K/V head; query i is Q head i % n_group of token i / n_group
    float   scale, max_bias, softcap;

    bool    narrow;
    int64_t block_queries, n_query_blocks;
    int64_t block_heads,   n_head_blocks;
    int64_t n_splits;

    fattn_op(const ggml_tensor * dst, int nth) :
            dst(dst), q(dst->src[0]), k(dst->src[1]), v(dst->src[2]), mask(dst->src[3]), sinks(dst->src[4]), kv_rows(dst->src[5]) {
        DK        = k->ne[0];
        DV        = v->ne[0];
        n_cols    = kv_rows ? kv_rows->ne[0] : k->ne[1];
        n_group   = q->ne[2]/k->ne[2];
        n_queries = q->ne[1]*n_group;

        max_bias = ggml_get_op_params_f32(dst, 1);
        softcap  = ggml_get_op_params_f32(dst, 2);
        scale    = ggml_get_op_params_f32(dst, 0)/(softcap != 0.0f ? softcap : 1.0f);

        narrow         = n_queries <= NARROW_MAX;
        block_queries  = GGML_PAD(div_up(n_queries, div_up(n_queries, WIDE_TILE)), LANES);
        n_query_blocks = div_up(n_queries, block_queries);

        // the heads of a cell are adjacent in the cache: the narrow kernel, which waits for memory, takes them together
        const int64_t n_blocks = q->ne[3]*n_query_blocks*(narrow ? 1 : k->ne[2]);

        // never falls as nth grows, so the work buffer also fits fewer threads than were planned
        n_splits = nth == 1 ? 1 : std::min(div_up(JOBS_PER_THREAD*nth, n_blocks), div_up(n_cols, 2*WINDOW));

        block_heads   = narrow && n_blocks*n_splits >= nth ? k->ne[2] : 1;
        n_head_blocks = k->ne[2]/block_heads;
    }

    static bool supports(const ggml_tensor * dst) {
        const ggml_tensor * q = dst->src[0], * k = dst->src[1], * v = dst->src[2], * mask = dst->src[3];

        for (const ggml_tensor * t : { k, v }) {
            if (t->ne[0] % std::max(LANES, GEMM_ROWS) != 0 || t->nb[0] != ggml_type_size(t->type) || ggml_is_empty(t)) {
                return false;
            }
            // converting a row does not pay for a single query
            if (!is_loadable(t->type) && (!ggml_get_type_traits(t->type)->to_float || q->ne[1]*q->ne[2] == k->ne[2])) {
                return false;
            }
        }
        return q->type == GGML_TYPE_F32 && q->nb[0] == sizeof(float) && !ggml_is_empty(q) && ggml_is_contiguous(dst) &&
               k->ne[2] == v->ne[2] && (!mask || (mask->type == GGML_TYPE_F16 && mask->ne[2] == 1 && !ggml_is_empty(mask)));
    }

    int64_t n_jobs() const { return q->ne[3]*n_head_blocks*n_query_blocks*n_splits; }

    // the work buffer, in floats: a scratch for each thread, then the partial results
    size_t scratch_size() const {
        const size_t queries = narrow ? (size_t) k->ne[2]*NARROW_MAX : WIDE_TILE;
        return GGML_PAD(queries*(DK + DV + 2 + WINDOW) + WINDOW*std::max(DK, DV), CACHE_LINE_SIZE_F32);
    }

    size_t partials_size() const { return n_splits == 1 ? 0 : ggml_nrows(dst)*n_splits*(DV + 2); }

    float slope(int64_t h) const {
        if (max_bias <= 0.0f) {
            return 1.0f;
        }
        const int64_t n_head_log2 = 1u << (uint32_t) floor(log2(q->ne[2]));
        return h < n_head_log2 ? powf(powf(2.0f, -max_bias/n_head_log2), h + 1)
                               : powf(powf(2.0f, -max_bias/2.0f/n_head_log2), 2*(h - n_head_log2) + 1);
    }

    void apply_softcap(float * s, int n) const {
        if (softcap != 0.0f) {
            ggml_vec_tanh_f32(n, s, s);
            ggml_vec_scale_f32(n, s, softcap);
        }
    }

    // a partial result is [max, sum, DV weighted values]; combines n of them into a row of dst
    void finish(int64_t row, const float * parts, int64_t n) const {
        const float sink = sinks ? ((const float *) sinks->data)[row % dst->ne[1]] : -INFINITY;

        float max = sink;
        for (int64_t i = 0; i < n; ++i) {
            max = std::max(max, parts[i*(DV + 2)]);
        }

        float * y   = (float *) dst->data + row*DV;
        float   sum = expf(sink - max);
        memset(y, 0, DV*sizeof(float));
        for (int64_t i = 0; i < n; ++i, parts += DV + 2) {
            const float w = expf(parts[0] - max);
            sum += w*parts[1];
            ggml_vec_mad_f32(DV, y, parts + 2, w);
        }
        ggml_vec_scale_f32(DV, y, sum == 0.0f ? 0.0f : 1.0f/sum);
    }
};

} // namespace
