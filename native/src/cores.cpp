#include "devices.h"

#include <common.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <map>
#include <vector>

// On Windows, llama.cpp counts efficiency cores too.
int32_t kb_performance_cores(void) {
    DWORD size = 0;
    GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &size);
    std::vector<char> records(size);
    const auto record_at = [&](DWORD offset) {
        return reinterpret_cast<SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX *>(records.data() + offset);
    };
    if (size == 0 || !GetLogicalProcessorInformationEx(RelationProcessorCore, record_at(0), &size)) {
        return common_cpu_get_num_math();
    }
    std::map<int, int32_t> cores_by_class;  // the higher the class, the faster the core
    for (DWORD offset = 0; offset < size; offset += record_at(offset)->Size) {
        // EfficiencyClass is the byte after Flags. MinGW's headers have no name for it.
        ++cores_by_class[reinterpret_cast<const BYTE *>(&record_at(offset)->Processor)[1]];
    }
    return cores_by_class.rbegin()->second;
}
#else
int32_t kb_performance_cores(void) { return common_cpu_get_num_math(); }
#endif
