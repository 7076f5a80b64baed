// Remembers the tokens of words. A chat sends nearly the same text every turn, and BPE is slow.
#pragma once

#include <llama.h>

#include <bitset>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace kb {

// Gives what llama.cpp's BPE gives for the whole text. Any thread may use it.
class WordCache {
public:
    using Tokens = std::vector<llama_token>;

    Tokens tokenize(const llama_vocab * vocab, std::string_view text, bool parse_special);

private:
    void find_binding_bytes(const llama_vocab * vocab);
    std::vector<std::string_view> split(std::string_view text) const;

    std::once_flag studied;
    std::bitset<256> binding; // the bytes that some token joins to a space after them
    std::mutex mutex;
    std::unordered_map<std::string, Tokens> known[2]; // without and with control tokens parsed
};

} // namespace kb
