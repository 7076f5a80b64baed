#include "word_cache.h"

#include <common.h>

namespace {

using Tokens = kb::WordCache::Tokens;

constexpr size_t MAX_WORDS = 1 << 15;
constexpr size_t MAX_WORD_BYTES = 40;

bool is_visible_ascii(unsigned char byte) { return byte > ' ' && byte < 0x7F; }
bool is_ascii_letter(unsigned char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }

// Fills the empty entries of `tokens`, with one call to llama.cpp: each call is costly in itself.
// False if the tokens do not spell the words, as with a vocabulary that normalizes text.
bool tokenize_missing(const llama_vocab * vocab, const std::vector<std::string_view> & words,
                      std::vector<Tokens> & tokens, bool parse_special) {
    std::unordered_map<std::string_view, size_t> first_place;
    std::string joined;
    for (size_t at = 0; at < words.size(); ++at) {
        if (tokens[at].empty() && first_place.emplace(words[at], at).second) {
            joined += words[at];
        }
    }
    const Tokens all = common_tokenize(vocab, joined, false, parse_special);
    auto next = all.begin();
    for (size_t at = 0; at < words.size(); ++at) {
        if (!tokens[at].empty()) {
            continue;
        }
        if (const size_t first = first_place.at(words[at]); first < at) {
            tokens[at] = tokens[first];
            continue;
        }
        std::string spelled;
        for (; spelled.size() < words[at].size() && next != all.end(); ++next) {
            spelled += common_token_to_piece(vocab, *next, true);
            tokens[at].push_back(*next);
        }
        if (spelled != words[at]) {
            return false;
        }
    }
    return next == all.end();
}

} // namespace

Tokens kb::WordCache::tokenize(const llama_vocab * vocab, std::string_view text, bool parse_special) {
    std::call_once(studied, [&] { find_binding_bytes(vocab); });
    const auto words = split(text);
    auto & remembered = known[parse_special];
    std::vector<Tokens> tokens(words.size());

    // A text's two ends may be treated specially, so they are always left to llama.cpp.
    std::vector<size_t> new_words;
    std::unique_lock lock(mutex);
    for (size_t at = 1; at + 1 < words.size(); ++at) {
        if (const auto found = remembered.find(std::string(words[at])); found != remembered.end()) {
            tokens[at] = found->second;
        } else if (words[at].size() <= MAX_WORD_BYTES) {
            new_words.push_back(at);
        }
    }
    lock.unlock();
    if (words.size() < 3 || !tokenize_missing(vocab, words, tokens, parse_special)) {
        return common_tokenize(vocab, std::string(text), false, parse_special);
    }

    lock.lock();
    for (size_t at : new_words) {
        if (remembered.size() >= MAX_WORDS) {
            remembered.clear();
        }
        remembered.try_emplace(std::string(words[at]), tokens[at]);
    }
    lock.unlock();

    Tokens whole;
    for (const Tokens & word : tokens) {
        whole.insert(whole.end(), word.begin(), word.end());
    }
    return whole;
}

void kb::WordCache::find_binding_bytes(const llama_vocab * vocab) {
    for (llama_token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
        std::string piece = common_token_to_piece(vocab, token, true);
        if (llama_vocab_get_attr(vocab, token) & LLAMA_TOKEN_ATTR_RSTRIP) {
            piece += ' '; // it swallows the spaces after it
        }
        for (size_t at = 1; at < piece.size(); ++at) {
            if (piece[at] == ' ') {
                binding.set(static_cast<unsigned char>(piece[at - 1]));
            }
        }
    }
}

// Cuts only before a lone space that no token can reach across.
std::vector<std::string_view> kb::WordCache::split(std::string_view text) const {
    std::vector<std::string_view> words;
    size_t start = 0;
    for (size_t at = 1; at + 1 < text.size(); ++at) {
        const auto before = static_cast<unsigned char>(text[at - 1]);
        if (text[at] == ' ' && is_visible_ascii(before) && !binding[before] && is_ascii_letter(text[at + 1])) {
            words.push_back(text.substr(start, at - start));
            start = at;
        }
    }
    words.push_back(text.substr(start));
    return words;
}
