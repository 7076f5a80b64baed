// A context and its sequences. Only one thread at a time may use it.
//
// A sequence holds tokens at positions 0 to n_past, and the shim records which. Runs of cached
// text may wait beyond n_past; each joins the sequence as soon as the gap before it is decoded.
#pragma once

#include "align.h"
#include "model.h"

KB_BEGIN

typedef struct kb_context kb_context;

typedef struct {
    int32_t cells;
    int32_t sequences;
    int32_t batch_size;
    int32_t max_outputs;
    int32_t threads;
    int32_t batch_threads;    // 0: as many as `threads`
    const char * kv_type;
    int32_t flash_attention;  // 1, 0, or -1 for wherever the device has it
    bool reduced_window;
    bool offload_kv;          // keep the KV cache beside the layers, not in main memory
    float rope_base;
    float rope_scale;
} kb_context_options;

typedef struct {
    int32_t threads;
    int32_t max_span;        // no span may cross a multiple of this
    bool can_shift;
    bool needs_checkpoints;  // part of the memory is one state, which cannot be rewound
    const char * state_format;
} kb_context_info;

kb_status kb_context_open(const kb_model * model, const kb_context_options * options,
                          kb_context ** context, kb_context_info * info);
void kb_context_close(kb_context * context);

typedef struct {
    int32_t sequence;
    const int32_t * tokens;
    int32_t count;
    int32_t outputs;  // how many of the last tokens give logits
} kb_feed;

// Decodes one batch, with at most one feed for a sequence. A failure empties the sequences in it.
// `logits` receives a row for each output, in order; they hold until the next call.
kb_status kb_context_decode(kb_context * context, const kb_feed * feeds, int32_t count,
                            const float ** logits);

typedef struct {
    const int32_t * tokens;  // they hold until the sequence changes
    int32_t n_past;
    bool shift_pending;      // no span can be saved until the next decode
} kb_sequence_record;

kb_status kb_sequence_describe(kb_context * context, int32_t sequence, kb_sequence_record * record);

// Keeps the first `keep` tokens, moves later runs to wait at their targets, and drops the rest.
// With needs_checkpoints, a sequence that this cuts short needs one before it decodes again.
kb_status kb_sequence_rearrange(kb_context * context, int32_t sequence, int32_t keep,
                                const kb_run * moves, int32_t count);

kb_status kb_sequence_save_span(kb_context * context, int32_t sequence, int32_t start, int32_t stop,
                                kb_bytes ** state);

typedef struct {
    const char * state;
    size_t state_size;
    const int32_t * tokens;
    int32_t count;
    int32_t position;  // where it stood when it was saved
} kb_span;

// Adds one run of a span, counted from the span's start. Needs free cells for the whole span.
kb_status kb_sequence_restore_span(kb_context * context, int32_t sequence, const kb_span * span,
                                   kb_run run);

// The part of the memory that spans leave out, as it is at n_past.
kb_status kb_sequence_save_checkpoint(kb_context * context, int32_t sequence, kb_bytes ** state);
kb_status kb_sequence_restore_checkpoint(kb_context * context, int32_t sequence, const char * state,
                                         size_t size);

KB_END
