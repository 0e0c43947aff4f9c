// Modules and launches. A module's image is what the stand-in NVRTC gives: a library's path.
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <list>
#include <map>

#include "../include/image.h"
#include "api.h"

namespace emulator {

struct Module {
    int device;
    void* library;
    std::string options;
    std::list<Function> functions;
};

struct LaunchAttribute {
    static constexpr int OVERLAP = 6;

    int id;
    alignas(8) char value[64];
};

struct LaunchConfig {
    Dim grid, block;
    u32 shared_bytes;
    Stream* stream;
    const LaunchAttribute* attributes;
    u32 attribute_count;
};

namespace {

// Written out, one line of JSON for each kernel on each device, when the process ends.
struct Records : std::map<std::pair<std::string, int>, Counts> {
    ~Records() {
        if (settings.records.empty()) return;
        std::ofstream file(settings.records + "/" + std::to_string(getpid()) + ".jsonl");
        for (auto& [key, counts] : *this) {
            file << R"({"kernel":")" << key.first << R"(","device":)" << key.second << R"(,"launches":)"
                 << counts.launches << R"(,"main_loop_loads":)" << counts.main_loop_loads
                 << R"(,"main_loop_conflicts":)" << counts.main_loop_conflicts << R"(,"first_conflict":")"
                 << counts.first_conflict << "\"}\n";
        }
    }
} records;

// Why a GPU, or the emulator, would refuse this launch.
const char* objection(const LaunchConfig& config, const Function& function) {
    const Dim grid = config.grid, block = config.block;
    if (!grid.x || !grid.y || !grid.z || !block.x) return "an empty grid";
    if (grid.x >> 31 || grid.y > 65535 || grid.z > 65535) return "too large a grid";
    if (block.x > std::min(function.kernel.max_threads, MAX_THREADS)) return "more threads than its bounds allow";
    if (config.shared_bytes > function.shared_allowed) return "more shared memory than it was allowed";
    if (block.y != 1 || block.z != 1 || block.x % WARP) return "a block that is not a line of whole warps";
    for (u32 i = 0; i < config.attribute_count; i++) {
        if (settings.architecture < 90) return "launch attributes, which need sm_90";
        if (config.attributes[i].id != LaunchAttribute::OVERLAP) return "an attribute that is not modelled";
    }
    return nullptr;
}

}  // namespace

API cuModuleLoadData(Module** module, const Image* image) {
    if (current_device == NO_CONTEXT) return INVALID_CONTEXT;
    if (std::strcmp(image->magic, Image{}.magic)) return INVALID_IMAGE;
    void* library = dlopen(image->library, RTLD_NOW);
    if (!library) fault("%s", dlerror());
    *module = new Module{current_device, library, image->options, {}};
    return SUCCESS;
}

// Modules stay loaded: work that uses them may still be queued.
API cuModuleUnload(Module*) { return SUCCESS; }

API cuModuleGetFunction(Function** function, Module* module, const char* name) {
    Turn turn(driver_lock);
    auto kernel = static_cast<const Kernel*>(dlsym(module->library, name));
    if (!kernel) return NOT_FOUND;
    const std::string variant = name + module->options;
    *function = &module->functions.emplace_back(
        Function{variant, module->device, *kernel, 48 << 10, &records[{variant, module->device}]});
    return SUCCESS;
}

API cuFuncSetAttribute(Function* function, int attribute, int value) {
    Turn turn(driver_lock);
    constexpr int MAX_DYNAMIC_SHARED_BYTES = 8, PREFERRED_CARVEOUT = 9;
    if (attribute == PREFERRED_CARVEOUT) return SUCCESS;
    if (attribute != MAX_DYNAMIC_SHARED_BYTES) fault("function attribute %d is not modelled", attribute);
    if (u32(value) > settings.shared_limit()) return INVALID_VALUE;
    function->shared_allowed = value;
    return SUCCESS;
}

API cuLaunchKernelEx(const LaunchConfig* config, const Function* function, void** arguments, void**) {
    Turn turn(driver_lock);
    if (const char* why = objection(*config, *function)) fault("%s was launched with %s", function->name.c_str(), why);
    if (current_device != function->device) return INVALID_CONTEXT;
    const u32 bytes = function->kernel.argument_bytes;
    Launch launch{function, config->grid, config->block, config->shared_bytes, config->attribute_count > 0, {}};
    launch.argument.resize(bytes / sizeof(Line) + 1);
    std::memcpy(launch.argument.data(), arguments[0], bytes);
    return submit(config->stream, function->device, [launch] {
        launch.function->counts->launches++;
        if (!settings.dry) run_grid(launch);
    });
}

}  // namespace emulator
