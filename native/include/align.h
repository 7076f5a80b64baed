// Finding the text that two token sequences share, wherever it stands in each.
#pragma once

#include "base.h"

KB_BEGIN

typedef struct {
    int32_t source;
    int32_t target;
    int32_t length;
} kb_run;

// Gives kb_runs in target order: the common prefix, however short, then runs of `min_length` or
// more in any source order. No two overlap on either side. A negative token matches nothing.
kb_status kb_align(const int32_t * source, int32_t source_length, const int32_t * target,
                   int32_t target_length, int32_t min_length, kb_bytes ** runs);

int32_t kb_common_prefix(const int32_t * first, const int32_t * second, int32_t length);

KB_END
