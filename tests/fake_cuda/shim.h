// Just enough of CUDA to run our kernels on the host: a thread for each thread of a block, blocks in turn.
#include <algorithm>
#include <atomic>
#include <barrier>
#include <cmath>
#include <deque>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

using std::cos, std::sin, std::sqrt, std::fmax, std::fmin;
#define __global__
#define __device__
#define __shared__ static

struct Index { unsigned x; };
static thread_local Index threadIdx, blockIdx;
static Index blockDim, gridDim;

// A thread that returns leaves its barriers, as on a GPU, so each block gets new ones.
struct BlockState {
    std::barrier<> all;
    std::deque<std::barrier<>> warps;
    explicit BlockState(unsigned threads) : all(threads) {
        for (unsigned first = 0; first < threads; first += 32) warps.emplace_back(std::min(32u, threads - first));
    }
};
static BlockState* block_state;

inline void __syncthreads() { block_state->all.arrive_and_wait(); }

template <typename T>
T __shfl_down_sync(unsigned, T value, int offset) {
    static T slots[1024];
    auto& warp = block_state->warps[threadIdx.x / 32];
    slots[threadIdx.x] = value;
    warp.arrive_and_wait();
    const T result = threadIdx.x % 32 + offset < 32 ? slots[threadIdx.x + offset] : value;
    warp.arrive_and_wait();
    return result;
}

template <typename T>
T atomicAdd(T* address, T value) { return std::atomic_ref<T>(*address).fetch_add(value); }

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
    gridDim.x = blocks;
    blockDim.x = threads;
    block_state = new BlockState(threads);
    std::barrier next_block(threads, [threads]() noexcept {
        delete block_state;
        block_state = new BlockState(threads);
    });
    std::vector<std::jthread> pool;
    for (unsigned thread = 0; thread < threads; thread++)
        pool.emplace_back([&, thread] {
            threadIdx.x = thread;
            for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
                [&]<size_t... i>(std::index_sequence<i...>) {
                    kernel(*static_cast<Parameters*>(arguments[i])...);
                }(std::index_sequence_for<Parameters...>{});
                block_state->warps[thread / 32].arrive_and_drop();
                block_state->all.arrive_and_drop();
                next_block.arrive_and_wait();
            }
        });
    pool.clear();
    delete block_state;
}

#define EXPORT(name) \
    extern "C" void launch_##name(unsigned b, unsigned t, void** a) { run_grid(name, b, t, a); } \
    extern "C" const char* signature_##name() { return signature_of(name); }
