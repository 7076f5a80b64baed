// Threads for the contexts that take turns. Idle threads spin for a while, so with pools of their
// own, a draft model's would compete for cores with the main model's.
#pragma once

#include <llama.h>

#include <memory>

namespace kb {

class Threadpools {
  public:
    Threadpools() = default;
    Threadpools(int32_t threads, int32_t batch_threads);

    // The context must end before the last copy of these does.
    void attach(llama_context * context) const { llama_attach_threadpool(context, single.get(), batch.get()); }

  private:
    std::shared_ptr<ggml_threadpool> single, batch;
};

} // namespace kb
