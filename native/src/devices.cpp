#include "devices.h"

#include "params.h"

#include <ggml-rpc.h>

namespace {

// The RPC back end is a module like any other, so its functions are looked up, not linked.
template <typename Function> Function * rpc_function(const char * name) {
    ggml_backend_reg_t backend = ggml_backend_reg_by_name("RPC");
    if (!backend) {
        throw std::runtime_error("this build has no RPC back end");
    }
    return reinterpret_cast<Function *>(ggml_backend_reg_get_proc_address(backend, name));
}

bool is_local_gpu(ggml_backend_dev_t device) {
    const auto type = ggml_backend_dev_type(device);
    return (type == GGML_BACKEND_DEVICE_TYPE_GPU || type == GGML_BACKEND_DEVICE_TYPE_IGPU) &&
           ggml_backend_dev_backend_reg(device) != ggml_backend_reg_by_name("RPC");
}

std::string line_for(ggml_backend_dev_t device) { return std::string(ggml_backend_dev_name(device)) + '\n'; }

} // namespace

kb_status kb_local_gpus(kb_bytes ** devices) {
    return kb::guard([&] {
        std::string names;
        for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
            if (ggml_backend_dev_t device = ggml_backend_dev_get(index); is_local_gpu(device)) {
                names += line_for(device);
            }
        }
        *devices = new kb_bytes{std::move(names)};
    });
}

kb_status kb_device_describe(const char * name, kb_device_info * info) {
    return kb::guard([&] {
        ggml_backend_dev_t device = kb::device_named(name);
        ggml_backend_dev_props properties;
        ggml_backend_dev_get_props(device, &properties);
        info->description = properties.description;
        info->backend = ggml_backend_reg_name(ggml_backend_dev_backend_reg(device));
        info->hardware = properties.device_id ? properties.device_id : "";
        info->is_integrated = properties.type == GGML_BACKEND_DEVICE_TYPE_IGPU;
        info->free_bytes = properties.memory_free;
        info->total_bytes = properties.memory_total;
    });
}

kb_status kb_rpc_connect(const char * endpoint, kb_bytes ** devices) {
    return kb::guard([&] {
        auto add = rpc_function<decltype(ggml_backend_rpc_add_server)>("ggml_backend_rpc_add_server");
        ggml_backend_reg_t worker = add(endpoint);
        if (!worker) {
            throw std::runtime_error("it does not answer as a worker of this version");
        }
        if (!ggml_backend_reg_by_name(ggml_backend_reg_name(worker))) {
            ggml_backend_register(worker);
        }
        std::string names;
        for (size_t index = 0; index < ggml_backend_reg_dev_count(worker); ++index) {
            names += line_for(ggml_backend_reg_dev_get(worker, index));
        }
        *devices = new kb_bytes{std::move(names)};
    });
}

kb_status kb_rpc_serve(const char * endpoint, const char * names, int32_t threads) {
    return kb::guard([&] {
        auto serve = rpc_function<decltype(ggml_backend_rpc_start_server)>("ggml_backend_rpc_start_server");
        auto devices = kb::devices_named(names);
        serve(endpoint, nullptr, threads, devices.size() - 1, devices.data());
        throw std::runtime_error("its socket failed");
    });
}
