// Speculative decoding: drafting the next tokens, so that the model can check several in one batch.
#pragma once

#include "context.h"

KB_BEGIN

// What followed the last time that the sequence, with `last` added, ended in the same `ngram`
// tokens. `drafts` has room for `*count` tokens, which is at least `ngram`.
kb_status kb_sequence_ngram_draft(kb_context * context, int32_t sequence, int32_t last, int32_t ngram,
                            int32_t * drafts, int32_t * count);

// What the model's multi-token heads expect after the sequence and `last`: `*count` tokens at most.
// Heads that have rested give nothing the first time.
kb_status kb_sequence_mtp_draft(kb_context * context, int32_t sequence, int32_t last, int32_t * drafts, int32_t * count);

// Takes back the last `count` tokens of the last batch.
kb_status kb_sequence_drop_drafts(kb_context * context, int32_t sequence, int32_t count);

kb_status kb_model_check_draft(const kb_model * model, const kb_model * draft);

KB_END
