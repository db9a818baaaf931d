// Just enough of CUDA to run our kernels on the host. Blocks run in turn, and a block's threads are coroutines.
//
// A thread runs until it must wait at a barrier. Even blocks start their threads upwards and odd ones downwards, so
// what a missing barrier spoils is spoiled on every run. A missing atomicAdd does not show.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <type_traits>
#include <utility>

using std::cos, std::sin, std::sqrt, std::fmax, std::fmin;
#define __global__
#define __device__
#define __shared__ static

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim, gridDim;

namespace stand_in {
constexpr unsigned MOST_THREADS = 1024, WARP = 32, STACK_BYTES = 1 << 16;

struct Barrier {
    unsigned members, arrived, openings;
    void open_if_full() {
        if (arrived == members) arrived = 0, openings++;
    }
    void leave() { members--, open_if_full(); }
};

struct Thread {
    ucontext_t context;
    bool returned;
    Barrier* barrier;   // the last that it came to
    unsigned openings;  // of that barrier, before it came
    bool can_run() const { return !returned && (!barrier || barrier->openings != openings); }
};

static Thread threads[MOST_THREADS];
static char stacks[MOST_THREADS][STACK_BYTES];
static Barrier block, warps[MOST_THREADS / WARP];
static ucontext_t scheduler;

static void wait_at(Barrier& barrier) {
    Thread& self = threads[threadIdx.x];
    self.barrier = &barrier, self.openings = barrier.openings;
    barrier.arrived++, barrier.open_if_full();
    swapcontext(&self.context, &scheduler);
}

static void run_block(void (*body)()) {
    block = {blockDim.x};
    for (unsigned i = 0; i < blockDim.x; i++) {
        if (i % WARP == 0) warps[i / WARP] = {std::min(WARP, blockDim.x - i)};
        Thread& thread = threads[i];
        thread.returned = false, thread.barrier = nullptr;
        getcontext(&thread.context);
        thread.context.uc_stack = {.ss_sp = stacks[i], .ss_size = STACK_BYTES};
        thread.context.uc_link = &scheduler;
        makecontext(&thread.context, body, 0);
    }
    while (block.members) {
        bool stuck = true;
        for (unsigned i = 0; i < blockDim.x; i++) {
            threadIdx.x = blockIdx.x % 2 ? blockDim.x - 1 - i : i;
            if (!threads[threadIdx.x].can_run()) continue;
            stuck = false;
            swapcontext(&scheduler, &threads[threadIdx.x].context);
        }
        if (stuck) std::fputs("The threads of a block wait at different barriers.\n", stderr), std::abort();
    }
}

// A thread that returns leaves its barriers, as on a GPU.
static void finish_thread() {
    threads[threadIdx.x].returned = true;
    warps[threadIdx.x / WARP].leave();
    block.leave();
}
}  // namespace stand_in

inline void __syncthreads() { stand_in::wait_at(stand_in::block); }

template <typename T>
T __shfl_down_sync(unsigned, T value, int offset) {
    using namespace stand_in;
    static T slots[MOST_THREADS];
    slots[threadIdx.x] = value;
    wait_at(warps[threadIdx.x / WARP]);
    const T result = threadIdx.x % WARP + offset < WARP ? slots[threadIdx.x + offset] : value;
    wait_at(warps[threadIdx.x / WARP]);
    return result;
}

template <typename T>
T atomicAdd(T* address, T value) { return std::exchange(*address, *address + value); }

// One letter for each parameter, which the launcher holds against what it was given.
template <typename T>
constexpr char letter() {
    using Bare = std::remove_cv_t<std::remove_pointer_t<T>>;
    const char code = std::is_same_v<Bare, int> ? 'i' : std::is_same_v<Bare, long long> ? 'q'
                    : std::is_same_v<Bare, float> ? 'f' : std::is_same_v<Bare, double> ? 'd'
                    : std::is_class_v<Bare> ? (sizeof(Bare) == 8 ? 'c' : 'z') : '?';
    return std::is_pointer_v<T> ? code - 'a' + 'A' : code;
}

template <typename... Parameters>
const char* signature_of(void (*)(Parameters...)) {
    static const char letters[] = {letter<Parameters>()..., 0};
    return letters;
}

template <typename... Parameters>
void run_grid(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, void** arguments) {
    // A coroutine's body takes no arguments.
    static void (*current)(Parameters...);
    static void** values;
    current = kernel, values = arguments;
    gridDim.x = blocks, blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        stand_in::run_block([] {
            []<size_t... i>(std::index_sequence<i...>) {
                current(*static_cast<Parameters*>(values[i])...);
            }(std::index_sequence_for<Parameters...>{});
            stand_in::finish_thread();
        });
}

#define EXPORT(name) \
    extern "C" void launch_##name(unsigned b, unsigned t, void** a) { run_grid(name, b, t, a); } \
    extern "C" const char* signature_##name() { return signature_of(name); }
