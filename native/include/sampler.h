// Picks one reply's tokens. A sampler is for one thread at a time, and must not outlive its model.
#pragma once

#include "model.h"

KB_BEGIN

typedef struct kb_sampler kb_sampler;

typedef struct {
    const int32_t * items;
    size_t count;
} kb_id_list;

typedef struct {
    const char * const * items;  // each ends in NUL
    size_t count;
} kb_text_list;

// Named as in SamplerSettings, and already checked: every number is finite.
typedef struct {
    uint32_t seed;
    kb_id_list order;
    float temperature, dynatemp_range, dynatemp_exponent, smoothing_factor, smoothing_curve;
    int32_t top_k;
    float top_a, top_p, min_p, tail_free, typical, top_n_sigma;
    float repetition_penalty, penalty_slope, presence_penalty, frequency_penalty;
    int32_t penalty_range;
    float dry_multiplier, dry_base;
    int32_t dry_allowed_length, dry_range;
    kb_text_list dry_breakers;
    float xtc_threshold, xtc_probability;
    int32_t mirostat;
    float mirostat_tau, mirostat_eta, adaptive_target, adaptive_decay;
    kb_id_list biased_tokens;
    const float * biases;  // one for each biased token
    kb_id_list banned_tokens;
    float guidance_scale;
    int32_t logprobs;  // -1: none
    bool raw_logprobs;
} kb_sampler_settings;

typedef struct {
    int32_t id;
    float logprob;
} kb_candidate;

typedef struct {
    kb_candidate chosen;
    const kb_candidate * top;  // valid until the next call
    size_t top_count;
} kb_sampled;

kb_status kb_sampler_open(const kb_model * model, const kb_sampler_settings * settings,
                          kb_sampler ** sampler);
void kb_sampler_close(kb_sampler * sampler);

// These three come before the first token.
kb_status kb_sampler_set_grammar(kb_sampler * sampler, const char * gbnf, size_t length,
                                 kb_text_list trigger_patterns, kb_id_list trigger_tokens,
                                 kb_id_list prefill);
kb_status kb_sampler_set_thinking_budget(kb_sampler * sampler, int32_t tokens,
                                         const char * start_tag, kb_text_list end_tags,
                                         kb_id_list prefill);
kb_status kb_sampler_resume_grammar(kb_sampler * sampler, const kb_sampler * earlier);

kb_status kb_sampler_start(kb_sampler * sampler, kb_id_list prompt);

// Picks a token and accepts it. `guide_logits` may be NULL.
kb_status kb_sampler_sample(kb_sampler * sampler, const float * logits, const float * guide_logits,
                            kb_id_list banned, kb_sampled * sampled);
kb_status kb_sampler_rewind(kb_sampler * sampler, size_t count);

// The schema must have passed check_schema, in koboldish/llama/schema_limits.py.
kb_status kb_schema_to_grammar(const char * schema, size_t length, kb_bytes ** gbnf);

KB_END
