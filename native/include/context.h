// A context and its sequences. Only one thread at a time may use it.
//
// A sequence holds tokens at positions 0 to n_past, and the shim records which. Runs of cached
// text may wait beyond n_past; each joins the sequence as soon as the gap before it is decoded.
//
// Some layers remember only recent text, in a sliding window or a recurrent state. The caller
// provides that memory for the place that is decoded next: see kb_part.
#pragma once

#include "align.h"
#include "model.h"

KB_BEGIN

typedef struct kb_context kb_context;

typedef struct {
    int32_t cells;
    int32_t sequences;
    int32_t batch_size;
    int32_t picture_cells;    // the most that one feed of a picture may need at once
    int32_t max_outputs;
    int32_t threads;
    int32_t batch_threads;    // 0: as many as `threads`
    const char * kv_type;
    int32_t flash_attention;  // 1, 0, or -1 for wherever the device has it
    int32_t reduced_window;   // 1, 0, or -1 for wherever that still lets the memory shift
    bool offload_kv;          // keep the KV cache beside the layers, not in main memory
    float rope_base;
    float rope_scale;
    int32_t mtp_drafts;       // the most that the model's multi-token heads draft; 0 unless it has them
} kb_context_options;

typedef struct {
    int32_t threads;
    int32_t max_span;        // no span may cross a multiple of this
    size_t cell_bytes;       // roughly
    bool is_patched;         // llama.cpp has native/patches/llama, without which nothing shifts
    bool can_shift;
    bool needs_checkpoints;  // part of the memory is one state, which cannot be rewound
    bool can_drop_drafts;    // those of mtp_drafts, in spite of such a state
    int32_t window;          // how far back a reduced window sees, the token itself included; or 0
    int32_t window_cells;    // for all sequences' windows together
    const char * state_format;
} kb_context_info;

// It runs on the threads of `companion`, which has the same counts of them. That may be NULL.
kb_status kb_context_open(const kb_model * model, const kb_context_options * options, const kb_context * companion,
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

// Tokens from this one on are in no vocabulary. Each stands for one position of a picture.
enum { KB_FIRST_PICTURE_TOKEN = 0x10000000 };

typedef struct {
    kb_feed feed;            // positions of one chunk. It has no outputs
    int32_t offset;          // of the first of them in the chunk
    const char * embedding;  // of the whole chunk, from kb_picture_encode
    size_t size;
    bool is_causal;
} kb_picture_feed;

// Decodes the chunk's cells at those positions. With M-RoPE, one position may have many or none.
kb_status kb_context_decode_picture(kb_context * context, const kb_picture_feed * picture);

// No more than it was opened with.
void kb_context_set_threads(kb_context * context, int32_t threads, int32_t batch_threads);

// Rotates the keys that have moved. Decoding and saving do so themselves, if need be.
kb_status kb_context_apply_shifts(kb_context * context);

typedef struct {
    const int32_t * tokens;  // they hold until the sequence changes
    int32_t n_past;
    bool lacks_checkpoint;   // it was cut short or a run joined it, so its state is out of date
} kb_sequence_record;

kb_status kb_sequence_describe(kb_context * context, int32_t sequence, kb_sequence_record * record);

// Keeps the first `keep` tokens, moves later runs to wait at their targets, and drops the rest.
kb_status kb_sequence_rearrange(kb_context * context, int32_t sequence, int32_t keep,
                                const kb_run * moves, int32_t count);

typedef enum {
    KB_PART_CELLS,       // all but the other two
    KB_PART_WINDOW,      // the cells of a reduced window, which move with the others while they are there
    KB_PART_CHECKPOINT,  // the state at n_past
} kb_part;

// Copies one part of positions `start` to `stop`. Without a `state`, it only sets `size`.
kb_status kb_sequence_save(kb_context * context, int32_t sequence, kb_part part, int32_t start, int32_t stop,
                           char * state, size_t * size);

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

// The same for a window's cells, of tokens that the sequence has.
kb_status kb_sequence_restore_window(kb_context * context, int32_t sequence, const kb_span * span,
                                     kb_run run);
// The positions that have window cells, as int32 pairs of start and stop.
kb_status kb_sequence_window(kb_context * context, int32_t sequence, kb_bytes ** ranges);
kb_status kb_sequence_drop_window(kb_context * context, int32_t sequence, int32_t start, int32_t stop);

// Where the memory can shift, a checkpoint may come from any position, and an empty one is the
// state of having read nothing.
kb_status kb_sequence_restore_checkpoint(kb_context * context, int32_t sequence, const char * state,
                                         size_t size);
// Takes the state that is out of date as the one at n_past.
kb_status kb_sequence_carry_state(kb_context * context, int32_t sequence);

typedef struct {
    kb_feed feed;            // into an empty sequence, which is empty again afterwards
    const int32_t * shifts;  // of the tokens before the outputs, in turn. 0: decode the outputs there
    int32_t shift_count;
    int32_t unmoved;         // how many tokens at the start stay where they are
} kb_shift_probe;

// `logits` receives the outputs' rows, once for each 0 in `shifts`.
kb_status kb_context_probe_shifts(kb_context * context, const kb_shift_probe * probe, kb_bytes ** logits);

KB_END
