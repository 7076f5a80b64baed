// Reads GBNF and emits its instructions in one pass.
#include <mutex>
#include <unordered_map>

#include "common.h"
#include "program.h"
#include "unicode.h"

namespace kb {
namespace {

constexpr size_t MAX_SOURCE_BYTES = 1 << 20;
constexpr size_t MAX_COPIED_INSTRUCTIONS = 1 << 23;
constexpr int MAX_NESTING = 256;
constexpr uint32_t MAX_REPEATS = 2000;  // as in llama.cpp, a larger upper bound means none
constexpr uint32_t UNBOUNDED = UINT32_MAX;

// Jumps are relative, so a fragment works wherever it is copied.
using Fragment = std::vector<Instruction>;

int32_t length(const Fragment & fragment) { return static_cast<int32_t>(fragment.size()); }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_char(char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' || c == '_';
}

class Compiler {
public:
    Compiler(std::string_view source, const llama_vocab * vocab) : source_(source), vocab_(vocab) {}

    Program compile() {
        rule_id("root");
        take("\xEF\xBB\xBF");
        for (skip_space(true); !at_end(); skip_space(true)) {
            definition();
        }
        for (const Rule & rule : program_.rules) {
            if (rule.start < 0) {
                throw InvalidInput("The grammar needs a rule named '" + rule.name +
                                            "'. Add a line that starts '" + rule.name + " ::='.");
            }
        }
        program_.source = source_;
        program_.vocab = vocab_;
        program_.named_tokens = RangeSet(std::move(named_tokens_));
        return std::move(program_);
    }

private:
    void definition() {
        const int32_t id = rule_id(name());
        skip_space(false);
        expect("::=");
        skip_space(true);
        Fragment body = alternatives(0);
        if (!at_end() && peek() != '\r' && peek() != '\n') {
            fail("expected the end of the rule");
        }
        body.push_back({Instruction::RETURN, 0});
        // Return at once instead of jumping to a return, so that the matcher sees tail calls.
        for (int32_t at = length(body) - 1; at >= 0; --at) {
            if (body[at].kind == Instruction::JUMP &&
                body[at + body[at].operand].kind == Instruction::RETURN) {
                body[at] = {Instruction::RETURN, 0};
            }
        }
        program_.rules[id].start = length(program_.code);
        append(program_.code, body);
    }

    Fragment alternatives(int depth) {
        Fragment all;
        std::vector<int32_t> exits;
        Fragment option = sequence(depth);
        while (take("|")) {
            all.push_back({Instruction::FORK, length(option) + 2});
            append(all, option);
            exits.push_back(length(all));
            all.push_back({Instruction::JUMP, 0});
            skip_space(true);
            option = sequence(depth);
        }
        if (exits.empty()) {
            return option;
        }
        append(all, option);
        for (const int32_t exit : exits) {
            all[exit].operand = length(all) - exit;
        }
        return all;
    }

    Fragment sequence(int depth) {
        const bool in_brackets = depth > 0;
        Fragment all;
        while (!at_end() && std::string_view("|)\r\n").find(peek()) == std::string_view::npos) {
            Fragment item = atom(depth);
            do {
                skip_space(in_brackets);
            } while (take_repetition(item, in_brackets));
            append(all, item);
        }
        return all;
    }

    Fragment atom(int depth) {
        if (take("\"")) {
            Fragment literal;
            while (!take("\"")) {
                literal.push_back({Instruction::CHAR, static_cast<int32_t>(character())});
            }
            return literal;
        }
        if (take("(")) {
            if (depth >= MAX_NESTING) {
                fail("brackets are nested more than " + std::to_string(MAX_NESTING) + " deep");
            }
            skip_space(true);
            Fragment group = alternatives(depth + 1);
            expect(")");
            return group;
        }
        if (take("[")) {
            const bool negated = take("^");
            return consume(Instruction::CHAR_SET, negated ? characters().inverse() : characters());
        }
        if (take(".")) {
            return consume(Instruction::CHAR_SET, RangeSet().inverse());
        }
        if (peek() == '<' || peek() == '!') {
            return consume(Instruction::TOKEN_SET, take("!") ? tokens().inverse() : tokens());
        }
        if (!is_name_char(peek())) {
            fail("expected a rule name, \"text\", [characters], <token> or (group)");
        }
        return {{Instruction::CALL, rule_id(name())}};
    }

    Fragment consume(Instruction::Kind kind, RangeSet set) {
        program_.sets.push_back(std::move(set));
        return {{kind, static_cast<int32_t>(program_.sets.size() - 1)}};
    }

    RangeSet characters() {
        std::vector<Range> ranges;
        while (!take("]")) {
            const uint32_t first = character();
            ranges.push_back({first, !looking_at("-]") && take("-") ? character() : first});
        }
        return RangeSet(std::move(ranges));
    }

    RangeSet tokens() {
        std::vector<Range> ranges;
        if (take("<[")) {
            do {
                const uint32_t first = token_id();
                ranges.push_back({first, take("-") ? token_id() : first});
                if (ranges.back().last < first) {
                    fail("the range of tokens runs backwards");
                }
            } while (take(","));
            expect("]>");
        } else {
            const uint32_t id = spelled_token();
            ranges.push_back({id, id});
        }
        named_tokens_.insert(named_tokens_.end(), ranges.begin(), ranges.end());
        return RangeSet(std::move(ranges));
    }

    uint32_t token_id() {
        const uint32_t id = number();
        if (id >= static_cast<uint32_t>(llama_vocab_n_tokens(vocab_))) {
            fail("the model has no token " + std::to_string(id));
        }
        return id;
    }

    uint32_t spelled_token() {
        constexpr size_t LONGEST = 256;
        const size_t close = source_.substr(at_, LONGEST).find('>');
        if (peek() != '<' || close == std::string_view::npos) {
            fail("expected a <token>");
        }
        const std::string spelling(source_.substr(at_, close + 1));
        const llama_tokens ids = common_tokenize(vocab_, spelling, false, true);
        if (ids.size() != 1) {
            fail(spelling + " is not a single token of this model");
        }
        at_ += spelling.size();
        return static_cast<uint32_t>(ids[0]);
    }

    bool take_repetition(Fragment & item, bool in_brackets) {
        if (take("*")) {
            item = repeat(item, 0, UNBOUNDED);
        } else if (take("+")) {
            item = repeat(item, 1, UNBOUNDED);
        } else if (take("?")) {
            item = repeat(item, 0, 1);
        } else if (take("{")) {
            const Range times = repetition_bounds(in_brackets);
            item = repeat(item, times.first, times.last);
        } else {
            return false;
        }
        return true;
    }

    Range repetition_bounds(bool in_brackets) {
        skip_space(in_brackets);
        const uint32_t least = number();
        uint32_t most = least;
        skip_space(in_brackets);
        if (take(",")) {
            skip_space(in_brackets);
            most = is_digit(peek()) ? number() : UNBOUNDED;
            skip_space(in_brackets);
        }
        expect("}");
        if (least > MAX_REPEATS) {
            fail("it demands more than " + std::to_string(MAX_REPEATS) + " repeats");
        }
        if (most < least) {
            fail("the range of repeats runs backwards");
        }
        return {least, most > MAX_REPEATS ? UNBOUNDED : most};
    }

    Fragment repeat(const Fragment & item, uint32_t least, uint32_t most) {
        Fragment all;
        for (uint32_t i = 0; i < least; ++i) {
            append(all, item);
        }
        if (most == UNBOUNDED) {
            if (least == 0) {
                all.push_back({Instruction::FORK, length(item) + 2});
                append(all, item);
            }
            all.push_back({Instruction::FORK, -length(item)});
            return all;
        }
        reserve((most - least) * (item.size() + 1));
        for (auto left = static_cast<int32_t>(most - least); left > 0; --left) {
            all.push_back({Instruction::FORK, left * (length(item) + 1)});
            all.insert(all.end(), item.begin(), item.end());
        }
        return all;
    }

    void append(Fragment & to, const Fragment & tail) {
        reserve(tail.size() + 1);
        to.insert(to.end(), tail.begin(), tail.end());
    }

    void reserve(uint64_t instructions) {
        copied_ += instructions;
        if (copied_ > MAX_COPIED_INSTRUCTIONS) {
            fail("it is too large once its repeats are written out");
        }
    }

    int32_t rule_id(const std::string & rule_name) {
        const auto [entry, is_new] =
            rule_ids_.try_emplace(rule_name, static_cast<int32_t>(program_.rules.size()));
        if (is_new) {
            program_.rules.push_back({rule_name});
        }
        return entry->second;
    }

    std::string name() {
        const size_t start = at_;
        while (is_name_char(peek())) {
            ++at_;
        }
        if (at_ == start) {
            fail("expected a rule name");
        }
        return std::string(source_.substr(start, at_ - start));
    }

    uint32_t number() {
        if (!is_digit(peek())) {
            fail("expected a number");
        }
        uint64_t value = 0;
        for (; is_digit(peek()); ++at_) {
            value = std::min<uint64_t>(value * 10 + (peek() - '0'), UINT32_MAX);
        }
        return static_cast<uint32_t>(value);
    }

    uint32_t character() {
        if (at_end()) {
            fail("a \" or [ is never closed");
        }
        if (take("\\")) {
            return escape();
        }
        const auto decoded = common_parse_utf8_codepoint(source_, at_);
        if (decoded.status != utf8_parse_result::SUCCESS) {
            fail("the text is not UTF-8");
        }
        at_ += decoded.bytes_consumed;
        return decoded.codepoint;
    }

    uint32_t escape() {
        if (take("x")) return hexadecimal(2);
        if (take("u")) return hexadecimal(4);
        if (take("U")) return hexadecimal(8);
        if (take("t")) return '\t';
        if (take("r")) return '\r';
        if (take("n")) return '\n';
        if (std::string_view("\\\"[]-").find(peek()) == std::string_view::npos) {
            fail("this escape is unknown");
        }
        return source_[at_++];
    }

    uint32_t hexadecimal(size_t digits) {
        const std::string text(source_.substr(at_, digits));
        if (text.size() < digits || text.find_first_not_of("0123456789abcdefABCDEF") != text.npos) {
            fail("expected " + std::to_string(digits) + " hexadecimal digits");
        }
        at_ += digits;
        return static_cast<uint32_t>(std::stoul(text, nullptr, 16));
    }

    void skip_space(bool newlines_too) {
        while (true) {
            if (take("#")) {
                at_ = std::min(source_.find_first_of("\r\n", at_), source_.size());
            } else if (!(take(" ") || take("\t") || (newlines_too && (take("\r") || take("\n"))))) {
                return;
            }
        }
    }

    bool at_end() const { return at_ >= source_.size(); }
    char peek() const { return at_end() ? '\0' : source_[at_]; }

    bool looking_at(std::string_view text) const {
        return source_.substr(at_, text.size()) == text;
    }

    bool take(std::string_view text) {
        const bool found = looking_at(text);
        at_ += found ? text.size() : 0;
        return found;
    }

    void expect(const std::string & text) {
        if (!take(text)) {
            fail("expected '" + text + "'");
        }
    }

    [[noreturn]] void fail(const std::string & cause) const {
        size_t line = 1;
        size_t column = 1;
        for (const char c : source_.substr(0, at_)) {
            const bool starts_character = (c & 0xC0) != 0x80;
            line += c == '\n';
            column = c == '\n' ? 1 : column + starts_character;
        }
        throw InvalidInput("Fix the grammar at line " + std::to_string(line) +
                                    ", column " + std::to_string(column) + ": " + cause + ".");
    }

    std::string_view source_;
    const llama_vocab * vocab_;
    size_t at_ = 0;
    uint64_t copied_ = 0;
    Program program_;
    std::unordered_map<std::string, int32_t> rule_ids_;
    std::vector<Range> named_tokens_;
};

}  // namespace

std::shared_ptr<const Program> compile_gbnf(std::string_view source, const llama_vocab * vocab) {
    if (source.size() > MAX_SOURCE_BYTES) {
        throw InvalidInput("The grammar is too large. Keep it under 1 MB.");
    }
    // A request's choices are set up one after another, and a program may take many megabytes.
    static std::mutex mutex; // held briefly, so that a slow grammar delays no other
    static std::weak_ptr<const Program> latest;
    std::unique_lock lock(mutex);
    auto program = latest.lock();
    lock.unlock();
    if (!program || program->vocab != vocab || program->source != source) {
        program = std::make_shared<const Program>(Compiler(source, vocab).compile());
        refuse_left_recursion(*program);
        lock.lock();
        latest = program;
    }
    return program;
}

}  // namespace kb
