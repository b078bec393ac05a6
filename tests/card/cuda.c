/* NVIDIA cards that are not there: as much of CUDA's driver and runtime as TensorFlow 1.15 and 2 call.
 *
 * A card's memory is the host's, copies happen at once, and kernels do nothing. So a run shows where TensorFlow puts
 * its ops and what it copies, and nothing about numbers or speed. test_on_a_card.py sets it up.
 * To a call that is not here, TensorFlow answers that it cannot find the symbol.
 */
#define _GNU_SOURCE
#include <string.h>
#include <sys/mman.h>

#include "stand_in.h"

enum { NO_DEVICE = 100, PAGE = 4096 };
enum { HOST_MEMORY = 1, CARD_MEMORY = 2 };
enum { POINTER_CONTEXT = 1, POINTER_CARD = 9 };
static const size_t CARD_BYTES = 2UL << 30;

/* ---- The cards ---- */

static int card_count(void) { return setting("STAND_IN_CARDS"); }
static int capability(void) { return setting("STAND_IN_CAPABILITY"); } /* 75 for 7.5 */

int cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !strcmp(visible, "-1") ? NO_DEVICE : SUCCESS;
}

int cuDeviceGetCount(int *count) { return give(count, card_count()); }
int cudaGetDeviceCount(int *count) { return give(count, card_count()); }
int cuDeviceGet(int *card, int index) { return give(card, index); }
int cuDriverGetVersion(int *version) { return give(version, setting("STAND_IN_CUDA")); }
int cudaDriverGetVersion(int *version) { return cuDriverGetVersion(version); }
int cudaRuntimeGetVersion(int *version) { return cuDriverGetVersion(version); }
int cuDeviceCanAccessPeer(int *can, int card, int other) { return give(can, 1); }

int cuDeviceGetName(char *name, int size, int card) {
    snprintf(name, size, "Stand-in card");
    return SUCCESS;
}

int cuDeviceGetPCIBusId(char *place, int size, int card) {
    snprintf(place, size, "0000:ff:%02x.0", card);
    return SUCCESS;
}

int cuDeviceComputeCapability(int *major, int *minor, int card) {
    *major = capability() / 10;
    return give(minor, capability() % 10);
}

/* The cases are CUdevice_attribute's numbers. */
int cuDeviceGetAttribute(int *value, int attribute, int card) {
    switch (attribute) {
        case 1 ... 7: return give(value, 1024);               /* most threads in a block, and blocks in a grid */
        case 8: case 81: case 97: return give(value, 49152);  /* shared memory */
        case 10: return give(value, 32);                      /* threads in a warp */
        case 12: case 82: return give(value, 65536);          /* registers */
        case 13: case 36: return give(value, 1000000);        /* clock rates */
        case 16: return give(value, 80);                      /* multiprocessors; TensorFlow ignores a card with few */
        case 37: return give(value, 4096);                    /* width of the memory bus */
        case 38: return give(value, 1 << 22);                 /* second-level cache */
        case 39: return give(value, 2048);                    /* threads on a multiprocessor */
        case 75: return give(value, capability() / 10);
        case 76: return give(value, capability() % 10);
        case 102: return give(value, 1);                      /* virtual memory, which TensorFlow 2 insists on */
        default: return give(value, 0);
    }
}
int cudaDeviceGetAttribute(int *value, int attribute, int card) { return cuDeviceGetAttribute(value, attribute, card); }

/* The layout of cudaDeviceProp changes between releases. The launch code only divides by its limits, so any will do. */
int cudaGetDeviceProperties(int *properties, int card) {
    for (int field = 64; field < 170; field++) properties[field] = 1024; /* after the name, and within CUDA 10's size */
    return SUCCESS;
}
int cudaGetDeviceProperties_v2(int *properties, int card) { return cudaGetDeviceProperties(properties, card); }

/* ---- Contexts: each card has one, which is the address of its number ---- */

static int contexts[] = {0, 1};
static __thread int *current;

int current_card(void) { return current ? *current : 0; }

int cuDevicePrimaryCtxRetain(int **context, int card) {
    *context = &contexts[card];
    return SUCCESS;
}

int cuDevicePrimaryCtxGetState(int card, int *flags, int *is_active) {
    *flags = 0;
    return give(is_active, 0);
}

int cuCtxSetCurrent(int *context) {
    current = context;
    return SUCCESS;
}

int cuCtxGetCurrent(int **context) {
    *context = current;
    return SUCCESS;
}

int cuCtxGetDevice(int *card) { return give(card, current_card()); }
int cudaGetDevice(int *card) { return give(card, current_card()); }
SUCCEEDS(cudaSetDevice)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuCtxEnablePeerAccess)

/* ---- Memory ---- */

int cuDeviceTotalMem_v2(size_t *bytes, int card) { return give_size(bytes, CARD_BYTES); }

int cuMemGetInfo_v2(size_t *free_bytes, size_t *bytes) {
    *free_bytes = CARD_BYTES;
    return give_size(bytes, CARD_BYTES);
}

int cuMemHostAlloc(char **memory, size_t bytes) {
    *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return SUCCESS;
}

/* The cards' memory is one stretch of addresses, so that a pointer tells which side it is on. None is used twice, so
 * what a kernel should have computed reads as zeros. */
static const size_t ARENA_BYTES = 64UL << 30;
static char *arena;
static size_t arena_used;
__attribute__((constructor)) static void reserve_arena(void) { cuMemHostAlloc(&arena, ARENA_BYTES); }
static int is_on_a_card(const char *pointer) { return arena <= pointer && pointer < arena + ARENA_BYTES; }

int cuMemAlloc_v2(char **memory, size_t bytes) {
    *memory = arena + __sync_fetch_and_add(&arena_used, (bytes / PAGE + 1) * PAGE);
    return SUCCESS;
}

int cudaPointerGetAttributes(int *memory_type, void *pointer) {
    return give(memory_type, is_on_a_card(pointer) ? CARD_MEMORY : HOST_MEMORY);
}

int cuPointerGetAttribute(void *value, int attribute, void *pointer) {
    if (attribute == POINTER_CONTEXT) return cuDevicePrimaryCtxRetain(value, current_card());
    if (attribute == POINTER_CARD) return give(value, current_card());
    return cudaPointerGetAttributes(value, pointer);
}

int cuMemAddressReserve(char **memory, size_t bytes) { return cuMemAlloc_v2(memory, bytes); }
int cuMemGetAllocationGranularity(size_t *bytes) { return give_size(bytes, PAGE); }
CREATES(cuMemCreate)
SUCCEEDS(cuMemMap)
SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cudaFree)

static int copy(void *target, const void *source, size_t bytes) {
    record("copy %s_to_%s %zu", is_on_a_card(source) ? "card" : "host", is_on_a_card(target) ? "card" : "host", bytes);
    memmove(target, source, bytes);
    return SUCCESS;
}
int cuMemcpyHtoDAsync_v2(void *target, void *source, size_t bytes) { return copy(target, source, bytes); }
int cuMemcpyDtoHAsync_v2(void *target, void *source, size_t bytes) { return copy(target, source, bytes); }
int cuMemcpyDtoDAsync_v2(void *target, void *source, size_t bytes) { return copy(target, source, bytes); }
int cudaMemcpyAsync(void *target, void *source, size_t bytes) { return copy(target, source, bytes); }

int cuMemsetD8Async(void *target, int value, size_t bytes) {
    memset(target, value, bytes);
    return SUCCESS;
}

int cuMemsetD32Async(int *target, int value, size_t count) {
    while (count--) target[count] = value;
    return SUCCESS;
}
int cuMemsetD32_v2(int *target, int value, size_t count) { return cuMemsetD32Async(target, value, count); }

/* ---- Streams and kernels: all that was asked of a stream is done already ---- */

int cuLaunchHostFunc(void *stream, void (*function)(void *), void *argument) {
    function(argument);
    return SUCCESS;
}

int cuStreamAddCallback(void *stream, void (*function)(void *, int, void *), void *argument) {
    function(stream, SUCCESS, argument);
    return SUCCESS;
}

int cuStreamIsCapturing(void *stream, int *is_capturing) { return give(is_capturing, 0); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { return give(blocks, 2); }
void *__cudaRegisterFatBinary(void) { return calloc(1, 64); }

int cudaFuncGetAttributes(void *attributes) {
    struct { size_t memory[3]; int most_threads, registers, ptx_version, binary_version; } *kernel = attributes;
    memset(kernel, 0, sizeof *kernel);
    kernel->most_threads = 1024;
    kernel->ptx_version = kernel->binary_version = capability();
    return SUCCESS;
}

CREATES(cuStreamCreate)
CREATES(cuStreamCreateWithPriority)
CREATES(cuEventCreate)
CREATES(cuModuleLoadData)
CREATES(cuModuleLoadDataEx)
CREATES(cuModuleLoadFatBinary)
CREATES(cuModuleGetFunction)
SUCCEEDS(cuStreamQuery)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cudaDeviceGetStreamPriorityRange)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventQuery)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuEventElapsedTime)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuLaunchKernel)
SUCCEEDS(cudaLaunchKernel)
SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaPeekAtLastError)
SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(__cudaRegisterFunction)
SUCCEEDS(__cudaRegisterVar)
SUCCEEDS(__cudaPushCallConfiguration)
SUCCEEDS(__cudaPopCallConfiguration)

/* ---- Matrix products ---- */

CREATES(cublasCreate_v2)
CREATES(cublasLtCreate)
SUCCEEDS(cublasSetStream_v2)
SUCCEEDS(cublasGetMathMode)
SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasGetPointerMode_v2)
SUCCEEDS(cublasSetPointerMode_v2)
SUCCEEDS(cublasSgemm_v2)
SUCCEEDS(cublasSgemmEx)
SUCCEEDS(cublasSgemv_v2)
SUCCEEDS(cublasSgemmBatched)
SUCCEEDS(cublasSgemmStridedBatched)
SUCCEEDS(cublasGemmBatchedEx)
SUCCEEDS(cublasGemmStridedBatchedEx)

/* ---- The card's link to the host, which TensorFlow 2 asks NVML about ---- */

int nvmlDeviceGetHandleByPciBusId_v2(const char *place, void **card) { return cuDevicePrimaryCtxRetain((int **)card, 0); }
int nvmlDeviceGetCurrPcieLinkGeneration(void *card, int *generation) { return give(generation, 4); }
int nvmlDeviceGetCurrPcieLinkWidth(void *card, int *lanes) { return give(lanes, 16); }
SUCCEEDS(nvmlInit_v2)
SUCCEEDS(nvmlSystemGetDriverVersion)
SUCCEEDS(nvmlDeviceGetFieldValues)

/* ---- For TensorFlow 1.15, whose kernels call a copy of the runtime that is linked into it ---- */

/* Make the x86-64 function at `from` jump to `to`. */
void redirect(char *from, void *to) {
    char jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* mov rax, to; jmp rax */
    memcpy(jump + 2, &to, sizeof to);
    mprotect((void *)((size_t)from / PAGE * PAGE), 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(from, jump, sizeof jump);
}
