#include "guard.h"
#include "json-schema-to-grammar.h"
#include "sampler.h"

kb_status kb_schema_to_grammar(const char * schema, size_t length, kb_bytes ** gbnf) {
    return kb::guard([&] {
        try {
            const auto parsed = common_json::parse({schema, length});
            *gbnf = new kb_bytes{json_schema_to_grammar(parsed, true)};
        } catch (const std::exception & error) {
            throw kb::InvalidInput(error.what());
        }
    });
}
