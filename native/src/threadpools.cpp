#include "threadpools.h"

#include <ggml-cpu.h>

#include <stdexcept>

namespace {

// The CPU's back end is a module that is loaded at run time.
template <typename Function> Function * cpu_function(const char * name) {
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    return reinterpret_cast<Function *>(ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu), name));
}

std::shared_ptr<ggml_threadpool> new_pool(int32_t threads, bool paused) {
    ggml_threadpool_params params = ggml_threadpool_params_default(threads);
    params.paused = paused;
    ggml_threadpool * pool = cpu_function<decltype(ggml_threadpool_new)>("ggml_threadpool_new")(&params);
    if (!pool) {
        throw std::runtime_error("its threads could not be started");
    }
    return {pool, cpu_function<decltype(ggml_threadpool_free)>("ggml_threadpool_free")};
}

} // namespace

kb::Threadpools::Threadpools(int32_t threads, int32_t batch_threads)
    : single(new_pool(threads, threads != batch_threads)),
      batch(threads == batch_threads ? single : new_pool(batch_threads, false)) {}
