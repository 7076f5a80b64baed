// Flash attention that reads each K/V cell once for all the queries that share its head.
//
// The queries of a K/V head are its GQA heads times the tokens of the batch; their number chooses the kernel.
// When there are too few blocks of queries for the threads, the cells are split among them too.

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 12
// false alarms from _mm512_undefined_ps() in this version's own headers
#    pragma GCC diagnostic ignored "-Wuninitialized"
#    pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "kernels.h"

#include "ggml-cpu.h"
#include "vec.h"

#if defined(__AVX512F__) && defined(__AVX512DQ__)
#    define FATTN_AVX512
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__) && !defined(__AVX512F__)
#    define FATTN_AVX2
#elif defined(GGML_SIMD) && defined(__ARM_NEON) && defined(__aarch64__) && !defined(__ARM_FEATURE_SVE)
#    define FATTN_NEON
#endif

#if defined(FATTN_AVX512) || defined(FATTN_AVX2) || defined(FATTN_NEON)

#include "fattn-narrow.h"
#include "fattn-wide.h"

namespace {

// calls f with n, which is in [1, MAX], as a compile-time constant
template <int MAX, typename F> inline void with_constant(int n, const F & f) {
    if constexpr (MAX > 1) {
        if (n < MAX) {
            return with_constant<MAX - 1>(n, f);
        }
    }
    f(std::integral_constant<int, MAX>());
}

// the columns of one step that some query of the job can see
struct fattn_window {
    int     n = 0;
    int64_t start = 0;
    int32_t cell[WINDOW];   // row of K and V; the last one is repeated up to WINDOW
    int     n_biased = 0;
    struct { uint8_t index, col; } biased[WINDOW]; // where the mask is not 0 for all queries
};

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
