// The devices that can hold a model beside the CPU: GPUs, and other machines' RPC workers.
// Lists of devices are their names, one on each line.
#pragma once

#include "base.h"

KB_BEGIN

typedef struct {
    const char * description;  // these hold for as long as the process runs
    const char * backend;
    const char * hardware;  // the same for one card under two back ends; empty if unknown
    bool is_integrated;
    size_t free_bytes;
    size_t total_bytes;
} kb_device_info;

kb_status kb_local_gpus(kb_bytes ** devices);
kb_status kb_device_describe(const char * name, kb_device_info * info);

// Physical performance cores, whether or not this process may use them all.
int32_t kb_performance_cores(void);

// Adds the devices of the worker at host:port. Waits for as long as that has another client.
kb_status kb_rpc_connect(const char * endpoint, kb_bytes ** devices);

// Lends `devices` to one client after another. Returns only if it fails.
kb_status kb_rpc_serve(const char * endpoint, const char * devices, int32_t threads);

KB_END
