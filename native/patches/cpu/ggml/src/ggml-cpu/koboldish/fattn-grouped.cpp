// Flash attention that reads each K/V cell once for all the queries that share its head.
//
// The queries of a K/V head are its GQA heads times the tokens of the batch. There are two kernels:
//  - narrow, for a few queries: SIMD along the head dimension, straight from the cache, in address order
//  - wide: one query per SIMD lane, so that K needs no transpose and softmax no horizontal step
//
// When there are too few blocks of queries for the threads, the cells are split among them too.

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 12
// false alarms from _mm512_undefined_ps() in this version's own headers
#    pragma GCC diagnostic ignored "-Wuninitialized"
#    pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "kernels.h"

#include "ggml-cpu.h"
#include "ggml-impl.h"
#include "ops.h"
#include "vec.h"

#define GGML_COMMON_DECL_CPP
#include "ggml-common.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <type_traits>

#if defined(__AVX512F__) && defined(__AVX512DQ__)
#    define FATTN_AVX512
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__) && !defined(__AVX512F__)
#    define FATTN_AVX2
#elif defined(GGML_SIMD) && defined(__ARM_NEON) && defined(__aarch64__) && !defined(__ARM_FEATURE_SVE)
#    define FATTN_NEON
#endif

#if defined(FATTN_AVX512) || defined(FATTN_AVX2) || defined(FATTN_NEON)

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

constexpr int WINDOW          = 64;                        // mask columns per step
constexpr int NARROW_STEP     = 16;                        // cells whose heads are all read before the next cells'
constexpr int NARROW_MAX      = 12;                        // queries per K/V head
constexpr int WIDE_TILE       = REGISTERS == 32 ? 64 : 48; // queries per block
constexpr int REG_TILE        = REGISTERS == 32 ?  4 :  3; // 4*REG_TILE accumulators stay in registers
constexpr int GEMM_ROWS       = 8;
constexpr int JOBS_PER_THREAD = 4;

// running maximum before any cell; finite, so that a fully masked query gives no inf - inf
constexpr float NO_MAX = -FLT_MAX/2;

// calls f with n, which is in [1, MAX], as a compile-time constant
template <int MAX, typename F> inline void with_constant(int n, const F & f) {
    if constexpr (MAX > 1) {
        if (n < MAX) {
            return with_constant<MAX - 1>(n, f);
        }
    }
    f(std::integral_constant<int, MAX>());
}

int64_t div_up(int64_t a, int64_t b) { return (a + b - 1)/b; }

bool is_loadable(ggml_type type) { return type == GGML_TYPE_F16 || type == GGML_TYPE_Q8_0 || type == GGML_TYPE_F32; }

// calls f with a null pointer to the element type of a loadable row
template <typename F> inline void with_type(ggml_type type, const F & f) {
    switch (type) {
        case GGML_TYPE_F16:  f((const ggml_fp16_t *) nullptr); break;
        case GGML_TYPE_Q8_0: f((const block_q8_0  *) nullptr); break;
        default:             f((const float       *) nullptr); break;
    }
}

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

// the columns of one step that some query of the job can see
struct fattn_window {
    int     n = 0;
    int64_t start = 0;
    int32_t cell[WINDOW];   // row of K and V; the last one is repeated up to WINDOW
    int     n_biased = 0;
    struct { uint8_t index, col; } biased[WINDOW]; // where the mask is not 0 for all queries
};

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

// a block of queries and heads against a range of columns
class fattn_job {
public:
    fattn_job(const fattn_op & op, int64_t index, float * scratch, float * partials) : op(op), DK(op.DK), DV(op.DV), partials(partials) {
        const auto next_digit = [&](int64_t base) { const int64_t digit = index % base; index /= base; return digit; };

        split     = next_digit(op.n_splits);
        query0    = next_digit(op.n_query_blocks)*op.block_queries;
        head0     = next_digit(op.n_head_blocks)*op.block_heads;
        slice     = index;
        n_queries = std::min(op.block_queries, op.n_queries - query0);

        const int64_t n_windows = div_up(op.n_cols, WINDOW);
        col     = n_windows*split/op.n_splits*WINDOW;
        col_end = std::min(n_windows*(split + 1)/op.n_splits*WINDOW, op.n_cols);

        converted = scratch;
        scores    = converted + WINDOW*std::max(DK, DV);
        state     = scores + WINDOW*(op.narrow ? op.block_heads*n_queries : WIDE_TILE);

        for (int i = 0; op.mask && i < n_queries; ++i) {
            mask_row[i] = (const ggml_fp16_t *) ((const char *) op.mask->data + token(i)*op.mask->nb[1] + slice % op.mask->ne[3]*op.mask->nb[3]);
        }
        scan(upcoming);
    }

    void run_narrow() {
        const int stride = DV + 2;

        float * qs    = state;
        float * parts = qs + op.block_heads*n_queries*DK;
        for (int64_t i = 0; i < op.block_heads*n_queries; ++i) {
            copy_query(qs + i*DK, 1, head0 + i/n_queries, i % n_queries);
            std::fill_n(parts + i*stride, stride, 0.0f);
            parts[i*stride] = NO_MAX;
        }

        while (advance()) {
            narrow_pass(op.k, op.v, window, [&](auto * type, auto R, int query, int cell, const char * const * k, paced_prefetch & prefetch) {
                using T = std::decay_t<decltype(*type)>;
                prefetch = narrow_kq<T, decltype(R)::value>(scores + query*WINDOW + cell, qs + query*DK, k, DK, prefetch);
            });
            for (int i = 0; i < op.block_heads*n_queries; ++i) {
                float * s = scores + i*WINDOW;
                op.apply_softcap(s, window.n);
                add_mask(s, 1, i % n_queries, op.slope(q_head(head0 + i/n_queries, i % n_queries)));
                std::fill(s + window.n, s + WINDOW, -INFINITY);
                narrow_softmax(s, parts + i*stride, DV);
            }
            narrow_pass(op.v, op.k, upcoming, [&](auto * type, auto R, int query, int cell, const char * const * v, paced_prefetch & prefetch) {
                using T = std::decay_t<decltype(*type)>;
                float * y = parts + query*stride + 2, * p = scores + query*WINDOW + cell;
                int d = 0;
                for (; d + 4*LANES <= DV; d += 4*LANES) {
                    prefetch = narrow_pv<T, decltype(R)::value, 4>(y, stride, p, v, d, prefetch);
                }
                for (; d < DV; d += LANES) {
                    prefetch = narrow_pv<T, decltype(R)::value, 1>(y, stride, p, v, d, prefetch);
                }
            });
        }

        for (int64_t i = 0; i < op.block_heads*n_queries; ++i) {
            emit(head0 + i/n_queries, i % n_queries, parts + i*stride);
        }
    }

    void run_wide() {
        const int ld = GGML_PAD(n_queries, LANES);

        float * qs     = state;        // [DK][ld]
        float * max    = qs  + DK*ld;  // with the next two, the partial results transposed
        float * sum    = max + ld;
        float * values = sum + ld;     // [DV][ld]
        std::fill_n(qs, (DK + DV + 2)*ld, 0.0f);
        std::fill_n(max, ld, NO_MAX);

        float slope[WIDE_TILE];
        for (int i = 0; i < n_queries; ++i) {
            copy_query(qs + i, ld, head0, i);
            slope[i] = op.slope(q_head(head0, i));
        }

        while (advance()) {
            const int n = window.n;

            convert_window(op.k, GGML_PAD(n, GEMM_ROWS));
            gemm(scores, nullptr, DK, 1, qs, ld, n, DK);
            op.apply_softcap(scores, n*ld);
            for (int i = 0; window.n_biased > 0 && i < n_queries; ++i) {
                add_mask(scores + i, ld, i, slope[i]);
            }

            float keep[WIDE_TILE];
            for (int i = 0; i < ld; i += LANES) {
                wide_softmax(scores + i, ld, n, max + i, sum + i, keep + i);
            }

            convert_window(op.v, n);
            gemm(values, keep, 1, DV, scores, ld, DV, n);
        }

        for (int i = 0; i < n_queries; ++i) {
            for (int d = 0; d < DV + 2; ++d) {
                converted[d] = max[d*ld + i];
            }
            emit(head0, i, converted);
        }
    }

private:
    // Calls f for each step of cells, each head and each tile of queries. The pass after this one will read `then`, at `then_window`.
    template <typename F> void narrow_pass(const ggml_tensor * t, const ggml_tensor * then, const fattn_window & then_window, const F & f) const {
        const int  n_heads  = op.block_heads, D = t->ne[0];
        const int  n_tiles  = div_up(n_queries, REG_TILE), tile = div_up(n_queries, n_tiles);
        const bool in_place = is_loadable(t->type);
        const char * base   = first_row(t);

        with_type(t->type, [&](auto * element) {
            for (int cell = 0; cell < window.n; cell += NARROW_STEP) {
                const bool          is_last    = cell + NARROW_STEP >= window.n;
                const ggml_tensor * next       = is_last ? then : t;
                const int32_t *     next_cells = is_last ? then_window.cell : window.cell + cell + NARROW_STEP;
                const char *        next_base  = is_last ? first_row(then) : base;
                const size_t        pace       = n_heads < t->ne[2] ? 0 : div_up(4*LANES*next->nb[2], D*n_tiles*paced_prefetch::LINES);

                // each head prefetches its share of the next step
                for (int h = 0, next_cell = 0, next_head = 0; h < n_heads; ++h, next_head += NARROW_STEP) {
                    for (; next_head >= n_heads; next_head -= n_heads) {
                        ++next_cell;
                    }
                    paced_prefetch prefetch = { next_base + next_cells[next_cell]*next->nb[1] + next_head*next->nb[2], pace };

                    const char * rows[NARROW_STEP];
                    for (int i = 0; i < NARROW_STEP; ++i) {
                        rows[i] = base + window.cell[cell + i]*t->nb[1] + h*t->nb[2];
                    }
                    for (int i = 0; !in_place && i < NARROW_STEP; ++i) {
                        ggml_get_type_traits(t->type)->to_float(rows[i], converted + i*D, D);
                        rows[i] = (const char *) (converted + i*D);
                    }
                    for (int i = 0; i < n_queries; i += tile) {
                        with_constant<REG_TILE>(std::min(tile, n_queries - i), [&](auto R) { f(element, R, h*n_queries + i, cell, rows, prefetch); });
                    }
                }
            }
        });
    }

    // wide_gemm over all the lanes, with the converted rows as a
    void gemm(float * c, const float * keep, int a_i, int a_l, const float * b, int ld, int m, int n) const {
        for (int i = 0; i < ld; i += REG_TILE*LANES) {
            with_constant<REG_TILE>((ld - i)/LANES, [&](auto W) {
                wide_gemm<decltype(W)::value>(c + i, keep ? keep + i : nullptr, converted, a_i, a_l, b + i, ld, m, n);
            });
        }
    }

    // one window is scanned ahead, to know what to prefetch
    bool advance() {
        window = upcoming;
        scan(upcoming);
        return window.n > 0;
    }

    void scan(fattn_window & w) {
        const ggml_fp16_t MASKED = 0xfc00; // -inf

        const int32_t * cells = op.kv_rows ? (const int32_t *) ((const char *) op.kv_rows->data + slice*op.kv_rows->nb[1]) : nullptr;

        int n = 0, n_biased = 0;
        for (; n == 0 && col < col_end; col += WINDOW) {
            const int width = std::min<int64_t>(WINDOW, col_end - col);

            ggml_fp16_t visible[WINDOW], biased[WINDOW] = {};
            std::fill_n(visible, WINDOW, op.mask ? 0 : 1);
            for (int i = 0; op.mask && i < n_queries; ++i) {
                if (i > 0 && mask_row[i] == mask_row[i - 1]) {
                    continue;
                }
                const ggml_fp16_t * m = mask_row[i] + col;
                for (int c = 0; c < width; ++c) {
                    visible[c] |= m[c] ^ MASKED;
                    biased[c]  |= m[c];
                }
            }

            w.start = col;
            for (int c = 0; c < width; ++c) {
                const int32_t cell = cells ? cells[col + c] : col + c;
                if (visible[c] && cell >= 0) {
                    if (biased[c]) {
                        w.biased[n_biased++] = { (uint8_t) n, (uint8_t) c };
                    }
                    w.cell[n++] = cell;
                }
            }
        }
        w.n        = n;
        w.n_biased = n_biased;
        std::fill(w.cell + n, w.cell + WINDOW, n > 0 ? w.cell[n - 1] : 0);
    }

    const char * first_row(const ggml_tensor * t) const {
        return (const char *) t->data + head0*t->nb[2] + slice/(op.q->ne[3]/t->ne[3])*t->nb[3];
    }

    // n rows to F32, while those of the next window are prefetched
    void convert_window(const ggml_tensor * t, int n) const {
        const ggml_to_float_t to_float = is_loadable(t->type) ? nullptr : ggml_get_type_traits(t->type)->to_float;

        const char * base     = first_row(t);
        const int    D        = t->ne[0];
        const size_t row_size = ggml_row_size(t->type, D), stride = t->nb[1];

        with_type(t->type, [&](auto * element) {
            float * y = converted;
            for (int i = 0; i < n; ++i, y += D) {
                const char * row = base + window.cell[i]*stride;
                for (size_t b = 0; b < row_size; b += 64) {
                    prefetch_line(base + upcoming.cell[i]*stride + b);
                }
                if (to_float) {
                    to_float(row, y, D);
                    continue;
                }
                for (int d = 0; d < D; d += LANES) {
                    GGML_F32_VEC_STORE(y + d, load_row<std::decay_t<decltype(*element)>>(row, d));
                }
            }
        });
    }

    void add_mask(float * s, int stride, int query, float slope) const {
        for (int i = 0; i < window.n_biased; ++i) {
            s[window.biased[i].index*stride] += slope*GGML_CPU_FP16_TO_FP32(mask_row[query][window.start + window.biased[i].col]);
        }
    }

    void copy_query(float * y, int stride, int64_t head, int query) const {
        const float * x = (const float *) ((const char *) op.q->data + token(query)*op.q->nb[1] + q_head(head, query)*op.q->nb[2] + slice*op.q->nb[3]);
        for (int d = 0; d < DK; ++d) {
            y[d*stride] = x[d]*op.scale;
        }
    }

    void emit(int64_t head, int query, const float * part) const {
        const int64_t row = (slice*op.dst->ne[2] + token(query))*op.dst->ne[1] + q_head(head, query);
        if (op.n_splits == 1) {
            op.finish(row, part, 1);
        } else {
            std::copy_n(part, DV + 2, partials + (row*op.n_splits + split)*(DV + 2));
        }
    }

    int64_t token(int query)                const { return (query0 + query)/op.n_group; }
    int64_t q_head(int64_t head, int query) const { return head*op.n_group + (query0 + query) % op.n_group; }

    const fattn_op & op;
    const int DK, DV;

    int64_t slice, head0, query0, split;
    int     n_queries;
    int64_t col, col_end; // not scanned yet

    float * scores, * converted, * state, * partials;

    const ggml_fp16_t * mask_row[WIDE_TILE];

    fattn_window window, upcoming;
};

} // namespace

size_t kb_fattn_grouped_work_size(const ggml_tensor * dst, int n_threads) {
    if (!fattn_op::supports(dst)) {
        return 0;
    }
    const fattn_op op(dst, n_threads);
    return sizeof(float)*(n_threads*op.scratch_size() + op.partials_size()) + CACHE_LINE_SIZE;
}

bool kb_fattn_grouped_compute(const ggml_compute_params * params, ggml_tensor * dst) {
    if (params->use_ref || !fattn_op::supports(dst)) {
        return false;
    }
    const int ith = params->ith;
    const int nth = params->nth;

    const fattn_op op(dst, nth);

    float * work     = (float *) GGML_PAD((uintptr_t) params->wdata, CACHE_LINE_SIZE);
    float * partials = work + nth*op.scratch_size();

    if (ith == 0) {
        ggml_threadpool_chunk_set(params->threadpool, nth);
    }
    ggml_barrier(params->threadpool);

    for (int64_t i = ith; i < op.n_jobs(); i = ggml_threadpool_chunk_add(params->threadpool, 1)) {
        fattn_job job(op, i, work + ith*op.scratch_size(), partials);
        if (op.narrow) {
            job.run_narrow();
        } else {
            job.run_wide();
        }
    }

    if (op.n_splits > 1) {
        ggml_barrier(params->threadpool);

        const int64_t n_rows = ggml_nrows(dst);
        for (int64_t row = n_rows*ith/nth; row < n_rows*(ith + 1)/nth; ++row) {
            op.finish(row, partials + row*op.n_splits*(op.DV + 2), op.n_splits);
        }
    }
    return true;
}

#else

size_t kb_fattn_grouped_work_size(const ggml_tensor *, int) { return 0; }

bool kb_fattn_grouped_compute(const ggml_compute_params *, ggml_tensor *) { return false; }

#endif
