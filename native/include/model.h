// A model's weights and vocabulary. All but closing is safe from any thread.
#pragma once

#include "base.h"

KB_BEGIN

typedef struct kb_model kb_model;

typedef struct {
    bool mmap;
    bool mlock;
    bool vocabulary_only;
    bool repack;                         // copy weights into the CPU's fastest layout
    bool mtp;                            // load its multi-token heads, if it has any
    const char * overrides;              // key=type:value, one on each line
    bool (*on_progress)(float, void *);  // may be NULL; false cancels the load

    const char * devices;        // a name on each line; none: the CPU alone
    int32_t gpu_layers;          // negative: all
    const float * tensor_split;  // a share for each device; all 0: by their free memory
    const char * tensor_places;  // pattern=device, one on each line
} kb_model_options;

typedef struct {
    int32_t vocab_size;
    int32_t trained_context;
    bool generates;
    bool adds_bos;
    int32_t bos;  // this and the following are -1 where the model has none
    int32_t infill_prefix;
    int32_t infill_suffix;
    int32_t infill_middle;
    int32_t infill_separator;
} kb_model_info;

kb_status kb_model_open(const char * path, const kb_model_options * options, kb_model ** model);
void kb_model_close(kb_model * model);

// Applies to the contexts that are opened afterwards.
kb_status kb_model_add_lora(kb_model * model, const char * path, float strength);

kb_status kb_model_describe(const kb_model * model, kb_model_info * info);

// Keys and values in turn, each ending in NUL.
kb_status kb_model_metadata(const kb_model * model, kb_bytes ** entries);

typedef enum { KB_TOKEN_CONTROL = 1, KB_TOKEN_END = 2 } kb_token_flag;

// Every token's text, joined. `ends` and `flags` each receive vocab_size entries.
kb_status kb_model_vocabulary(const kb_model * model, kb_bytes ** pieces, uint32_t * ends,
                              uint8_t * flags);

// Gives int32 ids, with no BOS or EOS added.
kb_status kb_tokenize(const kb_model * model, const char * text, size_t length, bool parse_special,
                      kb_bytes ** tokens);
// The same from llama.cpp alone, never in parts: what tests compare with.
kb_status kb_tokenize_plainly(const kb_model * model, const char * text, size_t length,
                              bool parse_special, kb_bytes ** tokens);

KB_END
