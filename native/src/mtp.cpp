#include "mtp.h"

#include "params.h"

#include <algorithm>
#include <utility>

namespace {

constexpr float SURE_ENOUGH = 0.5f; // a head stops at a token that it finds less likely

} // namespace

kb::MtpHeads::MtpHeads(llama_model * model, llama_context * main, const kb_context_options & options,
                       const Threadpools & threads)
    : sequences(options.sequences) {
    llama_context_params params = mtp_params(ContextParams(options, options.sequences).params);
    params.ctx_other = main;
    context.reset(llama_init_from_model(model, params));
    if (!context) {
        throw std::runtime_error("its multi-token heads cannot run: " + logged_errors());
    }
    threads.attach(context.get());

    common_params_speculative wanted;
    wanted.types = {COMMON_SPECULATIVE_TYPE_DRAFT_MTP};
    wanted.draft.ctx_tgt = main;
    wanted.draft.ctx_dft = context.get();
    wanted.draft.n_max = options.mtp_drafts;
    wanted.draft.p_min = SURE_ENOUGH;
    speculative.reset(common_speculative_init(wanted, options.sequences));
    batch = common_batch(main);
}

void kb::MtpHeads::follow(const kb_feed * feeds, const std::vector<llama_pos> & starts) {
    const auto is_wanted = [&](const kb_feed & feed) { return feed.count > 1 || sequences[feed.sequence].was_asked; };
    if (std::none_of(feeds, feeds + starts.size(), is_wanted)) {
        return;
    }
    batch.clear();
    for (size_t index = 0; index < starts.size(); ++index) {
        const kb_feed & feed = feeds[index];
        Followed & followed = sequences[feed.sequence];
        for (int32_t at = 0; at < feed.count; ++at) {
            const bool is_output = feed.count - at <= feed.outputs;
            batch.add(feed.tokens[at], llama_pos(followed.positions.size()), feed.sequence, is_output);
            followed.positions.push_back(followed.hidden_at = starts[index] + at);
        }
        followed.was_asked = false;
    }
    if (!common_speculative_process(speculative.get(), batch)) {
        std::for_each(feeds, feeds + starts.size(), [&](auto & feed) { rewind(feed.sequence, 0); });
        throw std::runtime_error("the multi-token heads failed. Leave out --usemtp. " + logged_errors());
    }
}

llama_tokens kb::MtpHeads::draft(llama_seq_id sequence, llama_token last, llama_pos n_past, int32_t most) {
    Followed & followed = sequences.at(sequence);
    followed.was_asked = true;
    llama_tokens drafts;
    if (n_past > 0 && followed.hidden_at == n_past - 1) {
        const llama_tokens no_prompt; // only n-gram drafting reads it
        auto & wanted = common_speculative_get_draft_params(speculative.get(), sequence);
        wanted.drafting = true;
        wanted.n_max = most;
        wanted.pos0 = llama_pos(followed.positions.size());
        wanted.id_last = last;
        wanted.prompt = &no_prompt;
        wanted.result = &drafts;
        common_speculative_draft(speculative.get());
        rewind(sequence, n_past); // those cells come from guessed hidden states
    }
    followed.drafts_at = drafts.empty() ? -1 : n_past + 1;
    return drafts;
}

void kb::MtpHeads::reject(llama_seq_id sequence, llama_pos keep) {
    Followed & followed = sequences.at(sequence);
    const llama_pos drafts_at = std::exchange(followed.drafts_at, -1);
    rewind(sequence, keep);
    if (drafts_at >= 0 && keep >= drafts_at) {
        common_speculative_accept(speculative.get(), sequence, uint16_t(keep - drafts_at));
        followed.hidden_at = keep - 1;
    }
}

void kb::MtpHeads::rewind(llama_seq_id sequence, llama_pos keep) {
    Followed & followed = sequences.at(sequence);
    auto & positions = followed.positions;
    positions.erase(std::lower_bound(positions.begin(), positions.end(), keep), positions.end());
    llama_memory_seq_rm(llama_get_memory(context.get()), sequence, llama_pos(positions.size()), -1);
    if (followed.hidden_at >= keep) {
        followed.hidden_at = -1;
    }
}
