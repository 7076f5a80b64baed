// A model's own multi-token prediction (MTP) heads, driven by llama.cpp's common_speculative.
//
// A head has a KV cache of its own, made from the hidden states of the main model. Reused text has
// none, so a head knows only what its sequence has decoded lately, numbered without the gaps.
#pragma once

#include "context.h"
#include "threadpools.h"

#include <speculative.h>

namespace kb {

class MtpHeads {
  public:
    MtpHeads(llama_model * model, llama_context * main, const kb_context_options & options, const Threadpools & threads);

    // After the main context has decoded `feeds`, each from its entry of `starts` on. The heads skip
    // a batch of lone tokens for which no drafts were asked, and so cost nothing while they rest.
    void follow(const kb_feed * feeds, const std::vector<llama_pos> & starts);

    // Empty if the heads have not followed the sequence up to `n_past`.
    llama_tokens draft(llama_seq_id sequence, llama_token last, llama_pos n_past, int32_t most);

    // Of the drafts in the last batch, those from `keep` on were wrong.
    void reject(llama_seq_id sequence, llama_pos keep);

    void rewind(llama_seq_id sequence, llama_pos keep);

    void set_threads(int32_t threads, int32_t batch_threads) { llama_set_n_threads(context.get(), threads, batch_threads); }

  private:
    struct Followed {
        std::vector<llama_pos> positions; // in the main context, of each of the head's cells
        llama_pos hidden_at = -1;         // the position whose hidden state is at hand
        llama_pos drafts_at = -1;         // where its drafts begin, until they are judged
        bool was_asked = false;
    };

    llama_context_ptr context;
    common_speculative_ptr speculative;
    common_batch batch; // describes the main context's, and is never decoded
    std::vector<Followed> sequences;
};

} // namespace kb
